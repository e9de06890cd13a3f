import json

import pytest

from diverse_asg import InputError
from diverse_asg.evaluation.results_file import score_file

REFERENCES = {
    "a": ["a dog on a sofa", "a sleeping dog"],
    "sub/a": ["a red bus in a street"],
    "v1.2": ["two cups of café"],
    "007": ["a man in a suit"],
}
SAID = {"a": "a dog on a bed", "sub/a": "a bus in a street", "v1.2": "two cups", "007": "a man"}


def write(path, entries):
    path.write_text("\n".join(map(json.dumps, entries)))
    return path


def ours(name, *texts):
    return {"image": f"photos/{name}.jpg", "captions": [{"text": text, "edited": True} for text in texts], "tags": []}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "refs/sub").mkdir(parents=True)
    for (name, texts), suffix in zip(REFERENCES.items(), (".txt", ".TXT", ".caption", ".txt"), strict=True):
        (tmp_path / "refs" / (name + suffix)).write_text("\n\n".join(texts), "utf-8-sig", newline="\r\n")
    (tmp_path / "refs/notes.txt").write_bytes(b"caf\xe9")
    return tmp_path / "refs"


@pytest.mark.parametrize(
    "entries",
    [
        [ours("dropped"), *(ours(name, text) for name, text in SAID.items())],
        [{"file_name": f"{name}.jpg", "text": text, "captions": [text]} for name, text in SAID.items()],
        [{"image_id": 7 if name == "007" else f"{name}.jpg", "caption": text} for name, text in SAID.items()],
    ],
)
def test_a_folder_scores_as_the_same_references_in_a_coco_file(tmp_path, folder, entries):
    images = [{"id": name, "file_name": f"{name}.jpg"} for name in REFERENCES]
    annotations = [{"image_id": name, "caption": text} for name, texts in REFERENCES.items() for text in texts]
    coco = write(tmp_path / "coco.json", [{"images": images, "annotations": annotations}])
    plain = write(tmp_path / "plain", [{"image_id": name, "caption": text} for name, text in SAID.items()])
    scores = score_file(write(tmp_path / "results", entries), folder)
    assert scores == score_file(plain, coco) == score_file(tmp_path / "results", coco)
    assert (scores["photos"], scores["cider_first"] > 100) == (4, True)


def test_a_caption_without_words_scores_nothing(tmp_path, folder):
    results = write(tmp_path / "results", [ours("a", "?!", "..."), ours("007", "🙂")])
    assert score_file(results, folder)["cider_oracle"] == 0


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([ours("a")], "holds no captions"),
        ([ours("b", "a cat")], "no reference captions for the photo photos/b.jpg"),
        ([ours("a", "a dog"), ours("other/a", "a cat")], "photos share that name"),
    ],
)
def test_refusals(tmp_path, folder, entries, cause):
    with pytest.raises(InputError, match=cause):
        score_file(write(tmp_path / "results", entries), folder)
