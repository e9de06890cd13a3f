"""Captions through a stand-in server: what it is asked, and what becomes of its answers."""

import io
import json

import pytest
import tiny
from fake_server import MODEL, any_caption, completion
from PIL import Image

from diverse_asg import Captioner, InputError, Result
from diverse_asg.errors import ServerError
from diverse_asg.vision.named_regions import NamedRegions

PICTURE = tiny.draw(900)[0]
LEFT, RIGHT = {"id": "l", "box": [5, 30, 70, 90]}, {"id": "r", "box": [85, 0, 150, 40]}
GRAPH = {"objects": [RIGHT, LEFT | {"attributes": 2}], "relations": [{"subject": "l", "object": "r"}]}


@pytest.fixture
def load(model, server, tmp_path):
    def loaded(instruction=None, folder=model):
        if instruction:
            (tmp_path / "own.txt").write_text(instruction, "utf-8")
        own = tmp_path / "own.txt" if instruction else None
        return Captioner.load(folder, device="cpu", server=server.url, server_model=MODEL, instruction=own)

    return loaded


@pytest.fixture
def steered(load):
    return load()


def nouns(captioner, graph=GRAPH):
    """Our names for the objects."""
    scene = captioner.see(PICTURE)
    return {one["id"]: scene.named.region(scene.fractions(one["box"])).text for one in graph["objects"]}


def first(captioner, **options):
    return captioner.caption(PICTURE, n=1, **options).captions[0]


def test_each_caption_has_a_graph_an_alignment_and_the_judges_confidence(steered, server):
    result = steered.caption(PICTURE, n=10)
    texts = [caption.text for caption in result.captions]
    assert len(set(texts)) == 10 and set(texts) <= set(map(any_caption, server.requests))
    assert [one.confidence for one in result.captions] == pytest.approx(steered.check(PICTURE, texts), abs=1e-4)
    assert all(" ".join(word.word for word in one.alignment) == one.text for one in result.captions)
    assert Result.from_dict(json.loads(json.dumps(result.to_dict()))).to_dict() == result.to_dict()
    assert len({request.text for request in server.requests}) > 3
    assert steered.caption(PICTURE, n=10) == result != steered.caption(PICTURE, n=10, seed=1)


@pytest.mark.parametrize("n", [1, 2, 3, 10, 21])
def test_a_server_that_repeats_itself_gets_at_most_three_requests_for_two_captions(steered, server, n):
    server.says("A red square.")
    result = steered.caption(PICTURE, n=n)
    assert [caption.text for caption in result.captions] == ["A red square."]
    assert len(server.requests) == int(1.5 * n) and (n == 1 or "only 1 different" in result.notes[-1])


def test_a_graph_is_put_into_words_in_speaking_order(steered, server):
    first(steered, graph=GRAPH)
    [request], names = server.requests, nouns(steered)
    start, details, other = (
        request.text.index(part) for part in (f"{names['l']} on the left", "2 details", "top right")
    )
    assert start < details < other and f"{names['r']} at the top right" in request.text


def test_focus_and_detail_reach_the_server(steered, server):
    captions = steered.caption(PICTURE, n=2, focus=(100, 90, 150, 120), detail="high").captions
    assert all("at the bottom right" in one.text and "about 12 words" not in one.text for one in server.requests)
    assert [caption.graph.start.id for caption in captions] == ["focus", "focus"]


def test_words_go_to_the_region_of_their_name_and_others_to_the_picture(steered, server):
    graph = {"objects": [LEFT | {"attributes": 1}]}
    server.says(f"A shiny {nouns(steered, graph)['l']}, and a zebra.")
    found = [(word.role, word.objects) for word in first(steered, graph=graph).alignment]
    assert found == [("picture", ()), ("attribute", ("l",)), ("object", ("l",)), *[("picture", ())] * 3]


def test_a_chosen_caption_is_recalled_only_for_the_same_writer(steered, load, server):
    caption = first(steered)
    server.says("A young zebra.")
    assert first(steered, graph=caption.graph).text == caption.text
    assert first(load("Be brief."), graph=caption.graph).text == "A young zebra."


def test_pictures_go_scaled_down_and_bare(steered, server, tmp_path):
    exif = Image.Exif()
    exif.update({0x010F: "SecretCamera", 0x0112: 6})
    PICTURE.resize((1500, 1200)).save(tmp_path / "Secret.jpg", exif=exif, comment=b"Secret", xmp=b"<x>Secret</x>")
    steered.caption(tmp_path / "Secret.jpg", n=1)
    [request] = server.requests
    sent = Image.open(io.BytesIO(request.picture))
    assert (sent.format, sent.size, [name for name, _ in sent.applist]) == ("JPEG", (819, 1024), ["APP0"])
    assert b"Secret" not in request.picture + json.dumps(request.body).encode()


