import pytest

from diverse_asg.io.folders import photos_in


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "name",
    ["@eaDir", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN", "$Recycle.Bin", "RECYCLER"],
)
def test_a_systems_folder_is_passed_over_unless_it_is_named(tmp_path, name):
    own, *_ = touch(tmp_path, "a.jpg", f"{name}/b.jpg", f"trip/{name}/a.jpg/thumb.jpg")
    assert list(photos_in(tmp_path)) == [own]
    assert list(photos_in(tmp_path / name)) == [tmp_path / name / "b.jpg"]


@pytest.mark.parametrize(
    "name", ["@home", "#1 picks", "$ale", "~old", "recycle", "Recycled", "snapshots", "thumbnails"]
)
def test_a_users_oddly_named_folder_is_read(tmp_path, name):
    assert touch(tmp_path, f"{name}/camera.HIF") == list(photos_in(tmp_path))


def test_raw_files_are_reported_and_not_read(tmp_path):
    photo, *raws = touch(tmp_path, "a.jpg", "a.NEF", "sub/b.dng")
    touch(tmp_path, "._a.NEF", "#recycle/c.cr2", "notes.zip")
    reported = []
    assert list(photos_in(tmp_path, None, reported.append)) == list(photos_in(tmp_path)) == [photo]
    assert reported == raws
