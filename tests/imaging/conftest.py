import io

import numpy as np
import pytest
from PIL import Image

from diverse_asg.photo import load_photo


@pytest.fixture(scope="session")
def picture():
    """Smooth, with detail everywhere, and different under every turn."""
    random = np.random.default_rng(0)
    return Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((96, 64), Image.Resampling.BICUBIC)


@pytest.fixture(scope="session")
def encode():
    def run(image, kind, **options):
        file = io.BytesIO()
        image.save(file, kind, **options)
        return file.getvalue()

    return run


@pytest.fixture(scope="session")
def pixels():
    return lambda content: np.asarray(load_photo(io.BytesIO(content)).image, int)
