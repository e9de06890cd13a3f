import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from diverse_asg.photo import load_photo

COFFEE = Image.open(Path(__file__).parents[2] / "examples/coffee.jpg").resize((300, 200))


def pasted(size, at, ground="white", picture=COFFEE, mask=None):
    canvas = Image.new("RGBA" if ground is None else "RGB", size, ground or 0)
    canvas.paste(picture, at, mask)
    return canvas


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file


@pytest.mark.parametrize("ground", ["white", "black", "#3366cc", None])
@pytest.mark.parametrize(
    ("size", "at"), [((4000, 200), (1850, 0)), ((900, 200), (0, 0)), ((300, 900), (0, 700)), ((700, 700), (31, 402))]
)
def test_the_models_see_the_photo_alone_and_people_the_whole_picture(size, at, ground):
    photo = load_photo(pasted(size, at, ground))
    assert photo.image.tobytes() == COFFEE.tobytes()
    assert ((photo.width, photo.height), photo.box) == (size, (*at, at[0] + 300, at[1] + 200))
    assert Image.open(io.BytesIO(photo.preview(4000))).size == size


@pytest.mark.parametrize("size", [(1500, 400), (3200, 3200)])
def test_a_jpeg_is_cut_to_the_pixel_and_keeps_its_detail(size):
    photo = load_photo(saved(pasted(size, (603, 101)), "JPEG", quality=70))
    assert (photo.box, photo.image.size) == ((603, 101, 903, 301), COFFEE.size)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_box_is_in_the_upright_picture(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(pasted((900, 400), (50, 20)), "PNG", exif=exif)
    photo = load_photo(file)
    assert photo.image.size in ((300, 200), (200, 300))
    assert photo.image.tobytes() == ImageOps.exif_transpose(Image.open(file)).crop(photo.box).tobytes()


def cut_out(shape, **options):
    mask = Image.new("L", COFFEE.size)
    getattr(ImageDraw.Draw(mask), shape)((0, 0, 299, 199), fill=255, **options)
    return pasted((900, 600), (300, 200), mask=mask)


def sign():
    board = Image.new("RGB", (300, 200), "navy")
    ImageDraw.Draw(board).text((20, 60), "Wet Paint", "white", font_size=56)
    return pasted((900, 600), (300, 200), picture=board)


def under_a_sky():
    sky = Image.fromarray(np.linspace(200, 205, 700).round().astype(np.uint8)[:, None].repeat(300, 1)).convert("RGB")
    sky.paste(COFFEE, (0, 500))
    return sky


def two_photos():
    canvas = pasted((3000, 600), (100, 20))
    canvas.paste(COFFEE, (2500, 300))
    return canvas


@pytest.mark.parametrize(
    "picture",
    [
        cut_out("ellipse"),
        cut_out("rounded_rectangle", radius=25),
        sign(),
        under_a_sky(),
        two_photos(),
        pasted((340, 240), (20, 20)),
        pasted((360, 360), (30, 80)),
        Image.new("RGB", (500, 100), "white"),
    ],
    ids=["ball", "phone", "sign", "sky", "two photos", "frame", "box", "blank"],
)
def test_other_pictures_on_a_plain_ground_are_left_whole(picture):
    photo = load_photo(picture)
    assert (photo.box, photo.canvas) == ((0, 0, *picture.size), None)
