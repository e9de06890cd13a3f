import os
import subprocess
import sys

import pytest

SLOW = {"diverse_asg.training", "diverse_asg.data", "matplotlib", "onnx", "spacy", "torch._dynamo", "transformers"}
SCRIPT = """
import atexit, sys
from diverse_asg.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


@pytest.mark.int8
@pytest.mark.parametrize("folder", ["model", "lm_model"])
def test_captioning_imports_nothing_that_only_training_or_a_first_run_needs(folder, request, photo, tmp_path):
    model, fresh = request.getfixturevalue(folder), os.environ | {"DIVERSE_ASG_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-c", SCRIPT, "caption", "--model", model, "--device=cpu", photo]
    first, later = (
        set(subprocess.run(command, capture_output=True, text=True, check=True, env=fresh).stdout.split())
        for _ in range(2)
    )
    assert "diverse_asg.decoders.lm.decoder" in later
    assert (first & SLOW, later & SLOW) == ({"onnx"}, set())
