import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from diverse_asg.errors import InputError

CODINGS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"progressive": True, "restart_marker_rows": 1}]


def upside_down():
    exif = Image.Exif()
    exif[0x0112] = 3
    return exif.tobytes()


def chunk(kind, body, checksum=None):
    return struct.pack(">I4s", len(body), kind) + body + struct.pack(">I", checksum or zlib.crc32(kind + body))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("lost", [1, 2])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(picture, encode, pixels, mode, coding, lost):
    content = encode(picture.convert(mode), "JPEG", quality=90, exif=upside_down(), **coding)
    assert np.array_equal(pixels(content[:-lost]), pixels(content))


@pytest.mark.parametrize("coding", CODINGS)
def test_a_jpeg_cut_anywhere_else_is_refused(picture, encode, pixels, coding):
    content = encode(picture, "JPEG", quality=90, **coding)
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", content)]
    for cut in {
        *markers,
        *(at + 2 for at in markers),
        *range(3, len(content) - 4, 41),
        *range(len(content) - 30, len(content) - 4),
    }:
        with pytest.raises(InputError, match="damaged"):
            pixels(content[:cut])


@pytest.mark.parametrize(
    ("marker", "body"),
    [(0xE0, b"JFIF"), (0xEE, b"Adobe"), (0xE2, b"ICC_PROFILE\0"), (0xED, b"Photoshop 3.0\08BIM\4\4")],
)
def test_a_jpegs_short_segment_is_passed_over(picture, encode, pixels, marker, body):
    content = encode(picture, "JPEG", exif=upside_down())
    segment = struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body
    assert np.array_equal(pixels(content[:2] + segment + content[2:]), pixels(content))


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "faulty",
    [
        pytest.param(chunk(b"tEXt", b"Title\0a", checksum=1), id="checksum"),
        pytest.param(chunk(b"pHYs", b"\1"), id="short"),
        pytest.param(chunk(b"iCCP", b"name\0\7"), id="profile"),
        pytest.param(chunk(b"zTXt", b"History\0\0" + zlib.compress(bytes(5000))), id="over the limit"),
    ],
)
def test_a_pngs_faulty_chunk_is_passed_over(picture, encode, pixels, monkeypatch, place, faulty):
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 1000)
    content = encode(picture.rotate(180), "PNG", exif=upside_down())
    content = content[:place] + faulty + content[place:]
    assert np.array_equal(pixels(content), picture)
    with pytest.raises(InputError, match="damaged"):
        pixels(content[:-500])
