import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.decoders.server.answers import ONLY_THINKS, Reply, sentence_of

CAT = "A cat on a mat."


def cleaned(text, is_one_block=True, prompt="", **flags):
    sentence = sentence_of(Reply(text, **flags), is_one_block, prompt)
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
        "<|channel>thought\nA dog? No.\n<channel|>{}<turn|>",
        "<|channel|>analysis<|message|>A dog?<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        "<|begin_of_thought|>A dog?<|end_of_thought|><|begin_of_box|>{}<|end_of_box|>",
        "<seed:think>A dog?</seed:think>{}",
        "<start_of_turn>model\n{}<end_of_turn><pad><pad>",
        "[INST]<b>{}</b><unused49><\uff5cend\u2581of\u2581sentence\uff5c>",
        '{{"caption": "{}"}}',
        'Here it is:\n```json\n{{\n "reason": "A longer text than that one.",\n "Caption": "{}\\ud800"\n}}\n```',
        '[{{"id": 1, "result": {{"kind": "photo", "text": "{}"}}}}]',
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
        "A <3 cat named my_cat_1 & 2 * 3 dogs #cute",
        'A screen shows "<html>" and {"a": 1}.',
        "Ein Hund liegt auf der Straße.",
        "一只猫在垫子上。",
        "Here is a dog on a lawn.",
    ],
)
def test_a_caption_stays_as_it_was_written(text):
    assert cleaned(text) == text


def test_what_the_prompt_asks_for_stays():
    assert cleaned("<sks> on a mat.<eos>", prompt='Call the cat "<sks>".') == "<sks> on a mat."
    assert cleaned('{"subject": "cat"}', prompt="Answer in JSON.") == '{"subject": "cat"}'


def test_further_blocks_belong_only_to_a_longer_form():
    assert cleaned(f"- {CAT}\n- It sleeps.") == CAT
    assert cleaned(f"{CAT}\n\nIt sleeps\nsoundly.", is_one_block=False) == f"{CAT} It sleeps soundly."


def test_a_cut_answer_keeps_its_whole_sentences():
    assert cleaned(f"{CAT} It sleeps by a", is_cut=True) == CAT
    for text in ("A St. Bernard on a", ""):
        assert cleaned(text, is_cut=True) == "was cut off before a sentence was whole"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "is empty"),
        ('Here is a caption:\n"..."', "is empty"),
        ("<pad><pad>", "is empty"),
        ('{"caption": null}', "is empty"),
        ('{"caption": "A cat on a mat. It', "is broken JSON"),
        ("{'caption': 'A cat on a mat.'}", "is broken JSON"),
        ("<think>I see a cat. So", ONLY_THINKS),
        ("<|channel>thought\nI see a cat. So", ONLY_THINKS),
    ],
)
def test_what_is_no_caption_has_a_cause(text, fault):
    assert cleaned(text) == fault


@given(st.text(st.sampled_from("ab .:\"'*_#>`<>[]()\n\r\t\0\x1b\u202e&;27")), st.booleans(), st.booleans())
def test_any_answer_gives_printable_words_or_a_fault(text, is_cut, is_one_block):
    sentence = sentence_of(Reply(text + "&#x202e;&#7;", is_cut), is_one_block)
    assert bool(sentence.words) != bool(sentence.fault)
    assert all(word.isprintable() for word in sentence.words)