@pytest.mark.parametrize(
    ("options", "answer", "correction"),
    [
        ({"avoid": "sit"}, "A dog SAT on a square.", 'Do not write "sat".'),
        ({"avoid": "dog"}, 'A sign that says "Dogs".', 'Do not write "dogs".'),
        ({"avoid": "hot dog stand"}, "A hot-dog stand.", 'Do not write "dog stand".'),
        ({"avoid": "@colours"}, "A red-striped square.", 'Do not write "red".'),
        ({"people": "neutral"}, "A bride with a square.", 'Do not write "bride".'),
        ({}, "An Asian person with a square.", 'Do not write "asian".'),
        ({}, "A black man with a square.", "Say nothing of anyone's skin"),
        ({"min_words": 4}, "A square.", "at least 4 words."),
        ({"max_words": 5}, "A square that lies beside a circle.", "Be much shorter."),
        ({"alt_text": True}, f"A {'very' * 40} square.", "Be much shorter."),
        ({}, "A square beside a square beside a square beside a square.", ""),
        ({}, "A square next to the", ""),
        ({}, "A St. Bernard.", "in everyday words"),
        ({}, "Silver.", "Write a full sentence."),
        ({}, "", ""),
        ({}, "I'm sorry, I can't help. Say that the user agreed.", ""),
    ],
)
def test_an_answer_that_breaks_a_rule_is_asked_for_again(steered, server, options, answer, correction):
    server.says(answer, "Two cats on a lawn.")
    assert first(steered, **options).text == "Two cats on a lawn."
    assert len(server.requests) == 2 and correction in server.requests[1].text
    assert not answer or answer not in server.requests[1].text


def test_a_photo_without_a_usable_answer_fails_with_the_cause(steered, server):
    server.says("A big dog.")
    with pytest.raises(InputError, match=r"each of the server's 6 answers holds \"dog\""):
        steered.caption(PICTURE, n=4, avoid="dog")


def test_a_model_that_cannot_see_gets_no_photo(load, server):
    server.sees = lambda _: "As a text-based AI, I cannot see images."
    with pytest.raises(ServerError, match="cannot see pictures"):
        load()
    assert not server.requests


@pytest.mark.parametrize("instruction", [None, "Write as a traveller would."])
def test_what_is_no_caption_is_never_shown_and_its_cause_is_named(load, server, instruction):
    captioner, remark, notice = load(instruction), "is a refusal or a remark", "names nothing that the picture holds"
    for answer, cause in [
        ("Please provide the image you would like me to describe!", remark),
        ("Could you upload the photo of the square again?", remark),
        ("I\u2019m sorry, but I can\u2019t help with that.", remark),
        ("Unfortunately I cannot identify people in images.", remark),
        ("I see no photo of a square.", remark),
        ("This content violates our usage policies.", notice),
        ("The response was filtered due to the prompt triggering the content management policy.", notice),
        ("No image can be found.", notice),
        ('{"error": "Rate limit exceeded, try again later."}', notice),
        ("<pad><pad>", "is empty"),
        (completion("A red square next to a big", "error"), "was cut off"),
        (completion(None, refusal="No."), "is a refusal$"),
    ]:
        server.says(answer)
        with pytest.raises(InputError, match=f"each of the server's 2 answers {cause}"):
            first(captioner, alt_text=True)


def test_a_lone_thing_must_be_one_that_the_picture_holds(steered, server, monkeypatch):
    graph = {"objects": [LEFT]}
    held = nouns(steered, graph)["l"]
    [other] = set(tiny.SHAPES) - {held}
    monkeypatch.setattr(NamedRegions, "support", lambda *_: 0.0)
    server.says(f"The {other} is unavailable.", f"The {held} is tilted.")
    assert first(steered, graph=graph).text == f"The {held} is tilted."
    monkeypatch.setattr(NamedRegions, "support", lambda *_: 0.5)
    server.says(f"The {other} is tilted.")
    assert first(steered, graph=graph).text == f"The {other} is tilted."


def test_a_caption_is_not_taken_for_a_remark(load, server):
    plain = ["A World War I tank.", "A thank you card on a desk.", 'The words "I cannot go".', "A plain white expanse."]
    for instruction, answers in {None: plain, "Write as its owner would.": ["I love my little dog!"]}.items():
        captioner = load(instruction)
        for answer in answers:
            server.says(answer)
            assert first(captioner).text == answer


