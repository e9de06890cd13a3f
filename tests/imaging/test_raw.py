import numpy as np
import pytest
import tifffile

from diverse_asg.errors import InputError
from diverse_asg.photo import load_photo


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
