import csv
import io
import json

import pytest

from diverse_asg import InputError
from diverse_asg.evaluation.scoring import score_files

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


def score_file(results, references):
    return score_files([results], references) | {"name": None, "file": None}


def coco_results(path, said):
    return write(path, [[{"image_id": key, "caption": text} for key, texts in said.items() for text in texts]])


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_references_in_another_encoding_are_named_skipped_and_counted(tmp_path, folder, cli, encoding):
    others = write(tmp_path / "others", [ours(name, text) for name, text in SAID.items() if name != "007"])
    results = write(tmp_path / "results", [ours(name, text) for name, text in SAID.items()])
    (folder / "007.txt").write_text("a café", encoding)
    assert score_file(results, folder) == score_file(others, folder)
    told = cli("score", results, "--references", folder).err
    assert ("007.txt: not UTF-8" in told, "1 files could not be read" in told) == (True, True)
    with pytest.raises(InputError, match="none of the photos' references"):
        score_file(write(results, [ours("007", "a man")]), folder)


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


@pytest.fixture
def references(tmp_path):
    texts = ["a dog on a sofa", "a red bus in a street", "two cups of tea", "a man in a suit"]
    images = [{"id": key, "file_name": f"COCO_val2014_{key:012}.jpg"} for key in range(4)]
    annotations = [{"image_id": key, "caption": text} for key, text in enumerate(texts)]
    return write(tmp_path / "references.json", [{"images": images, "annotations": annotations}])


@pytest.fixture
def systems(tmp_path):
    """The second names photos by path and in another order, lacks photo 3, and has one without references."""
    first = {0: ["a dog", "a cat"], 1: ["a bus", "a street"], 2: ["tea", "a cup"], 3: ["a man", "a suit"]}
    second = {2: "two cups of tea", 9: "a boat", 1: "a red bus in a street", 0: "a dog on a sofa"}
    lines = [ours(f"COCO_val2014_{key:012}", text, text) for key, text in second.items()]
    return coco_results(tmp_path / "base.json", first), write(tmp_path / "=top_5%.jsonl", lines)


def test_systems_are_compared_on_the_photos_that_they_share(cli, systems, references, tmp_path):
    outcome = cli("score", *systems, "--references", references, "--format", "json")
    report = json.loads(outcome.out)
    first, second = report["systems"]
    assert (report["photos"], report["left_out"]) == (3, ["3", "photos/COCO_val2014_000000000009.jpg"])
    assert "=top_5%.jsonl has no captions of 3" in outcome.err
    assert (first["name"], "difference" in first, second["cider_first"]) == ("base", False, pytest.approx(1000))
    assert (first["idle"], second["idle"], second["covered"]) == (0, 100, 100)
    assert second["difference"]["idle"] == {"mean": 100, "low": 100, "high": 100}
    for name in ("cider_first", "bleu4_first"):
        difference = second["difference"][name]
        assert difference["low"] <= difference["mean"] == pytest.approx(second[name] - first[name])
    write(systems[0], [[entry for entry in json.loads(systems[0].read_text()) if entry["image_id"] != 3]])
    assert score_files(systems[:1], references)["cider_first"] == pytest.approx(first["cider_first"])


def test_photos_are_matched_without_references(systems, tmp_path):
    assert score_files(systems)["photos"] == 3
    cats = write(tmp_path / "cats.jsonl", [ours("cats/1", "a cat"), ours("cats/2", "a cat")])
    dogs = write(tmp_path / "dogs.jsonl", [ours("dogs/1", "a dog"), ours("cats/2", "a dog")])
    assert score_files([cats, dogs])["left_out"] == ["photos/cats/1.jpg", "photos/dogs/1.jpg"]


def test_files_of_one_name_are_told_apart(systems, tmp_path):
    (tmp_path / "b").mkdir()
    other = coco_results(tmp_path / "b/base.json", {0: ["a dog"]})
    assert [row["name"] for row in score_files([systems[0], other])["systems"]] == [str(systems[0]), str(other)]


