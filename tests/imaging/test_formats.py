import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from diverse_asg.errors import InputError
from diverse_asg.imaging.formats import FORMATS, SUFFIXES, UNREAD_SUFFIXES
from diverse_asg.io.folders import photos_in
from diverse_asg.photo import load_photo


@pytest.mark.parametrize("suffix", [".tga", ".TGA", ".qoi", ".pcx", ".dds", ".dib", ".sgi", ".pnm", ".j2k", ".ico"])
def test_rarer_formats_are_found_and_read(picture, tmp_path, suffix):
    picture.save(path := tmp_path / f"a{suffix}", sizes=[picture.size])
    assert list(photos_in(tmp_path)) == [path]
    assert np.array_equal(load_photo(path).image, picture)


def test_a_photoshop_file_is_read(picture, pixels):
    head = b"8BPS" + struct.pack(">H6xHIIHH14x", 1, 3, picture.height, picture.width, 8, 3)
    assert np.array_equal(pixels(head + b"".join(band.tobytes() for band in picture.split())), picture)


def test_a_tga_with_an_unused_fourth_channel_is_not_blank(picture, encode, pixels):
    unused = picture.copy()
    unused.putalpha(0)
    assert np.array_equal(pixels(encode(unused, "TGA")), picture)


def test_a_huge_picture_inside_an_icon_is_not_decoded(picture, encode, pixels):
    icon = bytearray(encode(picture, "ICO", sizes=[picture.size]))
    at = icon.index(b"IHDR")
    icon[at + 4 : at + 12] = struct.pack(">II", 30000, 20000)
    icon[at + 17 : at + 21] = struct.pack(">I", zlib.crc32(icon[at : at + 17]))
    with pytest.raises(InputError, match="exceeds limit"):
        pixels(bytes(icon))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.svg", b'<svg xmlns="http://www.w3.org/2000/svg"><circle r="9"/></svg>'),
        ("a.JXL", b"\xff\x0a" + bytes(100)),
        ("a.eps", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"),
    ],
)
def test_other_formats_are_refused_as_such(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name}: \.\w+ is a format that we do not read"):
        load_photo(tmp_path / name)


def test_pillow_knows_every_format_and_the_manual_every_suffix():
    Image.init()
    assert set(FORMATS) <= set(Image.OPEN)
    manual = (Path(__file__).parents[2] / "docs/pictures.md").read_text(encoding="utf-8")
    assert [set(block.split()) for block in re.findall(r"```(.*?)```", manual, re.DOTALL)] == [
        UNREAD_SUFFIXES,
        SUFFIXES,
    ]


@pytest.mark.parametrize("name", ["a.dng", "a.CR2", "a.cr3", "a.NEF", "a.arw"])
def test_a_raw_file_is_refused_by_name(picture, tmp_path, name):
    picture.save(tmp_path / name, "TIFF")
    with pytest.raises(InputError, match=f"{name}: a camera raw file"):
        load_photo(tmp_path / name)


def test_a_dng_without_its_name_is_refused(picture, encode, pixels):
    with pytest.raises(InputError, match="a camera raw file"):
        pixels(encode(picture, "TIFF", tiffinfo={50706: b"\1\4\0\0"}))


def test_a_thumbnail_is_refused_but_a_picture_that_has_one_is_read(picture, tmp_path):
    for name, kinds in {"raw.tif": (1, 0), "scan.tif": (0, 1)}.items():
        with tifffile.TiffWriter(tmp_path / name) as file:
            file.write(np.asarray(picture), subfiletype=kinds[0], subifds=1)
            file.write(np.asarray(picture), subfiletype=kinds[1])
    assert np.array_equal(load_photo(tmp_path / "scan.tif").image, picture)
    with pytest.raises(InputError, match="a camera raw file"):
        load_photo(tmp_path / "raw.tif")
