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
def test_captioning_imports_nothing_that_only_training_or_a_first_run_needs(caption, model, photo):
    assert caption(photo).status == 0
    command = [sys.executable, "-c", SCRIPT, "caption", "--model", model, "--device=cpu", photo]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "diverse_asg.decoders.lm.decoder" in modules
    assert not modules & SLOW
