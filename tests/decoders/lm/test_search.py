"""The search, on a model that says what each test scripts."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from diverse_asg.decoders.lm.search import Dictionary, RequiredPhrase, SearchStart, TokenSearch
from diverse_asg.decoders.protocol import Limits, Search


class ScriptedTree:
    """`script` gives the chances of whole captions, whose tokens are cut at spaces and bars: "a her|on"."""

    def __init__(self, script):
        self.script = {(*f" {text}".replace(" ", "| ").split("|")[1:], ""): chance for text, chance in script.items()}
        self.texts = sorted({token for caption in self.script for token in caption})
        self.indices, self.paths = {}, [()]

    def add(self, parent, tokens):
        if (key := (parent, tokens[0])) not in self.indices:
            self.indices[key] = len(self.paths)
            self.paths.append((*self.paths[parent], self.texts[tokens[0]]))
        return [self.indices[key]]

    def run(self, adapter):
        pass

    def next_tokens(self, places):
        def mass(start):
            return sum(chance for caption, chance in self.script.items() if caption[: len(start)] == start)

        masses = torch.tensor([[mass((*self.paths[at], text)) + 1e-9 for text in self.texts] for at in places])
        return (masses / masses.sum(1, keepdim=True)).log()


def prompter_of(tree):
    return SimpleNamespace(texts=tree.texts, caption_vocab=range(len(tree.texts)), caption_ids={}, spell=lambda _: [])


def said(script, search, banned="", known="", required=""):
    tree = ScriptedTree(script)
    prompter = prompter_of(tree)
    phrases = [RequiredPhrase((tree.texts.index(f" {noun}"),), frozenset(), 1, 0) for noun in required.split()]
    start = SearchStart(0, search, Limits(frozenset(banned.split())), phrases)
    [drafts] = TokenSearch(tree, prompter, Dictionary(known.split())).write([start], 0)
    return [" ".join(draft.words) for draft in drafts]


SEARCHES = [Search(1), Search(3), Search(1, top_p=0.5)]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("spelt", "banned"),
    [
        ("her|on", "her"),
        ("man|ate|e", "man"),
        ("lady|bug", "lady"),
        ("she|ars", "she"),
        ("star|fish", "star stars"),
        ("lode|star", "star"),
        ("hu|man", "man"),
    ],
)
def test_a_word_that_begins_or_ends_with_a_banned_one_is_said(search, spelt, banned):
    script = {f"a {spelt} in water": 0.9, "a thing in water": 0.1}
    assert said(script, search, banned) == [f"a {spelt.replace('|', '')} in water"]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("meant", ["star", "star|s", "st|ar", "star|-|like"])
@pytest.mark.parametrize("rest", ["", " in water"])
def test_a_banned_word_is_neither_said_nor_dodged_by_lengthening_it(search, meant, rest):
    script = {f"a {meant}{rest}": 0.9, f"a {meant}|zz{rest}": 0.06, f"a light{rest}": 0.04}
    assert said(script, search, "star stars") == [f"a light{rest}"]


def test_a_word_that_begins_with_the_one_before_is_no_loop():
    assert said({"a snow snow|board": 0.9, "a snow shoe": 0.1}, Search(1)) == ["a snow snowboard"]


@pytest.mark.parametrize(("most", "wanted"), [(7, "a man riding a large brown horse"), (6, "a man riding")])
@pytest.mark.parametrize("insist", [False, True])
def test_a_limit_on_words_never_cuts_a_phrase(most, wanted, insist):
    script = {"a man riding a large brown horse": 0.85, "a man riding": 0.15}
    assert said(script, Search(1, max_words=most, insist=insist)) == [wanted]


@pytest.mark.parametrize("search", [Search(1), Search(3)])
def test_words_are_not_glued_to_get_round_a_ban(search):
    script = {"a teddy bear": 0.85, "a teddy|bear": 0.1, "a teddy toy": 0.05}
    assert said(script, search, "bear") == ["a teddy toy"]


@pytest.mark.parametrize("search", [Search(1), Search(3)])
def test_words_are_not_glued_to_get_round_a_limit(search):
    script = {"a man standing in front of a chair": 0.8, "a man standing in|-|front": 0.1, "a man standing": 0.1}
    assert said(script, replace(search, max_words=4, insist=True)) == ["a man standing"]


def test_an_unsure_spelling_is_sampled_only_if_it_is_a_known_word():
    script, search = {"a sid|ewalk": 0.6, "a sid|walk": 0.2, "a sid|ing": 0.2}, Search(40, top_p=1)
    assert set(said(script, search)) == {"a sidewalk"}
    assert set(said(script, search, known="siding")) == {"a sidewalk", "a siding"}


@pytest.mark.parametrize("search", SEARCHES)
def test_required_nouns_come_in_their_order_however_unlikely(search):
    script = {"a cup": 0.6, "a table with a cup": 0.3, "a cup on a table": 0.1}
    assert said(script, search, required="cup table")[:1] == ["a cup on a table"]


@pytest.mark.parametrize(("short", "may_give_up", "is_said"), [(9, True, False), (9, False, True), (2, True, True)])
def test_a_search_gives_up_only_far_behind_nearly_all_others(short, may_give_up, is_said):
    tree = ScriptedTree({"a cup": 0.6, "a big old wooden table by some window": 0.4})
    search = Search(1, may_give_up=may_give_up)
    starts = [SearchStart(0, search, Limits())] * short + [SearchStart(0, search, Limits(frozenset({"cup"})))]
    *others, last = TokenSearch(tree, prompter_of(tree), Dictionary(())).write(starts, 0)
    assert [[one.words for one in own] for own in others] == [[("a", "cup")]] * short
    assert [len(one.words) for one in last] == [8] * is_said
