"""Small files written from each published layout."""

import json

import pytest
import tiny

from diverse_asg.data.readers import Source
from diverse_asg.data.records import Annotation, Instance, Mention
from diverse_asg.errors import InputError

XML = """<annotation><size><width>500</width><height>400</height></size>
<object><name>1</name><bndbox><xmin>10</xmin><ymin>20</ymin><xmax>250</xmax><ymax>200</ymax></bndbox></object>
<object><name>2</name><nobndbox>0</nobndbox><scene>1</scene></object></annotation>"""


def read(kind, path):
    return list(Source.parse(f"{kind}:{path}").samples())


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_flickr30k(tmp_path):
    write(tmp_path / "Annotations/7.xml", XML)
    write(
        tmp_path / "Sentences/7.txt",
        "Here , [/EN#1/animals a big dog] on [/EN#2/scene the beach] [/EN#0/notvisual now]",
    )
    listing = write(tmp_path / "val.txt", "7\n")
    [sample] = read("flickr30k", tmp_path)
    assert (sample.split, sample.size, sample.image) == ("val", (500, 400), str(tmp_path / "flickr30k-images/7.jpg"))
    mentions = [Mention(1, 4, [(10, 20, 250, 200)]), Mention(5, 7, [])]
    assert sample.annotations == [Annotation("Here , a big dog on the beach now", mentions)]
    assert [(sample.image, sample.split) for sample in read("flickr30k-text", listing)] == [(None, "train")]


@pytest.mark.parametrize("year", ["", "2014", "2017"])
def test_coco_with_ids_as_strings(tmp_path, year):
    tiny.write_coco(tmp_path, [("train", 1)], year)
    path = tmp_path / f"annotations/captions_train{year}.json"
    path.write_text(path.read_text().replace('"image_id": 1', '"image_id": "1"'))
    [sample], (_, things, texts) = read("coco", tmp_path), tiny.draw(1)
    assert sample.image == str(tmp_path / (f"train{year}" if year else "images") / "1.png")
    assert [annotation.text for annotation in sample.annotations] == texts
    assert sample.instances == [Instance(shape, box) for _, shape, box in things]


def test_coco_entities(tmp_path):
    entry = {"det_sequences": ["dog", "dog", None, "_"], "detections": {"dog": [[3, [1, 2, 30, 40]]]}, "split": "test"}
    [sample] = read("coco-entities", write(tmp_path / "release.json", {"42": {"a dog at home": entry}}))
    assert (sample.split, sample.image) == ("test", str(tmp_path / "train2014/COCO_train2014_000000000042.jpg"))
    assert sample.annotations == [Annotation("a dog at home", [Mention(0, 2, [(1, 2, 30, 40)])])]


def test_karpathy(tmp_path):
    image = {
        "filepath": "val2014",
        "filename": "x.jpg",
        "cocoid": 9,
        "split": "restval",
        "sentences": [{"raw": "A cat."}],
    }
    [sample] = read("karpathy", write(tmp_path / "dataset_coco.json", {"images": [image]}))
    assert (sample.id, sample.split, sample.image) == ("9", "train", str(tmp_path / "val2014/x.jpg"))
    assert sample.annotations == [Annotation("A cat.")]


def test_visual_genome(tmp_path):
    region = {"phrase": "A red stop sign", "objects": [{"name": "stop sign", "x": 5, "y": 6, "w": 10, "h": 20}]}
    write(tmp_path / "region_graphs.json", [{"image_id": key, "regions": [region]} for key in (1, 2)])
    write(tmp_path / "densecap_splits.json", {"train": [], "val": [2], "test": []})
    [sample] = read("visual-genome", tmp_path)
    assert (sample.id, sample.split, sample.annotations[0].mentions) == ("2", "val", [Mention(2, 4, [(5, 6, 15, 26)])])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_own_folder_saved_on_windows(tmp_path, encoding):
    write(tmp_path / "val/a.JPG", "")
    (tmp_path / "val/a.txt").write_text("A café\n\n  Two dogs \n", encoding, newline="\r\n")
    [sample] = read("folder", tmp_path)
    assert (sample.split, sample.annotations) == ("val", [Annotation("A café"), Annotation("Two dogs")])


def test_the_wrong_layout_is_named(tmp_path):
    with pytest.raises(InputError, match="not laid out as karpathy"):
        read("karpathy", write(tmp_path / "other.json", {"photos": []}))


def test_visual_genome_is_streamed_and_a_cut_is_named(tmp_path):
    region = {"phrase": "a café", "objects": [{"name": "café", "x": 5, "y": 6.5, "w": 10, "h": 20}]}
    text = json.dumps([{"image_id": key, "regions": [region]} for key in range(2000)], ensure_ascii=False)
    (tmp_path / "region_graphs.json").write_text(text[:-30], "utf-8-sig")
    samples = Source.parse(f"visual-genome:{tmp_path}").samples()
    # Its repr names the chunks of a store, so the numbers keep their types.
    assert repr(next(samples).annotations) == repr([Annotation("a café", [Mention(1, 2, [(5, 6.5, 15, 26.5)])])])
    with pytest.raises(InputError, match=r"region_graphs\.json: not valid JSON: [^\n]*EOF$"):
        list(samples)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "not valid JSON"), (b"{}", "no list of photos"), ("[]".encode("utf-16"), "UTF-8")],
)
def test_visual_genome_names_what_is_wrong(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "region_graphs.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read("visual-genome", tmp_path)


@pytest.mark.parametrize(("name", "split"), [("valid", "val"), ("Validation", "val"), ("VAL", "val"), ("Test", "test")])
def test_own_folders_give_the_split_in_any_case(tmp_path, name, split):
    for number in range(5):
        write(tmp_path / name / f"{number}.jpg", "")
    assert [sample.split for sample in read("folder", tmp_path)] == [split] * 5


@pytest.mark.parametrize(
    ("files", "caption"),
    [
        ({"a.caption": "a cup"}, "a cup"),
        ({"a.CAPTION": "a cup"}, "a cup"),
        ({"a.txt": "\n", "a.caption": "a cup"}, "a cup"),
        ({"a.txt": "a mug", "a.caption": "a cup"}, "a mug"),
    ],
)
def test_caption_files_stand_in_for_txt(tmp_path, files, caption):
    for name, text in {"a.jpg": "", **files}.items():
        write(tmp_path / name, text)
    assert [sample.annotations for sample in read("folder", tmp_path)] == [[Annotation(caption)]]


def test_a_caption_file_in_another_encoding_is_named_skipped_and_counted(tmp_path):
    for name in ("a.jpg", "a.txt", "b.jpg"):
        write(tmp_path / name, "a cup")
    (tmp_path / "b.TXT").write_text("a café", "cp1252")
    named, counted = Source.parse(str(tmp_path)).notes()
    assert ("b.TXT: not UTF-8" in named, counted.endswith("skipped: 1")) == (True, True)
    assert [sample.id for sample in read("folder", tmp_path)] == ["a.jpg"]


def test_raw_files_are_counted_in_a_note(tmp_path):
    source = Source.parse(str(write(tmp_path / "a.jpg", "").parent))
    assert list(source.notes()) == []
    for name in ("a.CR2", "sub/b.dng"):
        write(tmp_path / name, "")
    [note] = source.notes()
    assert "2 camera raw files were passed over" in note
    assert [sample.id for sample in source.samples()] == ["a.jpg"]
