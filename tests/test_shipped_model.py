"""Real photos through the real backbones and the shipped weights."""

import io
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from diverse_asg import Captioner
from diverse_asg.decoders.protocol import CaptionRequest, Search
from diverse_asg.metrics.diversity import content_words
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import DANGLING, QUOTATION, singular, tokenize

pytestmark = pytest.mark.real

PHOTOS = {
    "cat": data.chelsea,
    "coffee": data.coffee,
    "astronaut": data.astronaut,
    "motorcycle": lambda: data.stereo_motorcycle()[0],
}


@pytest.fixture(scope="module", params=[None, "fast"])
def shipped(request):
    return Captioner.load(request.param, device="cpu")


@pytest.fixture(scope="module")
def scenes(shipped):
    return {name: shipped.see(Image.fromarray(load())) for name, load in PHOTOS.items()}


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("cat", {"cat", "kitten"}),
        ("coffee", {"coffee", "cup", "espresso"}),
        ("astronaut", {"woman", "person", "astronaut"}),
        ("motorcycle", {"motorcycle", "motorbike", "bike"}),
    ],
)
def test_ten_different_captions_say_what_is_shown(shipped, scenes, name, shown):
    result = shipped.caption(scenes[name])
    captions = [tokenize(caption.text) for caption in result.captions]
    assert len(set(map(tuple, captions))) == 10
    assert shown & set(captions[0])
    assert sum(bool(shown & set(words)) for words in captions) >= 3  # the others are of its parts and surroundings
    assert len(content_words([word for words in captions for word in words])) >= 10
    assert not any({"dog", "horse", "train", "beach", "man", "asian", "<unknown>"} & set(words) for words in captions)
    assert not any(words[-1] in DANGLING for words in captions)
    assert result.diversity.self_cider > 0.6
    assert name == "astronaut" or not any('"' in caption.text for caption in result.captions)  # her patches hold words


def test_a_lone_object_is_not_related_to_itself(shipped, scenes):
    assert all(tokenize(caption.text).count("cat") < 2 for caption in shipped.caption(scenes["cat"]).captions)


def test_a_drawn_graph_decides_the_subject_and_the_detail(shipped, scenes):
    def said(subject, target, attributes):
        boxes = {"cup": [170, 15, 410, 300], "spoon": [320, 65, 425, 330]}
        objects = [{"id": name, "box": box, "attributes": attributes} for name, box in boxes.items()]
        graph = {"objects": objects, "relations": [{"subject": subject, "object": target}]}
        return shipped.caption(scenes["coffee"], graph=graph).captions[0]

    def first_named(caption):
        singular = (word.removesuffix("s") for word in caption.words)
        return next(word for word in singular if word in ("cup", "coffee", "espresso", "spoon"))

    assert first_named(said("cup", "spoon", 0)) != "spoon"
    assert first_named(said("spoon", "cup", 0)) == "spoon"
    plain, detailed = said("cup", "spoon", 0), said("cup", "spoon", 2)
    described = {word.word for word in detailed.alignment if word.role == "attribute"}
    assert len(described - set(plain.words)) >= 2


@pytest.mark.parametrize(
    ("picture", "named"),
    [(data.rocket, {"rocket", "launch", "shuttle"}), (data.coins, {"coin", "coins"}), (data.logo, {"logo", "snake"})],
)
def test_the_default_names_what_coco_has_no_word_for(default, picture, named):
    assert named & set(default.caption(Image.fromarray(picture())).captions[0].words)


def test_the_default_calls_a_chart_a_chart(default):
    figure, drawn = Figure(), io.BytesIO()
    figure.subplots().bar(list("abcd"), [3, 1, 4, 2])
    figure.savefig(drawn, format="png")
    assert {"chart", "graph"} & set(default.caption(Image.open(drawn)).captions[0].words)


@pytest.fixture
def default(shipped):
    if shipped.choice.part != "adapter":
        pytest.skip("the fast model knows few words, and cannot be asked about a picture")
    return shipped


TRUE_OF = {
    "cat": "a cat with green eyes",
    "coffee": "a cup of coffee on a saucer",
    "astronaut": "a smiling woman in an orange suit",
    "motorcycle": "a red motorcycle in a garage",
}


def test_the_judge_believes_each_sentence_of_its_own_picture_only(default, scenes):
    for name, scene in scenes.items():
        chances = dict(zip(TRUE_OF, default.check(scene, list(TRUE_OF.values())), strict=True))
        assert chances.pop(name) > 0.5 > max(chances.values())


