import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin

from diverse_asg.photo import load_photo

pytestmark = pytest.mark.filterwarnings("error")
BYTE, TEXT, SHORT, LONG, DOUBLE = 1, 2, 3, 4, 12
TURN = (0x0112, SHORT, 1, b"\6")


def exif(*entries):
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_pillows(picture, encode, orientation):
    content = encode(picture, "PNG", exif=exif((0x0112, SHORT, 1, bytes([orientation]))))
    expected, photo = ImageOps.exif_transpose(Image.open(io.BytesIO(content))), load_photo(io.BytesIO(content))
    assert ((photo.width, photo.height), photo.image.tobytes()) == (expected.size, expected.tobytes())
    assert load_photo(photo.image).image.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "entries",
    [
        pytest.param([TURN, (0x011A, TEXT, 3, b"72")], id="resolution as text"),
        pytest.param([TURN, (0x011A, TEXT, 2, b"7"), (0x0128, SHORT, 1, b"\2")], id="resolution as one letter"),
        pytest.param([(0x010F, DOUBLE, 900, b"\x08"), TURN], id="a maker that overruns the block"),
        pytest.param([TURN, (0x8769, LONG, 1, b"\xff\xff")], id="a group outside the block"),
        pytest.param([(0x0112, TEXT, 2, b"6")], id="orientation as text"),
        pytest.param([(0x0112, BYTE, 1, b"\6")], id="orientation as a byte"),
        pytest.param([(0x0112, SHORT, 2, b"\6")], id="two orientations"),
    ],
)
def test_faulty_exif_is_read_upright(picture, encode, pixels, kind, entries):
    sideways = picture.rotate(90, expand=True)
    expected = np.rot90(pixels(encode(sideways, kind)), -1)
    assert np.array_equal(pixels(encode(sideways, kind, exif=exif(*entries))), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_exif_that_is_no_exif_is_ignored(picture, encode, pixels, kind):
    content = encode(picture, kind, exif=exif((0x0131, TEXT, 2, b"a")))
    broken = content.replace(b"II*\0", b"????")
    assert broken != content
    assert np.array_equal(pixels(broken), pixels(content))


def test_a_tiff_with_faulty_metadata_is_read(picture, encode, pixels):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[700], tags.tagtype[700] = b"<x/>", TEXT
    tags[40965] = 0xFFFFFF
    assert np.array_equal(pixels(encode(picture, "TIFF", tiffinfo=tags)), picture)


def test_megabytes_of_xmp_still_give_the_orientation(picture, encode, pixels):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<edit/>" * 300_000 + '<a tiff:Orientation="3"/>', zip=True)
    assert np.array_equal(pixels(encode(picture.rotate(180), "PNG", pnginfo=text)), picture)


def test_the_callers_picture_is_left_as_it_is(picture, encode):
    image = Image.open(io.BytesIO(encode(picture, "PNG", exif=exif(TURN))))
    assert load_photo(image).image.size == (64, 96)
    assert (image.tobytes(), image.getexif()[0x0112]) == (picture.tobytes(), 6)
