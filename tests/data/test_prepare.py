import shutil

import numpy as np
import pytest
import tiny
from PIL import Image

from diverse_asg.data import prepare as preparation
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole
from diverse_asg.errors import InputError
from diverse_asg.models.vision import Vision
from diverse_asg.training.lstm.batches import Batches
from diverse_asg.training.lstm.examples import build_examples
from diverse_asg.training.recipe import Mix


def drawn_boxes(store, split):
    record = next(store.records(split))
    return store.regions_of(record)["box"][[entry.rows[0] for entry in record.captions[0].objects]]


def test_nouns_get_peoples_boxes(store):
    expected = np.array([box for _, _, box in tiny.draw(1)[1]]) / [160, 120, 160, 120]
    assert np.allclose(drawn_boxes(store, "train"), expected, atol=0.01)
    assert isinstance(store.regions, np.memmap)
    assert store.counts["coco"] == {"train": 24, "val": 4, "test": 4, "captions": 160}


def test_resized_photos_keep_their_boxes_and_missing_ones_are_counted(prepare, coco, store, tmp_path, caplog):
    copy = shutil.copytree(coco, tmp_path / "coco")
    Image.open(copy / "images/1.png").resize((64, 64)).save(copy / "images/1.png")
    (copy / "images/2.png").unlink()
    resized = prepare(tmp_path / "store", f"coco:{copy}")
    assert np.allclose(drawn_boxes(resized, "train"), drawn_boxes(store, "train"), atol=0.01)
    assert resized.skipped == 1
    assert "2.png" in caplog.text


def test_an_interrupted_run_does_only_the_rest(prepare, coco, tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "CHUNK", 8)
    whole, see, seen = prepare(tmp_path / "whole", f"coco:{coco}"), Vision.see, []

    def die_once(vision, photos):
        seen.extend(photos)
        if len(seen) == 20:
            raise KeyboardInterrupt
        return see(vision, photos)

    monkeypatch.setattr(Vision, "see", die_once)
    with pytest.raises(KeyboardInterrupt):
        prepare(tmp_path / "killed", f"coco:{coco}")
    resumed = prepare(tmp_path / "killed", f"coco:{coco}")
    assert len(seen) == 20 + 16
    assert resumed.regions.tobytes() == whole.regions.tobytes()
    assert list(resumed.records("val")) == list(whole.records("val"))


def test_a_store_is_never_replaced(prepare, coco, store):
    with pytest.raises(InputError, match="other data or settings"):
        prepare(store.folder, f"coco:{coco}", limit=2)


def test_like_keeps_a_models_words(prepare, coco, model, store, tmp_path):
    assert prepare(tmp_path / "s", f"coco:{coco}", like=model, limit=1).lexicon.fingerprint == store.lexicon.fingerprint


def test_odd_captions_and_a_photo_without_any(prepare, photos, tmp_path):
    (photos / "a.txt").write_text("A RED Square!\n...\na rosé circle\n")
    (photos / "b.txt").write_text("\n")
    store = prepare(tmp_path / "store", str(photos))
    [record] = store.records("train")
    assert [caption.words for caption in record.captions] == [["a", "red", "square"], ["a", "rosé", "circle"]]
    assert store.skipped == 3


def test_detect_spares_the_detector_and_training_borrows_the_labels(prepare, coco, store, tmp_path):
    spared = prepare(tmp_path / "store", f"coco:{coco}", detect=5)

    def labelled(split):
        return [bool(spared.regions_of(record)["label_scores"].any()) for record in spared.records(split)]

    assert labelled("train") == [True] * 5 + [False] * 19
    assert all(labelled("val") + labelled("test"))
    last = list(spared.records("train"))[-1]
    assert last.proposal_count == 1 + len(last.instances)

    examples = build_examples(spared.records("train"), spared.lexicon, augment=False)
    batches = Batches(examples, spared.regions, Mix(), True, len(spared.lexicon.nouns))
    graphs = GraphBatch(*batches.make(np.arange(len(examples)), np.random.default_rng(0), training=False)[4:])
    assert (graphs.label_scores[graphs.role == NodeRole.OBJECT][:, 0] > 0).all()
