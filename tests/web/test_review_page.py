"""A review, in real browsers."""

import json

import pytest
from fake_web import entries, texts
from playwright.sync_api import expect

CUP, SPOON, BIG = "a cup", "a spoon beside a cup", "a big cup beside a spoon"


@pytest.fixture
def page(fake_review, tab):
    tab.goto(fake_review.address)
    shows(tab, 2)
    return tab


def shows(page, number):
    expect(page.locator("#photo-name")).to_have_text(f"photos/{number}.png")
    expect(page.locator("#kept [aria-current]")).to_be_focused()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def settled(page):
    expect(page.locator("#status.waiting")).to_have_count(0)


def test_a_review_by_keyboard_alone_needs_no_model(page, results, fake_review):
    expect(page.locator("#photos li")).to_have_text(["2.png20%", "3.png50%", "1.png90%"])
    press(page, "Delete", "Alt+ArrowDown", "Enter", *" <b>k", "Enter", "a", *"ok", "Enter", "f", "k")
    shows(page, 3)
    press(page, "Enter", *"xx", "Escape", "ArrowDown", "o", "ArrowRight")
    shows(page, 1)
    settled(page)
    assert texts(results) == [[CUP, SPOON, BIG], ["ok", BIG, f"{SPOON} <b>k"], [SPOON]]
    assert [caption.get("edited") for caption in entries(results)[1]["captions"]] == [True, None, True]
    press(page, "Control+z")
    shows(page, 3)
    assert texts(results)[2] == [CUP, SPOON, BIG]
    page.goto("about:blank")
    page.goto(fake_review.address)
    shows(page, 3)  # the first that is left to do
    press(page, "ArrowLeft")
    expect(page.locator("#kept p")).to_have_text(["ok", BIG, f"{SPOON} <b>k"])
    assert fake_review.loads == 0


def test_typed_words_are_kept_on_a_click_elsewhere_and_the_click_counts(page, results):
    page.get_by_label("Edit caption 1").click()
    page.keyboard.type(" of tea")
    page.get_by_label("Drop caption 3").click()
    page.get_by_label("A new caption").fill("left in the field")
    page.click("#approve")
    shows(page, 3)
    settled(page)
    assert texts(results)[1:] == [["a cup of tea", SPOON, "left in the field"], [CUP, SPOON, BIG]]


def test_a_label_gives_a_caption_with_the_runs_options_and_outlasts_a_reload(page, results, fake_review):
    press(page, "ArrowDown", "g", "l", *"ladle", "Enter")
    expect(page.locator("#spoken")).to_have_text("a ladle near a cup")
    page.reload()
    expect(page.locator("#spoken")).to_have_text("a ladle near a cup")
    page.get_by_label("Copy caption 2").focus()
    page.get_by_text("Replace caption 2").click()
    expect(page.locator("#status")).to_have_text("Saved.")
    caption = entries(results)[1]["captions"][1]
    assert (caption["text"], caption["edited"], caption["source"]) == ("a ladle near a cup", True, "ours")
    assert (caption["graph"]["objects"][0]["label"], fake_review.options[0]["avoid"]) == ("ladle", "red, dog")
    page.click("#again")
    expect(page.locator("#captions li")).to_have_count(3)
    assert fake_review.loads == 1


def test_search_replace_and_undo(page, results):
    press(page, "o", "/", *"spoon")
    expect(page.locator("#found")).to_have_text("4 captions in 2 photos")
    expect(page.locator("#photos .name")).to_have_text(["3.png", "1.png"])
    before = results.read_bytes()
    page.fill("#replacement", "fork")
    page.click("#replace-all")
    expect(page.locator("#status")).to_have_text("Changed the captions of 2 photos.")
    assert texts(results)[0] == [CUP, "a fork beside a cup", "a big cup beside a fork"]
    page.reload()
    page.click("#undo-captions")
    expect(page.locator("#status")).to_have_text("Undid a change to 2 photos.")
    assert results.read_bytes() == before


def test_a_file_that_changed_is_not_overwritten_and_the_change_waits(page, results, violations):
    results.write_text(theirs := results.read_text().replace('"text": "a cup"', '"text": "theirs"', 1))
    press(page, "Delete")
    expect(page.locator("#unsaved")).to_contain_text("has changed since the page read it")
    assert (results.read_text(), violations()) == (theirs, [])
    page.click("#retry")
    expect(page.locator("#unsaved")).to_be_hidden()
    shows(page, 2)
    settled(page)
    assert texts(results)[:2] == [["theirs", SPOON, BIG], [SPOON, BIG]]

    results.write_text(theirs := results.read_text().replace(f'"text": "{SPOON}"', '"text": "theirs too"'))
    press(page, "o")
    page.click("#retry")
    expect(page.locator("#unsaved")).to_contain_text("line 2 has changed")
    page.click("#discard")
    expect(page.locator("#kept p")).to_have_text(["theirs too", BIG])
    assert results.read_text() == theirs


def test_a_long_list_is_drawn_a_page_at_a_time_and_fits_a_phone(page, results):
    bare = {"version": 1, "width": 160, "height": 120, "captions": []}
    results.write_text("".join(json.dumps(bare | {"image": f"{n}.png"}) + "\n" for n in range(1, 10_001)))
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    page.fill("#position", "9999")
    press(page, "Enter")
    expect(page.locator("#photo-name")).to_have_text("9999.png")
    expect(page.locator("#photo-notes")).to_contain_text("the photo is not at")
    expect(page.locator("#photos li")).to_have_count(100)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
