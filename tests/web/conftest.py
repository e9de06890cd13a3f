import re
import subprocess
import sys

import pytest


@pytest.fixture(scope="package")
def address(model):
    command = [sys.executable, "-m", "diverse_asg", "serve", "--port=0", "--device=cpu", "--model", model]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            server.terminate()