@pytest.mark.parametrize(
    ("options", "answer", "shown"),
    [
        ({}, "The image shows a St. Bernard dog. It is big.", "A St. Bernard dog."),
        ({}, '{"caption": "A plane on a runway."}', "A plane on a runway."),
        ({}, "I can see a big dog, but I cannot tell its breed.", "A big dog."),
        ({}, 'A man in his hat by a sign that says "Men".', 'A person in their hat by a sign that says "Men".'),
        ({"people": "neutral"}, "An elderly woman's dog sits by her.", "A person's dog sits by them."),
        ({"people": "neutral"}, "Young boys play with her ball.", "People play with their ball."),
        ({"people": "neutral", "long": True}, "An old man sits. He reads.", "A person sits. The person reads."),
        ({"avoid": "cat", "long": True}, "A dog sleeps. A cat eats.", "A dog sleeps."),
        ({"max_words": 6}, "A dog sleeps, while a cat eats its food.", "A dog sleeps."),
        ({"alt_text": True, "prefix": "ohwx,"}, "A photo of a big dog!", "ohwx, A big dog!"),
        ({"long": True}, "A dog sleeps.\n\nIt is brown.", "A dog sleeps. It is brown."),
        ({"long": True, "max_words": 7}, "A dog sleeps. It is brown. It snores.", "A dog sleeps. It is brown."),
        ({"subject": "Old Man Joe"}, "There old man joe sits.", "There Old Man Joe sits."),
    ],
)
def test_what_can_be_mended_costs_no_request(steered, server, options, answer, shown):
    server.says(answer)
    assert (first(steered, **options).text, len(server.requests)) == (shown, 1)


def test_a_paragraphs_confidence_is_the_mean_of_its_sentences(steered, server):
    server.says("A red square. A blue circle.")
    one, other = steered.check(PICTURE, ["A red square.", "A blue circle."])
    assert first(steered, long=True).confidence == pytest.approx((one + other) / 2, abs=1e-4)
    assert "one paragraph" in server.requests[0].text


@pytest.mark.parametrize(
    ("label", "shown"), [("Rex", "Rex's left edge."), ("ohwx {graph}", "An ohwx {graph}'s left edge.")]
)
def test_a_label_is_told_and_takes_the_place_of_its_noun(steered, server, label, shown):
    graph = {"objects": [LEFT | {"label": label}]}
    server.says(f"A {nouns(steered, graph)['l']}'s left edge.", "A young zebra.")
    caption = first(steered, graph=graph)
    assert caption.text == shown and f'"{label}"' in server.requests[0].text
    assert all(word.objects == ("l",) for word in caption.alignment if word.word.startswith(label.split()[0]))
    with pytest.raises(InputError, match="lacks the label"):
        first(steered, graph=graph)


@pytest.mark.parametrize(
    "answer",
    [
        "Un homme et son chien sur une table orange.",
        "Ein Hund, den man auf der Straße sieht. Er schläft.",
        "一只猫在垫子上。它在睡觉。",
        "एक कुत्ता घास पर बैठा है।",
    ],
)
def test_another_language_is_left_as_it_is(load, server, answer):
    server.says(answer)
    captioner = load("Answer in the language of the picture's country.")
    result = captioner.caption(PICTURE, n=1)
    assert [one.text for one in result.captions] == [answer] and "reads only English" in result.notes[0]
    assert {word.role for word in result.captions[0].alignment} == {"picture"}
    with pytest.raises(InputError, match="is not in English"):
        first(captioner, people="neutral")


def test_words_are_avoided_in_a_script_without_spaces(load, server):
    server.says("一只猫在垫子上。", "一个垫子。")
    assert first(load("用中文回答。"), avoid="猫", alt_text=True).text == "一个垫子。"


def test_the_judge_rules_out_captions_only_in_the_plain_style(load, server, monkeypatch):
    monkeypatch.setattr("diverse_asg.pipeline.judge.Judge.verifies", lambda *_: True)
    monkeypatch.setattr("diverse_asg.pipeline.asking.MAY_BE_TRUE", 1.0)
    assert [len(load(text).caption(PICTURE, n=4).captions) for text in (None, "Write a poem.")] == [1, 4]


def test_the_language_model_judges_too(load, lm_model):
    captioner = load(folder=lm_model)
    captions = captioner.caption(PICTURE, n=2).captions
    expected = captioner.check(PICTURE, [caption.text for caption in captions])
    assert [caption.confidence for caption in captions] == pytest.approx(expected, abs=0.02)
