import io
import struct
import zlib

import numpy as np
import pytest
import tiny
from PIL import Image, ImageFile

from diverse_asg.errors import InputError
from diverse_asg.photo import load_photo

PICTURE = tiny.draw(3)[0]
GREY = PICTURE.convert("L")


def pixels(source):
    return np.asarray(load_photo(source).image, int)


def transparent_where_white():
    rgba = np.array(PICTURE.convert("RGBA"))
    rgba[(rgba == 255).all(-1)] = 0
    return Image.fromarray(rgba)


@pytest.mark.parametrize(
    ("name", "image", "options", "plain"),
    [
        ("grey.png", GREY, {}, GREY),
        ("palette.png", PICTURE.quantize(), {}, PICTURE),
        ("one-bit.png", GREY.convert("1"), {}, GREY.convert("1")),
        ("cmyk.tiff", PICTURE.convert("CMYK"), {}, PICTURE),
        ("16-bit.png", Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), {}, GREY),
        ("16-bit.tiff", Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), {}, GREY),
        ("alpha.png", transparent_where_white(), {}, PICTURE),
        ("png-named.jpg", PICTURE, {"format": "PNG"}, PICTURE),
        ("animated.gif", PICTURE, {"save_all": True, "append_images": [PICTURE.rotate(180)]}, PICTURE),
    ],
)
def test_every_mode_gives_the_plain_pixels(tmp_path, name, image, options, plain):
    image.save(tmp_path / name, **options)
    assert np.array_equal(pixels(tmp_path / name), np.asarray(plain.convert("RGB")))


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".webp", ".avif", ".heic", ".HIF", ".tiff"])
@pytest.mark.parametrize(("orientation", "stored"), [(1, 0), (3, 180), (6, 90), (8, 270)])
def test_every_format_is_read_upright(tmp_path, suffix, orientation, stored):
    path, exif = tmp_path / f"café [1]{suffix}", Image.Exif()
    exif[0x0112] = orientation
    PICTURE.rotate(stored, expand=True).save(
        path, exif=exif.tobytes(), **({} if suffix == ".tiff" else {"quality": 95})
    )
    photo = load_photo(path)
    assert (photo.name, photo.width, photo.height) == (str(path), 160, 120)
    assert np.abs(pixels(path) - np.asarray(PICTURE)).mean() < 4


def test_a_48_megapixel_photo_is_held_small(tmp_path):
    PICTURE.resize((8000, 6000), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    photo = load_photo(tmp_path / "large.jpg")
    assert (photo.width, photo.height) == (8000, 6000)
    assert max(photo.image.size) < 1536


def test_over_200_megapixels_is_refused_from_the_header(tmp_path):
    file = io.BytesIO()
    PICTURE.save(file, "PNG")
    png = bytearray(file.getvalue())
    png[16:24] = struct.pack(">II", 30000, 20000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(InputError, match=r"huge.png: 30000x20000 .* limit is 200"):
        load_photo(tmp_path / "huge.png")


@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_truncated_file_is_named(tmp_path, kept):
    file = io.BytesIO()
    PICTURE.save(file, "JPEG")
    (tmp_path / "cut.jpg").write_bytes(file.getvalue()[: int(kept * file.tell())])
    with pytest.raises(InputError, match=r"cut\.jpg: .*damaged"):
        load_photo(tmp_path / "cut.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_plain_picture_under_1536_pixels_is_not_touched(tmp_path, suffix):
    PICTURE.resize((1535, 1535)).save(path := tmp_path / f"plain{suffix}")
    assert np.array_equal(pixels(path), Image.open(path))


@pytest.mark.parametrize(
    ("size", "held"),
    [
        ((4032, 3024), (1024, 768)),
        ((2000, 3000), (768, 1152)),
        ((2000, 300), (2000, 300)),
        ((16000, 500), (12288, 384)),
        ((60000, 2), (24576, 1)),
    ],
)
def test_shrinking_keeps_the_proportions(tmp_path, size, held):
    Image.new("L", size).save(tmp_path / "large.jpg")
    photo = load_photo(tmp_path / "large.jpg")
    assert ((photo.width, photo.height), photo.image.size) == (size, held)


@pytest.mark.parametrize("failure", [MemoryError(), OSError("out of memory when reading image file")])
def test_a_lack_of_memory_is_not_blamed_on_the_picture(photo, monkeypatch, failure):
    def fail(image):
        raise failure

    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", fail)
    with pytest.raises(MemoryError):
        load_photo(photo)
