import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from diverse_asg.photo import load_photo
from diverse_asg.vision.decorations import decoration


def drawn(size, ground, *boxes, ink="gray", text=""):
    image = Image.new("RGB", size, ground)
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, ink)
    ImageDraw.Draw(image).text((2, 0), text, "black")
    return image


def gradient(first, last, size=(600, 400), ramp=Image.linear_gradient, angle=0):
    levels = ramp("L").rotate(angle, Image.Resampling.BICUBIC).crop((40, 40, 216, 216))
    return ImageOps.colorize(ImageOps.autocontrast(levels), first, last).resize(size)


def with_bird(sky):
    ImageDraw.Draw(sky).ellipse((300, 100, 306, 103), "black")
    return sky


def fog():
    hills = np.random.default_rng(0).integers(185, 215, (9, 12), np.uint8)
    return Image.fromarray(hills).resize((600, 400), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("image", "wanted"),
    [
        (drawn((1, 1), "white"), "a plain white background"),
        (drawn((500, 300), "navy"), "a plain blue background"),
        (drawn((1200, 12), "#999"), "a thin gray line"),
        (drawn((1200, 12), "white", (0, 5, 1200, 6)), "a thin gray line"),
        (drawn((800, 100), "white", (50, 48, 750, 53), ink="red"), "a thin red line"),
        (drawn((20, 900), "white", *((9, y, 10, y + 12) for y in range(0, 900, 24))), "a thin gray line"),
        (gradient("blue", "white"), "a blue and white gradient"),
        (gradient("orange", "purple", angle=30), "an orange and purple gradient"),
        (gradient("white", "gray", ramp=Image.radial_gradient), "a gray and white gradient"),
        (gradient("blue", "red", (1200, 12), angle=90), "a thin blue and red line"),
        (drawn((400, 14), "white", text="All prices include tax. Delivery takes three to five working days."), None),
        (drawn((600, 400), "white", text="Sale"), None),
        (drawn((300, 200), "white", (0, 100, 300, 200), ink="red"), None),
        (with_bird(gradient("skyblue", "white")), None),
        (fog(), None),
    ],
)
def test_only_a_picture_that_shows_nothing_is_a_decoration(image, wanted, file_format):
    image.save(file := io.BytesIO(), file_format, quality=90)
    assert decoration(load_photo(file)) == wanted
