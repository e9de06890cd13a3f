"""The reading of graphics, by a verifier whose answers each test gives."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image
from scripted_scene import see, shipped_names

from diverse_asg.models.verifier import BaseVerifier
from diverse_asg.photo import load_photo
from diverse_asg.pipeline.graphics import read_graphic
from diverse_asg.pipeline.regions import Regions
from diverse_asg.vision.boxes import WHOLE
from diverse_asg.vision.close_looks import parts_of


class Reader(BaseVerifier):
    """Answers by a word of the question: first for the whole picture, and then for a strip of it."""

    def __init__(self, size=(400, 300), **answers):
        photo = load_photo(Image.new("RGB", size))
        super().__init__(SimpleNamespace(tokenizer=None, photo=photo, parts=parts_of(photo)), "reader")
        self.answers, self.shown = answers, []

    def _generate(self, question, part, within, min_chance):
        self.shown.append(part)
        return next((own[within != WHOLE] for word, own in self.answers.items() if word in question), "")


def scene_of(kind, *types):
    names = shipped_names()
    feature = names.kind_vectors[names.kinds.index(kind)]
    feature = 0.3 * (feature + sum(names.type_vectors[names.types.index(own)] / len(types) for own in types))
    return replace(see(["table"]), encoder=SimpleNamespace(pool=lambda _, boxes: feature[None].repeat(len(boxes), 0)))


@pytest.mark.parametrize("kind", ["photo", "painting"])
def test_nothing_is_asked_of_a_photo_or_of_art(kind):
    reader = Reader()
    assert read_graphic(scene_of(kind), reader) is None
    assert not reader.shown


@pytest.mark.parametrize("kind", ["bar chart", "line chart", "pie chart", "scatter plot"])
def test_the_type_needs_no_verifier(kind):
    graphic = read_graphic(scene_of("chart", kind), None)
    assert (graphic.kind, graphic.readings) == (kind, {})


def test_an_unsure_type_stays_general():
    assert read_graphic(scene_of("chart", "bar chart", "line chart", "pie chart"), None).kind == "chart"


@pytest.mark.parametrize(
    ("kind", "answers", "readings"),
    [
        ("bar chart", {}, {}),
        ("bar chart", {"title": (' "Sales" 2025.', "sales 2025")}, {"title": ("Sales 2025",)}),
        ("bar chart", {"title": ("Visitors.", ""), "y-axis": ("Visitors.", "Visitors.")}, {"y-axis": ("Visitors",)}),
        ("bar chart", {"x-axis": ("Month.", "Time."), "highest": (" Q4.",)}, {"highest": ("Q4",)}),
        ("bar chart", {"x-axis": ("Month.", "Month."), "highest": ("Month.",)}, {"x-axis": ("Month",)}),
        ("line chart", {"highest": ("May.",)}, {}),
        ("pie chart", {"title": ("Cameras.", "Cameras.")}, {}),
        ("pie chart", {"title": ("Camera sales.", "Camera sales.")}, {"title": ("Camera sales",)}),
    ],
)
def test_a_reading_must_suit_the_type_and_stand_in_its_place(kind, answers, readings):
    assert read_graphic(scene_of("chart", kind), Reader(**answers)).readings == readings


@pytest.mark.parametrize(("top", "title"), [("Web server.", {}), ("Our stack.", {"title": ("Our stack",)})])
def test_the_first_box_of_a_diagram_is_not_its_title(top, title):
    reader = Reader(title=(top, top), labels=(" Web server, Cache, Cache, 7.",))
    assert read_graphic(scene_of("diagram"), reader).readings == title | {"labels": ("Web server", "Cache")}


def test_a_long_screenshot_is_read_from_its_top_part():
    reader = Reader((400, 1600), heading=("Settings.", "Settings."), largest=("Settings.",))
    assert read_graphic(scene_of("screenshot"), reader).readings == {"heading": ("Settings",)}
    assert reader.text == "Settings"
    assert set(reader.shown) == {reader.picture.parts[0]}


def test_a_panorama_is_read_and_looked_at_in_parts():
    reader = Reader((1500, 500))
    assert reader.text is None
    assert reader.shown == [WHOLE, *reader.picture.parts]
    assert Regions(replace(see(["mountain"]), photo=reader.picture.photo)).looks() == reader.picture.parts != []