def test_the_decoder_says_what_its_own_tower_sees(default, scenes):
    """The names and the boxes stay those of the cat, so only the picture can make the difference."""

    def said(picture):
        scene = replace(scenes["cat"], photo=scenes[picture].photo)
        state = default.decoder.encode_image(scene)
        return set(state.generate([CaptionRequest(None, Search(beam=1))])[0][0].words)

    assert "cat" in said("cat")
    assert {"motorcycle", "motorbike", "bike"} & said("motorcycle")


def test_a_picture_of_a_word_is_quoted_and_is_not_the_thing(default):
    picture = Image.new("RGB", (480, 240), "white")
    ImageDraw.Draw(picture).text((240, 120), "Elephant", "black", ImageFont.load_default(90), "mm")
    scene = default.see(picture)
    texts = [caption.text for caption in default.caption(scene, n=3).captions]
    assert any('"Elephant"' in text for text in texts)
    assert not any("an elephant" in text for text in texts)
    [alt] = default.caption(scene, n=1, alt_text=True).captions
    assert '"Elephant"' in alt.text and alt.text[0].isupper() and alt.text.endswith(".")


def test_a_photo_gets_the_same_captions_alone_and_in_a_folder(shipped, scenes):
    names = ["coffee", "cat"]
    together = shipped.caption_many(Image.fromarray(PHOTOS[name]()) for name in names)
    assert list(together) == [shipped.caption(scenes[name]) for name in names]


def test_the_diversity_knob_turns_the_right_way(shipped, scenes):
    safe, varied = (shipped.caption(scenes["motorcycle"], diversity=level).diversity.self_cider for level in (0, 1))
    assert safe + 0.05 < varied


def test_the_unedited_full_graph_gives_a_caption_of_the_picture(shipped, scenes):
    [caption] = shipped.caption(scenes["coffee"], graph=shipped.graph(scenes["coffee"])).captions
    assert {"cup", "coffee", "espresso"} & set(caption.words)


def test_the_weights_stay_small_enough_for_a_wheel():
    assert sum(path.stat().st_size for path in SHIPPED_MODEL.iterdir()) < 40e6


def test_every_steered_caption_names_its_boxes_and_each_box_has_one_name(default, scenes):
    captions, nouns = default.caption(scenes["coffee"]).captions, {}
    assert {caption.steered for caption in captions} == {True, False}
    for caption in captions:
        said = {word.objects[0]: word.word for word in caption.alignment if word.role == "object"}
        assert not caption.steered or next(iter(said)) == caption.graph.start.id
        assert not caption.steered or set(said) == {entry.id for entry in caption.graph.objects}
        assert all(
            nouns.setdefault(key, singular(noun)) == singular(noun) for key, noun in said.items() if key != "scene"
        )


def test_a_small_drawn_box_is_about_that_box(default, scenes):
    helmet = {"objects": [{"id": "a", "box": [275, 342, 511, 511], "attributes": 1}]}
    assert "helmet" in default.caption(scenes["astronaut"], graph=helmet).captions[0].words
    focused = default.caption(scenes["coffee"], n=3, focus=(320, 65, 425, 330)).captions
    assert {next(word.word for word in one.alignment if word.role == "object") for one in focused} == {"spoon"}


def test_a_paragraph_is_written_from_facts_and_the_first_is_the_same_alone(default, scenes):
    first, *others = default.caption(scenes["motorcycle"], n=3, long=True).captions
    assert len({first.text, *(one.text for one in others)}) == 3
    assert first.text.count(".") > 1 and len(first.words) > 20 and first.confidence > 0.75
    nouns = [word.word.strip(",.") for word in first.alignment if word.role == "object"]
    assert len(set(nouns)) > 3
    assert default.caption(scenes["motorcycle"], n=1, long=True).captions[0].text == first.text


def test_a_black_and_white_photo_is_called_so(default):
    scene = default.see(Image.fromarray(PHOTOS["motorcycle"]()).convert("L"))
    assert "black and white" in default.caption(scene, n=1, alt_text=True).captions[0].text


@pytest.mark.parametrize("title", ["Quarterly revenue 2025", ""])
def test_a_chart_is_told_by_its_title_or_gets_a_note(default, title, tmp_path):
    axes = Figure().subplots()
    axes.bar(["Q1", "Q2", "Q3", "Q4"], [3, 5, 4, 9])
    axes.set_title(title, fontsize=20)
    axes.figure.savefig(tmp_path / "chart.png")
    result = default.caption(tmp_path / "chart.png", n=1, alt_text=True)
    [text] = [caption.text for caption in result.captions]
    assert "bar chart" in text and set(QUOTATION.findall(text)) - {"Q4"} == {title} - {""}
    assert bool(result.notes) == ('"' not in text)
