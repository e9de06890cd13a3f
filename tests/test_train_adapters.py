import json
import runpy
import sys
from pathlib import Path

import pytest
import tiny

from diverse_asg.decoders.checkpoint import load_part
from diverse_asg.decoders.lm.adapter import Adapter, AdapterConfig, JudgeAdapter, find_base
from diverse_asg.models.language_model import text_config
from diverse_asg.options import SHIPPED_MODEL

SCRIPT = Path(__file__).parents[1] / "scripts" / "train_adapters.py"
CONFIG = AdapterConfig(rank=2, first_layer=0, grid=2)
SENTENCE = {"facts": "Open with: a square ; a circle", "sentence": "a square , a circle"}
JUDGED = {"photo": "photo.png", "looks": [[0, 0, 0.5, 0.5]], "true": {"a square": 0}, "false": {"a red circle": 1}}


@pytest.mark.parametrize(
    ("adapter", "name", "kind"), [("writer", "writer", Adapter), ("judge", "judge-adapter", JudgeAdapter)]
)
def test_the_script_trains_an_adapter_that_loads(adapter, name, kind, language_model, tmp_path, monkeypatch):
    base, work = find_base(language_model), tmp_path / "work"
    tiny.draw(0)[0].save(tmp_path / "photo.png")
    for file, row in (("sentences.jsonl", SENTENCE), ("judged-own.jsonl", JUDGED)):
        (tmp_path / file).write_text("\n".join(json.dumps(row | {"split": split}) for split in [*["train"] * 8, "val"]))
    weights = json.loads((SHIPPED_MODEL / "judge.json").read_text())
    truth = {"weights": {"state": [0.1] * text_config(base)["hidden_size"]}}
    weights["verified"] = {base.revision: weights["lm"] | {"truth": truth}}
    (tmp_path / "judge.json").write_text(json.dumps(weights))

    main = runpy.run_path(str(SCRIPT))["main"]
    main.__globals__.update(LANGUAGE_MODEL=language_model, LABELS=tmp_path, SHIPPED_MODEL=tmp_path, CONFIG=CONFIG)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, adapter, str(tmp_path), str(work)])
    main()

    trained = load_part(work, name, lambda _: kind(CONFIG, text_config(base)))
    assert all(weight.any() for weight in trained.up.values())  # each starts at zero
