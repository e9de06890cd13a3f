"""With small profiles written from the ICC's specification."""

import struct
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw

D50 = (0.9642, 1.0, 0.8249)
# The red, green and blue of each space in XYZ, adapted to D50.
SRGB = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
ADOBE_RGB = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]
GAMMA = 563 / 256


def fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def curve(gamma):
    return b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))


def profile(kind, space, connection, tags):
    tags, table, body = {b"wtpt": b"XYZ \0\0\0\0" + fixed(*D50), **tags}, b"", b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(body), len(content))
        body += content
    size = 132 + len(table) + len(body)
    header = struct.pack(">I4xI4s4s4s12x4s28x", size, 0x02100000, kind, space, connection, b"acsp") + fixed(*D50)
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def rgb_profile(primaries):
    tags = {}
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + fixed(*primary), letter + b"TRC": curve(GAMMA)}
    return profile(b"mntr", b"RGB ", b"XYZ ", tags)


def srgb_levels(light):
    light = light.clip(0, 1)
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "HEIF"])
@pytest.mark.parametrize("primaries", [DISPLAY_P3, ADOBE_RGB])
def test_a_wide_gamut_is_converted(picture, encode, pixels, kind, primaries):
    stored = pixels(encode(picture, kind))
    expected = srgb_levels((stored / 255) ** GAMMA @ primaries @ np.linalg.inv(SRGB))
    converted = pixels(encode(picture, kind, icc_profile=rgb_profile(primaries)))
    assert np.abs(converted - expected).mean() < 0.6 < 4 < np.abs(stored - expected).mean()


def test_a_salvaged_file_keeps_its_profile(picture, encode, pixels):
    options = {"icc_profile": rgb_profile(ADOBE_RGB) + bytes(2_000_000), "progressive": True}
    jpeg, png = encode(picture, "JPEG", **options), encode(picture, "PNG", **options)
    assert np.array_equal(pixels(jpeg[:-2]), pixels(jpeg))
    assert np.array_equal(pixels(png[:33] + b"\0\0\0\0pHYs\0\0\0\0" + png[33:]), pixels(png))
    assert not np.array_equal(pixels(png), picture)


def test_grey_is_converted(picture, encode, pixels):
    grey, linear = picture.convert("L"), profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve(1)})
    expected = srgb_levels(np.asarray(grey) / 255)[..., None]
    assert np.abs(pixels(encode(grey, "PNG", icc_profile=linear)) - expected).mean() < 1


@pytest.mark.parametrize("kind", ["TIFF", "JPEG"])
def test_cmyk_is_converted(encode, pixels, kind):
    """On this press every ink is a grey of half the lightness, which is 119 in sRGB."""
    grid = b"".join(
        bytes([0 if inks[3] else 128 if any(inks) else 255, 128, 128]) for inks in product((0, 1), repeat=4)
    )
    ramp = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + fixed(*np.eye(3).flat) + 4 * ramp + grid + 3 * ramp
    press = profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})
    cyan = Image.new("CMYK", (16, 16), (255, 0, 0, 0))
    assert np.abs(pixels(encode(cyan, kind, icc_profile=press)) - 119).max() <= 2


@pytest.mark.parametrize(
    "ignored",
    [
        pytest.param(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), id="sRGB"),
        pytest.param(b"no profile", id="damaged"),
        pytest.param(rgb_profile(ADOBE_RGB)[:200], id="cut"),
        pytest.param(profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve(1)}), id="for grey"),
    ],
)
def test_these_profiles_change_nothing(picture, encode, pixels, ignored):
    assert np.array_equal(pixels(encode(picture, "PNG", icc_profile=ignored)), picture)


def art(*shapes):
    """Squares side by side on a clear background, each given as its fill and its outline."""
    image = Image.new("RGBA", (100 * len(shapes), 100), (255, 255, 255, 0))
    for at, (fill, outline) in enumerate(shapes):
        ImageDraw.Draw(image).rectangle((100 * at + 10, 10, 100 * at + 90, 90), fill, outline)
    return image


@pytest.mark.parametrize(
    ("image", "ground"),
    [
        pytest.param(art(("white", None)), 0, id="white"),
        pytest.param(art(("white", None)).convert("LA"), 0, id="white in grey"),
        pytest.param(art(("white", None)).quantize(), 0, id="white in a palette"),
        pytest.param(art(("#ffffff60", None)), 0, id="translucent white"),
        pytest.param(art(("lightyellow", None)), 0, id="pale"),
        pytest.param(art(("red", None), ("white", None)), 0, id="a red mark and white letters"),
        pytest.param(art(("black", None), ("white", None)), 128, id="black and white"),
        pytest.param(art(("black", None)), 255, id="black"),
        pytest.param(art(("white", "black")), 255, id="white with a dark outline"),
        pytest.param(art(("brown", "white")), 255, id="a cut-out with a fringe"),
        pytest.param(art((0, None)), 255, id="nothing"),
    ],
)
def test_art_is_laid_on_a_ground_that_it_shows_against(encode, pixels, image, ground):
    expected = Image.alpha_composite(Image.new("RGBA", image.size, (ground,) * 3), image.convert("RGBA"))
    assert np.abs(pixels(encode(image, "PNG")) - np.asarray(expected)[..., :3]).max() <= 1
