import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from diverse_asg.imaging.levels import to_eight_bits

pytestmark = pytest.mark.filterwarnings("error")


def deepened(image, bits):
    return (np.asarray(image) / 255 * (2**bits - 1)).round().astype(np.uint16)


def png(levels):
    height, width, bands = levels.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    header = struct.pack(">IIBB3x", width, height, 16, {3: 2, 4: 6}[bands])
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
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
