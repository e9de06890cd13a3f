from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from diverse_asg import InputError
from diverse_asg.photo import load_photo
from diverse_asg.vision.scene import fractions_of

ALONE = Image.open(Path(__file__).parents[2] / "examples/coffee.jpg").resize((300, 200))
BANNER = Image.new("RGB", (2000, 240), "white")
BANNER.paste(ALONE, (800, 30))


def test_a_photo_on_a_banner_is_captioned_as_it_is_alone(captioner):
    alone, pasted = (captioner.caption(picture, n=3) for picture in (ALONE, BANNER))
    assert (pasted.width, pasted.height) == BANNER.size
    assert alone.captions
    for own, other in zip(alone.captions, pasted.captions, strict=True):
        assert own.text == other.text
        boxes, moved = ([entry.box for entry in caption.graph.objects] for caption in (own, other))
        assert np.allclose(np.add(boxes, [800, 30, 800, 30]), moved)


def test_a_focus_in_the_margin_is_refused(captioner):
    with pytest.raises(InputError, match=r"outside the photo at \(800, 30, 1100, 230\)"):
        captioner.caption(BANNER, focus=(10, 10, 200, 200))


def test_boxes_of_a_resized_banner_are_fractions_of_its_photo():
    assert np.allclose(fractions_of(load_photo(BANNER), [475, 0, 700, 65], (1000, 120)), [0.5, 0, 1, 0.5])
