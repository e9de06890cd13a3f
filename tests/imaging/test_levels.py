import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageCms

from diverse_asg.imaging.levels import to_eight_bits

pytestmark = pytest.mark.filterwarnings("error")


def deepened(image, bits):
    return (np.asarray(image) / 255 * (2**bits - 1)).round().astype(np.uint16)


def png(levels, *extra):
    height, width, bands = levels.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 3: 2, 4: 6}[bands])
    chunks = (b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff(levels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, levels, **options)
    return file.getvalue()


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_grey_is_scaled_to_the_bits_in_use_despite_a_hot_pixel(picture, encode, pixels, kind, bits):
    levels, expected = deepened(picture.convert("L"), bits), np.array(picture.convert("L"))
    levels[0, 0], expected[0, 0] = 65535, 255
    assert np.array_equal(pixels(encode(Image.fromarray(levels), kind))[..., 0], expected)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(
    "write",
    [png, tiff, lambda levels: tiff(levels, byteorder=">"), lambda levels: tiff(levels, compression="zlib")],
    ids=["png", "tiff", "big-endian tiff", "compressed tiff"],
)
def test_so_is_colour(picture, pixels, write, bits):
    assert np.abs(pixels(write(deepened(picture, bits))) - picture).max() <= (bits == 16)


def test_deep_colour_keeps_its_transparency(picture, pixels):
    levels, expected = deepened(picture.convert("RGBA"), 12), np.array(picture)
    levels[:10, :, 3], expected[:10] = 0, 255
    assert np.array_equal(pixels(png(levels)), expected)


def test_a_dark_picture_that_was_widened_stays_dark(picture, encode, pixels):
    dark = np.asarray(picture.convert("L")) // 8
    assert np.array_equal(pixels(encode(Image.fromarray(dark.astype(np.uint16) * 257), "PNG"))[..., 0], dark)


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def with_maximum(levels, maximum):
    return tiff(levels.squeeze(), extratags=[(281, "H", levels.shape[2], [maximum] * levels.shape[2])])


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(
    ("write", "white"),
    [
        pytest.param(lambda levels: png(levels, b"iCCPp\0\0" + zlib.compress(PROFILE)), 65535, id="png profile"),
        pytest.param(lambda levels: png(levels, b"sRGB\0"), 65535, id="sRGB"),
        pytest.param(lambda levels: png(levels, b"gAMA" + struct.pack(">I", 45455)), 65535, id="display gamma"),
        pytest.param(lambda levels: png(levels, b"gAMA" + struct.pack(">I", 100000)), 4095, id="linear gamma"),
        pytest.param(lambda levels: png(levels, b"sBIT\x10\x10\x10"), 65535, id="16 bits"),
        pytest.param(lambda levels: png(levels, b"sRGB\0", b"sBIT\x0e\x0e\x0e"), 16383, id="14 bits"),
        pytest.param(lambda levels: tiff(levels.squeeze(), iccprofile=PROFILE), 65535, id="tiff profile"),
        pytest.param(lambda levels: with_maximum(levels, 65535), 65535, id="maximum of 16 bits"),
        pytest.param(lambda levels: with_maximum(levels, 16383), 16383, id="maximum of 14 bits"),
        pytest.param(lambda levels: with_maximum(levels, 1023), 4095, id="false maximum"),
        pytest.param(lambda levels: with_maximum(levels, 5000), 4095, id="brightest pixel"),
    ],
)
def test_tags_tell_a_dark_photo_from_twelve_bits(picture, pixels, write, white, bands):
    levels = deepened(picture, 12)[..., :bands]
    assert np.abs(pixels(write(levels)) - levels / white * 255).max() <= 1


def test_twelve_dark_bits_at_the_top_of_a_png_stay_dark(picture, pixels):
    levels = np.asarray(picture).astype(np.uint16) << 4
    assert np.abs(pixels(png(levels, b"sBIT\x0c\x0c\x0c")) - levels / 257).max() <= 1


def test_a_dark_pgm_keeps_the_white_of_its_header(picture, pixels):
    levels = np.asarray(picture.convert("L")).astype(">u2")
    assert np.abs(pixels(b"P5 96 64 4095\n" + levels.tobytes())[..., 0] - levels / 4095 * 255).max() <= 1


@pytest.mark.parametrize("white", [1, 255, 4095])
def test_floats_with_gaps(picture, encode, pixels, white):
    expected = np.array(picture.convert("L"))
    levels = expected / np.float32(255) * white
    levels[0], levels[1], levels[2], levels[3, 0] = np.nan, np.inf, -np.inf, -3e38
    expected[0], expected[1], expected[2], expected[3, 0] = 0, 255, 0, 0
    assert np.array_equal(pixels(encode(Image.fromarray(levels), "TIFF"))[..., 0], expected)


@pytest.mark.parametrize(("black", "white"), [(0, 1e-4), (0, 1.2), (0, 30), (0, 1e9), (-1, 1), (-90, -20)])
def test_an_unusual_scale_is_stretched(black, white):
    ramp = np.tile(np.arange(256), (8, 1))
    assert np.array_equal(to_eight_bits((black + ramp / 255 * (white - black)).astype(np.float32)), ramp)


@given(arrays.arrays(st.sampled_from(["f4", "i4", "u2"]), (3, 4)))
def test_a_brighter_level_never_becomes_darker(levels):
    known = ~np.isnan(levels)
    in_order = to_eight_bits(levels)[known][np.argsort(levels[known])]
    assert (np.diff(in_order.astype(int)) >= 0).all()
