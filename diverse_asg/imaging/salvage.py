"""A second try at a file that Pillow refuses: its pixels may be whole, and only what surrounds them at fault."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from PIL import Image

from diverse_asg.imaging.header import MAX_METADATA_BYTES, open_picture

Metadata = dict[str, bytes]  # under the keys of Pillow's `info`

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_SCAN, _JFIF, _EXIF, _PROFILE, _ADOBE = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_TRIAL_SIDE = 2048  # at an eighth of its size, a JPEG would not show that its last scan is cut


def without_metadata(file: BinaryIO) -> tuple[bytes, Metadata] | None:
    """The file with only what its pixels need, and apart from it the metadata that says how to show them."""
    file.seek(0)
    head = file.read(12)
    if head.startswith(_JPEG_START):
        return _bare_jpeg(head + file.read())
    if head.startswith(_PNG_START):
        return _bare_png(head + file.read())
    if head[4:] in (b"ftypavif", b"ftypavis"):  # an item of an unknown type is skipped; the turn is stored elsewhere
        return (head + file.read()).replace(b"Exif", b"skip", 1), {}
    return None


def with_end_marker(jpeg: bytes, image: Image.Image) -> bytes:
    """The JPEG that `image` was opened from, ended if it lacks nothing else.

    Given an end marker, the decoder fills in whatever is missing without a word. So we ask that every scan has
    begun, and that noise before the marker changes no pixel, which shows that the last scan has ended.
    """
    segments = list(_jpeg_segments(jpeg))
    if segments[-1][0] == _JPEG_END[1]:
        return jpeg
    coefficients = 0
    for scan in (body for marker, body, _ in segments if marker == _SCAN and len(body) >= 6):
        first, last, bits = scan[-3:]
        if bits & 0x0F == 0:  # down to the lowest bit
            coefficients += scan[0] * (last - first + 1)
    if coefficients < 64 * len(image.getbands()):
        return jpeg
    stem = jpeg.removesuffix(_JPEG_END[:1])
    checksums = {_checksum(stem + noise + _JPEG_END) for noise in (b"", _noise(0x55, 0), _noise(0xAA, 4))}
    return stem + _JPEG_END if len(checksums) == 1 else jpeg


def _noise(first: int, restart: int) -> bytes:
    """With each of the eight restart markers, since a scan that was cut at one reads nothing until the next."""
    run = bytes((first + 97 * step) % 255 for step in range(255))
    return run + b"".join(bytes([0xFF, 0xD0 + (restart + step) % 8]) + run for step in range(8))


def _checksum(jpeg: bytes) -> int:
    with open_picture(io.BytesIO(jpeg)) as image:
        image.draft(None, (_TRIAL_SIDE, _TRIAL_SIDE))
        return zlib.crc32(image.tobytes())


def _jpeg_segments(jpeg: bytes) -> Iterator[tuple[int, bytes, slice]]:
    """Marker, body and place in the file. A scan's coded pixels lie between its segment and the next."""
    position = 0
    while found := _JPEG_MARKER.search(jpeg, position):
        body = found.end() + 2
        position = found.end() + int.from_bytes(jpeg[found.end() : body])
        yield found[0][1], jpeg[body:position], slice(found.start(), position)
        if found[0] == _JPEG_END:
            return


def _bare_jpeg(jpeg: bytes) -> tuple[bytes, Metadata]:
    kept, position, metadata, profile = [], 0, Metadata(), []
    for marker, body, place in _jpeg_segments(jpeg):
        names_colour_model = marker in (_JFIF, _ADOBE) and len(body) >= 12
        if marker >= _JFIF and not names_colour_model:
            kept.append(jpeg[position : place.start])
            position = place.stop
        if marker == _EXIF and body.startswith(b"Exif\0\0"):
            metadata.setdefault("exif", body)
        elif marker == _EXIF and b"tiff:Orientation" in body:
            metadata.setdefault("xmp", body)
        elif marker == _PROFILE and body.startswith(b"ICC_PROFILE\0"):
            profile.append(body)
    metadata["icc_profile"] = b"".join(part[14:] for part in sorted(profile))  # each begins with its number
    return b"".join([*kept, jpeg[position:]]), metadata


def _bare_png(png: bytes) -> tuple[bytes, Metadata]:
    kept, position, metadata = [_PNG_START], len(_PNG_START), Metadata()
    while kind := png[position + 4 : position + 8]:
        chunk = png[position : position + 12 + int.from_bytes(png[position : position + 4])]
        position += len(chunk)
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(chunk)
        elif kind == b"eXIf":
            metadata["exif"] = chunk[8:-4]
        elif kind == b"iCCP":
            packed = chunk[8:-4].partition(b"\0")[2][1:]  # after its name and its method of compression
            with suppress(zlib.error):
                metadata["icc_profile"] = zlib.decompressobj().decompress(packed, MAX_METADATA_BYTES)
        elif not kind.isalpha():  # no chunk: the rest is lost
            break
    return b"".join(kept), metadata