def test_every_format_keeps_a_name_as_text(cli, systems, references):
    def printed(form):
        return cli("score", *systems, "--references", references, "--columns", "idle", "--format", form).out

    assert [line.split() for line in printed("table").splitlines()[1:7]] == [
        *(["name", "idle"], ["base", "0.0", "±0.0"], ["=top_5%", "100.0", "±0.0"]),
        *(["difference", "+100.0"], ["95%", "low", "+100.0"], ["95%", "high", "+100.0"]),
    ]
    first, second = csv.DictReader(io.StringIO(printed("csv")))
    assert (first["idle_difference"], second["name"], second["idle_difference_low"]) == ("", "'=top_5%", "100.0")
    assert printed("latex").splitlines() == [
        *(r"\begin{tabular}{lr}", r"\hline", r"Name & Idle \\", r"\hline", r"base & 0.0 $\pm$ 0.0 \\"),
        *(r"=top\_5\% & 100.0 $\pm$ 0.0 \\", r"\quad difference & $+100.0$ \\"),
        *(r"\quad 95\% interval & {\scriptsize $[+100.0, +100.0]$} \\", r"\hline", r"\end{tabular}"),
    ]


def test_chair(cli, references, tmp_path):
    said = coco_results(tmp_path / "said.json", {0: ["a puppy and a cat", "a dog"], 1: ["a bus by a cat", "a puppy"]})
    (tmp_path / "synonyms.txt").write_text("dog, puppy\n")
    categories = [{"id": key, "name": name} for key, name in enumerate(("dog", "cat", "bus"))]
    content = {"images": [{"id": 0}, {"id": 1}], "categories": categories}
    instances = write(tmp_path / "instances.json", [content | {"annotations": [{"image_id": 0, "category_id": 1}]}])
    options = ("--references", references, "--instances", instances, "--synonyms", tmp_path / "synonyms.txt")
    report = json.loads(cli("score", said, *options, "--format=json").out)
    assert (report["chair_s"], report["chair_i"]) == (50, pytest.approx(100 / 3))
    assert "needs all of" in cli("score", said, *options[:4]).err
    assert "does not list the photo" in cli("score", coco_results(said, {2: ["tea"]}), *options).err


def test_an_empty_caption_keeps_its_rank_and_is_named(cli, references, tmp_path):
    said = coco_results(tmp_path / "said.json", {0: ["", "a dog on a sofa"], 1: [" ", "a red bus in a street"]})
    outcome = cli("score", said, "--references", references, "--format=json")
    report = json.loads(outcome.out)
    assert (report["cider_first"], report["cider_oracle"] > 0) == (0, True)
    assert "a caption without words is scored as it is, for 0, 1" in outcome.err


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({7: ["a boat"]}, "other.json: has no photo in common with"),
        ({0: ["a dog"], "000.jpg": ["a cat"]}, "cannot tell whether 000.jpg is 0"),
    ],
)
def test_files_that_cannot_be_compared(systems, references, tmp_path, said, cause):
    with pytest.raises(InputError, match=cause):
        score_files([systems[0], coco_results(tmp_path / "other.json", said)], references)


def test_one_id_for_two_photos_is_refused(systems, references):
    content = json.loads(references.read_text())
    content["images"].append({"id": "1", "file_name": "other.jpg"})
    with pytest.raises(InputError, match="the id 1 is given to two photos"):
        score_files(systems, write(references, [content]))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"graph": {}}, "caption 1: graph.objects: Field required"),
        ({"graph": {"objects": [{"id": "r1", "box": [9, 9, 1, 1]}]}}, "caption 1: graph.objects[0]: the box of 'r1'"),
        ({"alignment": [{"word": "dog", "role": "noun", "objects": []}]}, "caption 1: alignment[0].role"),
        ({"alignment": ["dog"]}, "an `alignment` lists objects with a `word`"),
    ],
)
def test_a_damaged_graph_or_alignment_is_named(tmp_path, folder, damage, cause):
    graph, word = {"objects": [{"id": "r1", "box": [0, 0, 9, 9]}]}, {"word": "dog", "role": "object", "objects": ["r1"]}
    caption = {"text": "dog", "graph": graph, "alignment": [word]} | damage
    results = write(tmp_path / "results", [{"image": "a.jpg", "width": 9, "height": 9, "captions": [caption]}])
    with pytest.raises(InputError) as refusal:
        score_files([results], folder)
    assert cause in str(refusal.value)
