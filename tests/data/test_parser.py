import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.data.parser import CaptionParser, _read
from diverse_asg.data.records import ParsedObject, ParsedRelation
from diverse_asg.evaluation.parser import tuples_of
from diverse_asg.text import tokenize

pytestmark = pytest.mark.parser


@pytest.fixture(scope="module")
def parser():
    return CaptionParser()


def facts(text):
    """From "dog/brown, dog/catch/ball, tree". The objects that the facts name are facts too."""
    found = {tuple(fact.split("/")) for fact in text.split(", ") if fact}
    return found | {(name,) for fact in found for name in fact[::2]}


PHRASES = {
    "no words": ("", ""),
    "adjective": ("A brown dog catches a frisbee.", "dog/brown, dog/catch/frisbee"),
    "number": ("two dogs", "dogs/2"),
    "compound noun": ("a fire hydrant", "fire hydrant"),
    "joined adjectives": ("a tall and thin man", "man/tall, man/thin"),
    "noun before an adjective": ("a knee high boot", "boot/knee, boot/high"),
    "quantity": ("a large herd of the black cows", "cows/large, cows/herd, cows/black"),
    "place in a preposition": ("A car in front of a house", "car/in front of/house"),
    "place with an article": ("a cow on the side of a road", "cow/on side of/road"),
    "place as an object": ("the front of a bus", "front/of/bus"),
    "colour before a noun": ("a man with orange hair", "man/with/hair, hair/orange"),
    "colour before a participle": ("a tan striped shirt", "shirt/tan, shirt/striped"),
    "colour after a verb": ("the bus is red", "bus/red"),
    "colour as a noun": ("a man in red", "man/in/red"),
    "colour as a noun before and": ("a man in red and a dog", "man/in/red, man/in/dog"),
    "joined colours": ("a bus in red and white paint", "bus/in/paint, paint/red, paint/white"),
    "colours with a comma": ("a black, white and brown dog", "dog/black, dog/white, dog/brown"),
    "colour joined to an adjective": ("a red and shiny car", "car/red, car/shiny"),
    "colour between a verb and and": ("the bus is red and parked", "bus/red, bus/parked"),
    "material": ("a brick wall", "wall/brick"),
    "participle": ("a parked car", "car/parked"),
    "compound participle": ("a snow covered hill", "hill/snow, hill/covered"),
    "someone": ("someone holding a cup", "someone/hold/cup"),
    "possessive pronoun": ("a man and his dog ride a horse", "man/ride/horse, dog/ride/horse"),
    "other": ("a dog near other dogs", "dog/near/dogs"),
}
LINKS = {
    "preposition": ("a man in a red shirt", "man/in/shirt, shirt/red"),
    "possessive": ("a man's hat", "man/have/hat"),
    "a relation leads to the owner": ("a dog on a man's lap", "dog/on/man, man/have/lap"),
    "joined objects": ("a table with a cup and a plate", "table/with/cup, table/with/plate"),
    "objects joined by or": ("a table with a cup or a plate", "table/with/cup, table/with/plate"),
    "two objects of a verb": ("a boy gives a dog a ball", "boy/give/dog, boy/give/ball"),
    "joined subjects share a verb": ("a man and a woman riding a horse", "man/ride/horse, woman/ride/horse"),
    "joined subjects share no preposition": (
        "a man and a woman in hats walking on a street",
        "man/in/hats, man/walk on/street, woman/walk on/street",
    ),
    "and opens a clause": ("a man holds a cup and a woman holds a plate", "man/hold/cup, woman/hold/plate"),
    "so does and after a verb": ("a dog sleeps and a cat on a bed", "dog/sleeps, cat/on/bed"),
    "a semicolon ends a list": ("a man holds a cup; and a dog", "man/hold/cup, dog"),
    "while opens a clause": ("a man sits while a dog runs on the grass", "man/sits, dog/run on/grass"),
    "a full stop opens a clause": ("A dog sleeps. A cat on a bed.", "dog/sleeps, cat/on/bed"),
    "a relation starts after a clause word": ("a man smiles while sitting on a bench", "man/sit on/bench"),
    "a last verb describes the subject": ("a man in a hat smiling", "man/in/hat, man/smiling"),
    "a last adjective does too": ("the dog is small", "dog/small"),
    "have describes nothing": ("a man shows all he has", "man/shows"),
    "of follows the nearest noun": ("a man with a cup of coffee", "man/with/cup, cup/of/coffee"),
    "a finite verb follows the subject": ("a man in a hat rides a horse", "man/in/hat, man/ride/horse"),
    "a participle follows the tree": ("a dog near a man wearing a hat", "dog/near/man, man/wear/hat"),
    "so does a verb's preposition": ("a man riding a horse with a saddle", "man/ride/horse, man/with/saddle"),
    "silent words": ("a man that is holding a cup", "man/hold/cup"),
    "only silent words": ("the dog is a puppy", "dog/be/puppy"),
    "infinitive": ("a dog trying to catch a ball", "dog/try to catch/ball"),
    "a comma in a relation": ("a man sitting, holding a cup", "man/sit hold/cup"),
}
RULES = PHRASES | LINKS

