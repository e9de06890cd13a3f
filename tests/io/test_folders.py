import pytest

from diverse_asg.io.folders import CaptionFiles, Skipped, photos_in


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


def test_raw_files_masks_and_unread_formats_are_reported_and_not_read(tmp_path):
    photos = touch(tmp_path, "a.jpg", "b.tga", "lone-masklabel.png")
    raws, unread = touch(tmp_path, "a.NEF", "sub/b.dng"), touch(tmp_path, "c.svg", "d.JXL")
    masks = touch(tmp_path, "a-masklabel.png")
    touch(tmp_path, "._a.NEF", "#recycle/c.cr2", "notes.zip")
    skipped = Skipped()
    assert list(photos_in(tmp_path, None, skipped)) == list(photos_in(tmp_path)) == photos
    assert skipped == Skipped(raws, unread, masks)
    _, formats, mask = skipped.notes()
    assert (formats[:11], "c.svg" in formats, "d.JXL" in formats, mask[:7]) == ("2 pictures ", True, True, "1 mask ")


def test_the_first_caption_file_with_text_is_a_photos_own(tmp_path):
    for name, text in {"a.txt": " \n", "a.Caption": "x", "b.TXT": "x", "b.caption": "x", "c.d.txt": "x"}.items():
        (tmp_path / name).write_text(text)
    found = [CaptionFiles().with_text(tmp_path / name) for name in ("a.jpg", "b.jpg", "c.d.png", "c.png")]
    assert found == [tmp_path / "a.Caption", tmp_path / "b.TXT", tmp_path / "c.d.txt", None]
