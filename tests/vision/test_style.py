import shutil

import numpy as np
import pytest
import scripted_scene
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from skimage import data

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.models.vision import Vision
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.photo import load_photo
from diverse_asg.vision.boxes import as_boxes
from diverse_asg.vision.colours import clear_colour
from diverse_asg.vision.style import (
    LIST,
    PixelStatistics,
    StyleClassifier,
    load_classifier,
    pixel_statistics,
    style_of,
)


def predict(facts, is_graphic=False, has_colour=False, border=None):
    """Each of `facts` is a kind, a text and its confidence. The threshold is 0.8."""
    weights = np.array([[0, 0, np.log(chance / (1 - chance))] for *_, chance in facts]).reshape(-1, 3)
    classifier = StyleClassifier("", [(kind, text, 0.8) for kind, text, _ in facts], weights)
    return classifier.predict(np.ones(1), PixelStatistics(np.ones(1), has_colour, border), is_graphic)


def disc(ground, colour="orange", radius=90):
    image = Image.new("RGB", (400, 300), ground)
    ImageDraw.Draw(image).circle((200, 150), radius, colour)
    return image


def test_of_each_kind_the_first_fact_that_passes_is_stated():
    assert predict([]) == []
    framings = [("framing", "portrait", 0.7), ("framing", "close-up", 0.85), ("framing", "high-angle view", 0.99)]
    assert predict([*framings, ("light", "indoors", 0.9)]) == [
        ("framing", "close-up", pytest.approx(0.85)),
        ("light", "indoors", pytest.approx(0.9)),
    ]


@pytest.mark.parametrize(
    ("seen", "texts"),
    [
        ({}, ["photo", "black and white", "indoors", "a plain background"]),
        ({"is_graphic": True}, ["black and white", "a plain background"]),
        ({"has_colour": True, "border": "blue"}, ["photo", "indoors", "a plain blue background"]),
    ],
)
def test_the_pixels_and_the_kind_of_picture_limit_the_facts(seen, texts):
    facts = {"medium": "photo", "colour": "black and white", "light": "indoors", "background": "a plain background"}
    assert [fact.text for fact in predict([(*fact, 0.9) for fact in facts.items()], **seen)] == texts


@pytest.mark.parametrize(
    ("ground", "name"),
    [
        *((name, name) for name in ("white", "black", "gray", "red", "yellow", "blue")),
        ("crimson", "red"),
        ("forestgreen", None),  # too dark to be sure of
        ("limegreen", "green"),
        *((name, None) for name in ("pink", "olive", "teal", "lightgray", "saddlebrown", "beige")),
    ],
)
def test_the_border_gets_a_colour_only_if_it_clearly_has_it(ground, name):
    assert pixel_statistics(disc(ground)).border_colour == name == clear_colour(*disc(ground).getpixel((0, 0)))


def test_a_small_spot_of_colour_counts_and_a_faint_tint_does_not():
    assert pixel_statistics(disc("gray", "red", radius=12)).has_colour
    assert not pixel_statistics(disc((130, 125, 118), "black")).has_colour


@pytest.mark.parametrize("size", [(1, 1), (1200, 2), (3, 900)])
def test_any_shape_has_the_statistics_that_the_shipped_weights_expect(size):
    values, classifier = pixel_statistics(disc("white").resize(size)).values, load_classifier(SHIPPED_MODEL)
    assert np.isfinite(values).all()
    assert classifier.weights.shape == (len(classifier.facts), 768 + len(values) + 1)
    assert classifier.encoder == Lexicon.load(SHIPPED_MODEL).encoder.revision


def test_another_encoder_gets_no_facts():
    assert style_of(scripted_scene.see(["dog"])) == []


def test_missing_weights_are_named(tmp_path):
    shutil.copy(SHIPPED_MODEL / LIST, tmp_path)
    with pytest.raises(InputError, match="style classifier is damaged"):
        load_classifier(tmp_path)


@pytest.fixture(scope="module")
def facts_of(cpu):
    vision = Vision(Lexicon.load(SHIPPED_MODEL), cpu, detector=object())  # `see_boxes` never calls it
    return lambda image: {kind: text for kind, text, _ in style_of(vision.see_boxes(load_photo(image), as_boxes([])))}


@pytest.mark.real
def test_real_photos(facts_of):
    astronaut = facts_of(Image.fromarray(data.astronaut()))
    assert (astronaut["medium"], astronaut["framing"]) == ("photo", "portrait") and "colour" not in astronaut
    camera = facts_of(Image.fromarray(data.camera()))
    assert (camera["colour"], camera["light"]) == ("black and white", "in daylight")


@pytest.mark.real
def test_drawn_pictures(facts_of, tmp_path):
    assert facts_of(Image.new("RGB", (300, 200), "white")) == {}
    figure = Figure()
    figure.subplots().bar(["a", "b", "c"], [1, 3, 2])
    figure.savefig(tmp_path / "chart.png")
    assert facts_of(tmp_path / "chart.png").keys() <= {"background"}
    assert facts_of(disc("white"))["background"] == "a plain white background"
