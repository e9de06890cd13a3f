import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.decoders.server.answers import BLIND, sentence_of
from diverse_asg.decoders.server.client import Reply

CAT = "A cat on a mat."


def cleaned(text, is_one_block=True, **flags):
    sentence = sentence_of(Reply(text, **flags), is_one_block)
    return " ".join(sentence.words) or sentence.fault


@pytest.mark.parametrize("is_one_block", [True, False])
@pytest.mark.parametrize(
    "form",
    [
        " {}\r\n",
        "Here is a caption: {}",
        "Sure! Here's a short caption for the picture:\n\n> {}",
        "Certainly! Here is a caption for your photo. {}",
        "Hier ist eine Bildunterschrift:\n{}",
        'Caption: "{}"',
        "**Caption:** *{}*",
        "\u201c{}\u201d",
        "'{}'",
        "# Caption\n\n{}",
        "**A quiet day**\n\n{}",
        "**{}**",
        "```text\n{}\n```",
        "1. {}",
        "{}\n\nLet me know if you would like another!",
        '"{}" I hope this helps.',
        "<think>\nThe user wants: a dog?\n</think>\n\n{}",
        "So I should say what I see.</think>{}",
        "[THINK]Hm.[/THINK]<answer>{}</answer><|im_end|>",
        "\x1b[31m{}\x07\u202e",
    ],
)
def test_only_the_caption_is_kept(form, is_one_block):
    assert cleaned(form.format(CAT), is_one_block) == CAT


@pytest.mark.parametrize(
    "text",
    [
        '"Stop" is on a sign that says "Main Street"',
        "A clock shows 10:30 above a sign: Open.",
        'A note that says "I cannot go".',
        "A caption under a photo says: hello.",
        "<b>A cat</b> named my_cat_1 & 2 * 3 dogs #cute",
        "Ein Hund liegt auf der Straße.",
        "一只猫在垫子上。",
        "Here is a dog on a lawn.",
    ],
)
def test_a_caption_stays_as_it_was_written(text):
    assert cleaned(text) == text


def test_further_blocks_belong_only_to_a_longer_form():
    assert cleaned(f"- {CAT}\n- It sleeps.") == CAT
    assert cleaned(f"{CAT}\n\nIt sleeps\nsoundly.", is_one_block=False) == f"{CAT} It sleeps soundly."


def test_a_cut_answer_keeps_its_whole_sentences():
    assert cleaned(f"{CAT} It sleeps by a", is_cut=True) == CAT
    for text in ("A St. Bernard on a", "<think>I see a cat. So", ""):
        assert cleaned(text, is_cut=True) == "was cut off before a sentence was whole"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "is empty"),
        ('Here is a caption:\n"..."', "is empty"),
        ("I\u2019m sorry, but I can\u2019t help with that.", "is a refusal"),
        ("I cannot identify people in images.", "is a refusal"),
        ("I'm a text-based model, so I can't see images.", BLIND),
    ],
)
def test_what_is_no_caption_has_a_cause(text, fault):
    assert cleaned(text) == fault


@given(st.text(st.sampled_from("ab .:\"'*_#>`<>[]()\n\r\t\0\x1b\u202e&;27")), st.booleans(), st.booleans())
def test_any_answer_gives_printable_words_or_a_fault(text, is_cut, is_one_block):
    sentence = sentence_of(Reply(text + "&#x202e;&#7;", is_cut), is_one_block)
    assert bool(sentence.words) != bool(sentence.fault)
    assert all(word.isprintable() for word in sentence.words)
