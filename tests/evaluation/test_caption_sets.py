import json

import pytest

from diverse_asg.evaluation.scoring import score_files

BOXES = {"left": [0, 0, 40, 50], "right": [60, 0, 100, 50], "both": [0, 0, 100, 50], "corner": [0, 0, 9, 9]}


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("a dog|left", 100),
        ("two puppies|both", 100),
        ("a dog|corner near a puppy|right", 50),
        ("a dog near a cat|left", 0),
        ("a dog|corner bed|corner under a dog|right", 100),
    ],
)
def test_score_reports_whether_nouns_have_their_boxes(tmp_path, text, share):
    """The labels are of a copy twice as large, and the photo has no cat."""
    said = [word.partition("|") for word in text.split()]
    alignment = [
        {"word": w, "role": "object" if key else "picture", "objects": [key] * bool(key)} for w, _, key in said
    ]
    graph = {"objects": [{"id": key, "box": box} for key, box in BOXES.items()]}
    caption = {"text": " ".join(word for word, _, _ in said), "score": 0, "graph": graph, "alignment": alignment}
    images = [{"id": 1, "file_name": "1.jpg", "width": 200, "height": 100}]
    dogs = [{"image_id": 1, "category_id": 1, "bbox": [left, 0, 80, 100]} for left in (0, 120)]
    files = {
        "results.jsonl": {"version": 1, "image": "1.jpg", "width": 100, "height": 50, "captions": [caption]},
        "references.json": {"images": images, "annotations": [{"image_id": 1, "caption": "dogs"}]},
        "instances.json": {"images": images, "annotations": dogs, "categories": [{"id": 1, "name": "dog"}]},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content) + "\n")
    (tmp_path / "synonyms.txt").write_text("dog, puppy\ncat, kitten\n")
    results, *others = (tmp_path / name for name in (*files, "synonyms.txt"))
    assert score_files([results], *others)["grounded"] == share
