import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny

from diverse_asg import Captioner
from diverse_asg.options import Options

SCRIPTS = Path(__file__).parents[1] / "scripts"


def own_labels(captioner, photo):
    """Its candidates are true unless they hold "near"."""
    texts = [one.text for one in captioner.candidates(captioner.see(photo), Options())[0]]
    return {"true": [text for text in texts if "near" not in text], "false": [text for text in texts if "near" in text]}


def test_the_script_fits_a_judge_that_a_folder_then_uses(lm_model, lm_captioner, model, tmp_path, monkeypatch):
    tiny.write_coco(tmp_path / "coco", (("train", 3), ("val", 1)))
    (tmp_path / "truth.jsonl").write_text("")
    true, false = ["a square", "a circle"], ["a small green square near a large blue square beside a circle"]
    labels, names = {"true": true, "false": false}, {"true": ["square"], "false": ["circle"]}
    rows = [{"photo": f"coco/images/{at}.png", "split": "val" if at == 4 else "train", **labels} for at in (1, 2, 3, 4)]
    (tmp_path / "guessed.jsonl").write_text(json.dumps(rows[0]))
    (tmp_path / "judged.jsonl").write_text("\n".join(map(json.dumps, rows[1:])))
    (tmp_path / "judged-regions.jsonl").write_text("\n".join(json.dumps(row | names) for row in rows))
    (tmp_path / "judged-own.jsonl").write_text(
        "\n".join(json.dumps(row | own_labels(lm_captioner, tmp_path / row["photo"])) for row in rows)
    )
    own = shutil.copytree(lm_model, tmp_path / "model")
    arguments = [tmp_path, tmp_path / "work", "--model", own, "--fast-model", model, "--labels", tmp_path]
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "argv", ["fit_judge.py", *map(str, arguments)])
    runpy.run_path(str(SCRIPTS / "fit_judge.py"), run_name="__main__")

    captioner = Captioner.load(own, device="cpu")
    scene = captioner.see(tiny.draw(900)[0])
    assert captioner.judge.verifies(captioner.encode_image(scene))
    *believed, doubted = captioner.check(scene, [*true, *false])
    assert min(believed) > 0.5 > doubted
    fit, (candidates, pool) = (
        captioner.judge.fit_for(captioner.encode_image(scene)),
        captioner.candidates(scene, Options()),
    )
    log_odds = fit.own_truth(pool.evidence).clip(-20, 20)
    assert [one.confidence for one in candidates] == pytest.approx(1 / (1 + np.exp(-log_odds)))
    assert fit.own_truth.weights["relation_likelihood"] and "answer" in fit.naming.weights
    # A photo is checked without the backbones, and gets the same confidences.
    monkeypatch.setattr(captioner, "see", None)
    assert captioner.check(tiny.draw(900)[0], [*true, *false]) == pytest.approx([*believed, doubted])
