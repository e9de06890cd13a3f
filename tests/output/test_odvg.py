import json
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from diverse_asg.output import odvg

BOXES = {"1": [0, 0, 8, 8], "2": [4, 2, 16, 12], "thin": [3, 3, 3.5, 9], "scene": [0, 0, 16, 12]}
ROLES = {"o": "object", "a": "attribute", "r": "relation"}


def caption(marked, **parts):
    """Of words such as dog/o1, the noun of object 1."""
    alignment = [
        {"word": word, "role": ROLES.get(mark[:1], "picture"), "objects": mark[1:].split(",") if mark else []}
        for word, _, mark in (piece.partition("/") for piece in marked.split())
    ]
    objects = [{"id": key, "box": box} | (parts if key == "2" else {}) for key, box in BOXES.items()]
    text = " ".join(word["word"] for word in alignment).replace(" 's", "'s")
    return {"text": text, "graph": {"objects": objects}, "alignment": alignment}


def regions(*captions):
    return [found["regions"] for found in odvg.groundings({"captions": list(captions)})]


@pytest.mark.parametrize(
    ("marked", "phrases"),
    [
        ("a boy/o1 holding/r1,2 a colorful/a2 kite/o2 on a beach/oscene", {"boy": "1", "colorful kite": "2"}),
        ("a/o1 yellow/a1 and green/a1 fire/o1 hydrant/o1", {"yellow and green fire hydrant": "1"}),
        ("a man/o1 's red/a2 hat./o2 He/o1 smiles.", {"man": "1", "red hat": "2"}),
        ("sks, Small,/a1 brown/a1 dogs,/o1 a pin/othin and caf\xe9s/o2", {"Small, brown dogs": "1", "caf\xe9s": "2"}),
        ("the dog/o1 is brown/a1 and a cat/o2", {"dog": "1", "cat": "2"}),
    ],
)
def test_a_phrase_is_an_objects_attributes_and_noun(marked, phrases):
    [found], text = regions(said := caption(marked)), said["text"]
    assert found == [
        {
            "bbox": BOXES[key],
            "phrase": phrase,
            "tokens_positive": [[text.index(phrase), text.index(phrase) + len(phrase)]],
        }
        for phrase, key in phrases.items()
    ]


def test_each_member_of_a_plural_has_its_own_box():
    [found] = regions(caption("two cats/o2", parts=[[4, 2, 8, 12], [9, 2, 16, 12]]))
    assert [(region["phrase"], region["bbox"]) for region in found] == [
        ("cats", [4, 2, 8, 12]),
        ("cats", [9, 2, 16, 12]),
    ]


def test_a_box_that_is_spelt_as_text_is_written_as_numbers():
    assert regions(caption("cats/o2", box=["4", "2", "8", "12"]))[0][0]["bbox"] == [4, 2, 8, 12]


def test_a_caption_without_a_phrase_is_left_out():
    assert regions(caption("a beach/oscene at night"), caption("a dog/o1") | {"alignment": []}) == []


def test_caption_and_convert_write_a_line_for_each_caption(run, cli):
    run("photos", "odvg", "data/direct.jsonl")
    run("photos", "jsonl", "results.jsonl")
    assert cli("convert", "results.jsonl", "--format", "odvg", "-o", "data/converted.jsonl").status == 0
    assert Path("data/converted.jsonl").read_bytes() == Path("data/direct.jsonl").read_bytes()
    lines = [json.loads(line) for line in Path("data/direct.jsonl").read_text().splitlines()]
    region = {"bbox": [0, 0, 8, 8], "phrase": "shade 0", "tokens_positive": [[0, 7]]}
    grounding = {"caption": "shade 0", "regions": [region]}
    assert (len(lines), lines[1]) == (
        8,
        {"filename": "../photos/a.png", "height": 12, "width": 16, "grounding": grounding},
    )
    assert "0 captioned, 4 already done" in run("photos", "odvg", "data/direct.jsonl").err


def test_photos_without_a_box_are_counted(run, cli):
    Path("photos/a.txt").write_text("a dog")
    outcome = cli("convert", "photos", "--format", "odvg")
    assert (outcome.status, outcome.out, "1 left out for having no phrase with a box" in outcome.err) == (1, "", True)


def test_a_photo_that_a_loader_would_not_turn_upright_is_named(run):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (16, 12)).save("photos/phone.jpg", exif=exif)
    assert "save these upright: photos/phone.jpg\n" in run("photos", "odvg", "out.jsonl").err
