import tiny

from diverse_asg.data import prepare as preparation
from diverse_asg.data.store import Store


def test_an_overlong_caption_and_raw_files_do_not_stop_the_run(cli, backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "CaptionParser", tiny.ToyParser)
    (folder := tmp_path / "photos/train").mkdir(parents=True)
    image, _, captions = tiny.draw(1)
    image.save(folder / "a.png")
    (folder / "a.txt").write_text("\n".join(["and more words " * 67, *captions]))
    (folder / "a.dng").touch()
    command = ["prepare", folder.parent, "-o", tmp_path / "store", "--device=cpu", "--precision=fp32"]
    first, again = (cli(*command, "--encoder", backbones[0], "--detector", backbones[1]) for _ in range(2))
    assert f"{folder / 'a.png'}: it has 201 words" in first.err
    for run in (first, again):
        assert run.status == 0
        assert run.err.count("1 overlong caption was skipped") == run.err.count("1 camera raw file was passed") == 1
    [record] = Store(tmp_path / "store").records("train")
    assert [caption.text for caption in record.captions] == captions