# The tag after a slash replaces spaCy's, so that each rule is tried whichever captions its model misreads.
MISREADINGS = {
    "a noun before an article is a verb": ("the man riding/NN a horse", "man/ride/horse"),
    "a plural after a is a verb": ("a dog runs/NNS", "dog/runs"),
    "unless it is always plural": ("a swim/NN shorts/NNS", "swim shorts"),
    "or the caption opens otherwise": ("two men at a tennis/NN courts/NNS", "men/2, men/at/tennis courts"),
    "or it comes late": ("a man is standing at a tennis/NN courts/NNS", "man/stand at/tennis courts"),
    "a noun after a plural is a verb": ("two dogs play/NN", "dogs/2, dogs/play"),
    "unless that plural modifies": ("the sports/NNS car/NN", "sports car"),
    "a verb after a is a noun": ("a child on a swing/VB", "child/on/swing"),
    "an adjective after an is a noun": ("an adult/JJ with a child", "adult/with/child"),
    "and so is a verb after the": ("a child on the swing/VB", "child/on/swing"),
    "a colour before a colour is an adjective": (
        "a bus in red/NN and orange/NN paint/NN",
        "bus/in/paint, paint/red, paint/orange",
    ),
    "someone is a noun": ("someone/PRP holding a cup", "someone/hold/cup"),
}
PARTS_OF_SPEECH = {"NN": "NOUN", "NNS": "NOUN", "VB": "VERB", "JJ": "ADJ", "PRP": "PRON"}

# Likewise for the tree: each word's head, by position, and the word that is marked as a subject.
TREES = {
    "of ignores it": ("a man with a cup of tea", [1, 1, 1, 4, 2, 1, 5], None, "man/with/cup, cup/of/tea"),
    "a finite verb ignores it": (
        "a man in a hat holds a cup",
        [1, 5, 1, 4, 5, 5, 7, 5],
        "hat",
        "man/in/hat, man/hold/cup",
    ),
    "a participle has its own subject": (
        "a man sees a dog holding a ball",
        [1, 2, 2, 4, 5, 2, 7, 5],
        "dog",
        "man/see/dog, dog/hold/ball",
    ),
    "a subject joins the one before": (
        "a man and a dog hold a rope",
        [1, 5, 1, 4, 5, 5, 7, 5],
        "dog",
        "man/hold/rope, dog/hold/rope",
    ),
}


@pytest.mark.parametrize(("text", "expected"), RULES.values(), ids=RULES)
def test_rules(parser, text, expected):
    assert tuples_of(next(parser.parse([text]))) == facts(expected)


@pytest.mark.parametrize(("text", "expected"), MISREADINGS.values(), ids=MISREADINGS)
def test_wrong_tags_are_mended(parser, text, expected):
    words, _, tags = zip(*(token.partition("/") for token in [*text.split(), "."]), strict=True)
    doc = parser.nlp(parser.spacy.tokens.Doc(parser.nlp.vocab, words=words))
    for token, tag in zip(doc, tags, strict=True):
        if tag:
            token.tag_, token.pos_ = tag, PARTS_OF_SPEECH[tag]
    assert tuples_of(_read(text, doc)) == facts(expected)


@pytest.mark.parametrize(("text", "heads", "subject", "expected"), TREES.values(), ids=TREES)
def test_the_tree_says_where_a_relation_starts(parser, text, heads, subject, expected):
    words = text.split()
    deps = ["nsubj" if word == subject else "dep" for word in words]
    doc = parser.spacy.tokens.Doc(parser.nlp.vocab, words=words, heads=heads, deps=deps)
    for token, tagged in zip(doc, parser.nlp(text), strict=True):
        token.tag_, token.pos_, token.lemma_ = tagged.tag_, tagged.pos_, tagged.lemma_
    assert tuples_of(_read(text, doc)) == facts(expected)


def test_names_are_lemmas_and_positions_skip_punctuation(parser):
    [caption] = parser.parse(["Two big, black dogs sitting on a park bench."])
    assert caption.objects == [
        ParsedObject("dog", plural=True, span=(0, 4), noun=[3], attributes=[0, 1, 2]),
        ParsedObject("park bench", plural=False, span=(6, 9), noun=[7, 8], attributes=[]),
    ]
    assert caption.relations == [ParsedRelation(0, 1, "sit on", [4, 5])]


@given(st.lists(st.sampled_from("a the dog 's red and , . ; of group on top runs is café 2".split()), max_size=12))
def test_any_words_give_a_sound_graph(parser, words):
    [caption] = parser.parse([" ".join(words)])
    assert caption.words == tokenize(" ".join(words))
    assert all(0 <= at < len(caption.words) for entry in caption.objects for at in (*entry.noun, *entry.attributes))
    assert all(a != b and max(a, b) < len(caption.objects) for a, b in caption.links)


def test_evaluate_parser(cli, tmp_path):
    (tmp_path / "f.csv").write_text('caption,scene_graph\na cat on a bed,"( cat , on , bed ) , ( cat , is , old )"\n')
    report = json.loads(cli("evaluate", "parser", tmp_path / "f.csv", "--format", "json").out)
    assert report["tuple_f"] == pytest.approx(100 * 6 / 7)
