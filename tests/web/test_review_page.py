"""A review, in Chromium."""

import json
import re

import pytest
from fake_web import BIG, CUP, SPOON, entries, texts
from playwright.sync_api import expect

from diverse_asg.web.app import create_review_app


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


def come_back(page):
    """Playwright's tabs never lose the focus. Firefox's test switches tabs for real."""
    page.evaluate("""() => {
      for (const type of ["blur", "focus"]) {
        for (const target of [document.activeElement, window]) target.dispatchEvent(new FocusEvent(type));
      }
    }""")


def second_tab(page):
    other = page.context.new_page()
    other.goto(page.url)
    shows(other, 2)
    return other


def test_a_review_by_keyboard_alone_needs_no_model(page, results, fake_review):
    expect(page.locator("#photos li")).to_have_text(["2.png20%", "3.png50%", "1.png90%"])
    press(page, "Delete", "Alt+ArrowDown", "Enter", *" <b>k", "Enter", "Alt+a", *"ok", "Enter", "Escape", "Alt+f", "k")
    shows(page, 3)
    press(page, "Enter", *"xx", "Escape", "ArrowDown", "Alt+o", "ArrowRight")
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
    press(page, "ArrowDown", "Alt+g", "Alt+l", *"ladle", "Enter")
    expect(page.locator("#spoken")).to_have_text("a ladle near a cup")
    page.reload()
    expect(page.locator("#spoken")).to_have_text("a ladle near a cup")
    page.get_by_text("Replace caption 2").click()
    expect(page.locator("#status")).to_have_text("Saved.")
    caption = entries(results)[1]["captions"][1]
    assert (caption["text"], caption["edited"], caption["source"]) == ("a ladle near a cup", True, "ours")
    assert (caption["graph"]["objects"][0]["label"], fake_review.options[0]["avoid"]) == ("ladle", "red, dog")
    page.click("#again")
    expect(page.locator("#captions li")).to_have_count(3)
    assert fake_review.loads == 1


def test_search_replace_and_undo(page, results):
    press(page, "Alt+o", "/", *"spoon")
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
    results.write_text(results.read_text().replace('"text": "a cup"', '"text": "theirs"', 1))
    press(page, "Delete")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert texts(results)[:2] == [["theirs", SPOON, BIG], [SPOON, BIG]]

    results.write_text(theirs := results.read_text().replace(f'"text": "{SPOON}"', '"text": "theirs too"'))
    press(page, "Alt+o")
    expect(page.locator("#unsaved")).to_contain_text("photos/2.png have been changed elsewhere")
    assert violations() == []
    page.click("#retry")
    settled(page)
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


def test_undo_takes_back_this_tabs_change_even_in_a_duplicated_tab(page, results):
    press(page, "Alt+o")
    settled(page)
    with page.expect_popup() as popup:
        page.evaluate("open(location.href)")  # which copies the session's storage
    other = popup.value
    shows(other, 2)
    other.click("#next")
    shows(other, 3)
    other.get_by_label("Drop caption 1").click()
    expect(other.locator("#status")).to_have_text("Saved.")
    page.click("#undo-captions")
    expect(page.locator("#status")).to_have_text("Undid a change to 1 photo.")
    expect(page.locator("#undo-captions")).to_be_disabled()
    assert texts(results)[1:] == [[CUP, SPOON, BIG], [SPOON, BIG]]


def test_letters_after_a_new_caption_are_text_and_escape_gives_them_up(page, results):
    press(page, "Alt+a", *"one", "Enter", *"ok fork", "Enter", *"not this", "Escape", "k")
    shows(page, 3)
    settled(page)
    assert texts(results)[1] == [CUP, SPOON, BIG, "one", "ok fork"]


def test_a_change_stays_with_its_photo_when_a_line_is_deleted(page, results):
    results.write_text("".join(results.read_text().splitlines(keepends=True)[1:]))
    press(page, "Alt+o")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert texts(results) == [[CUP], [CUP, SPOON, BIG]]
    come_back(page)
    expect(page.locator("#photos .name")).to_have_text(["2.png", "3.png"])


def test_a_double_click_or_a_held_key_is_one_action(page, results):
    page.get_by_label("Drop caption 1").dblclick()
    page.locator("#approve").dblclick(delay=150)
    shows(page, 3)
    for _ in range(3):
        page.keyboard.down("Delete")
    settled(page)
    assert texts(results) == [[CUP, SPOON, BIG], [SPOON, BIG], [SPOON, BIG]]
    assert "reviewed" not in entries(results)[0]


@pytest.mark.parametrize(("button", "left"), [("Drop caption 2", [BIG]), ("Keep only caption 2", [SPOON])])
def test_a_button_acts_on_its_own_caption_after_another_was_emptied(page, results, button, left):
    page.get_by_label("Edit caption 1").click()
    page.get_by_label("Text of caption 1").fill("")
    page.get_by_label(button).click()
    expect(page.locator("#kept p")).to_have_text(left)
    settled(page)
    assert texts(results)[1] == left


def test_the_page_asks_before_it_leaves_a_graphs_caption_behind(page, results):
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    press(page, "Alt+g", "Alt+l", *"mug", "Enter")
    expect(page.locator("#spoken")).to_have_text("a mug")
    for button in ("#next", "#approve"):
        page.click(button)
    assert (["“a mug”" in message for message in asked], "reviewed" in entries(results)[1]) == ([True, True], False)
    page.click("#replace-spoken")
    page.click("#next")
    shows(page, 3)
    settled(page)
    assert (len(asked), texts(results)[1]) == (2, ["a mug", SPOON, BIG])


@pytest.mark.parametrize("width", [1400, 1000, 700, 360])
def test_the_photo_stays_in_view_beside_the_chosen_caption(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    press(page, "Alt+a", *[key for letter in "bcdefghijklm" for key in (letter, "Enter")], "Escape")
    for keys in ((), ["ArrowUp"] * 14):
        press(page, *keys)
        for part in ("#picture", "#kept [aria-current]"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
            box = page.locator(part).bounding_box()
            on_top = "([x, y, part]) => Boolean(document.elementFromPoint(x, y).closest(part))"
            assert page.evaluate(on_top, [box["x"] + box["width"] / 2, box["y"] + 4, part])


def test_each_request_for_suggestions_gives_new_ones(page, fake_review):
    fake_review.varies = True
    shown = [CUP, SPOON, BIG]
    for seed in (1, 2):
        page.click("#again")
        expect(page.locator("#captions p").first).to_contain_text(f"take {seed}")
        shown += page.locator("#captions li:not(:has([aria-disabled])) p").all_inner_texts()
        press(page, "ArrowRight")
        shows(page, 3)
        press(page, "ArrowLeft")
        shows(page, 2)
    assert (len(shown), len(set(shown))) == (7, 7)


def test_waiting_changes_are_counted_retried_and_discarded(page, results):
    def refuse(route):
        route.fulfill(status=409, json={"detail": "full"}) if route.request.method == "POST" else route.fallback()

    page.route(saving := re.compile("/review/photos/[^/]*$"), refuse)
    press(page, "Delete")
    expect(page.locator("#unsaved")).to_contain_text("Waiting: 1 change.")
    press(page, "Delete")
    expect(page.locator("#unsaved")).to_contain_text("Waiting: 2 changes.")
    page.unroute(saving)
    page.click("#retry")
    expect(page.locator("#unsaved")).to_be_hidden()
    settled(page)
    expect(page.locator("#progress")).to_have_text("1 reviewed")
    assert texts(results)[1] == [BIG]

    results.write_text("no longer results")
    page.get_by_label("Drop caption 1").click()
    page.locator("#discard").dblclick()
    expect(page.locator("#unsaved")).to_be_hidden()
    expect(page.locator("#error")).to_contain_text("line 1 is not one of our results")


def test_the_list_tells_photos_of_one_name_apart(page, results):
    results.write_text(results.read_text().replace("photos/2.png", "set/b/1.png").replace("photos/1", "set/a/1"))
    page.reload()
    expect(page.locator("#photos .name")).to_have_text(["b/1.png", "3.png", "a/1.png"])


def test_the_reviewed_half_is_exported(page, results, cli):
    press(page, "k")
    shows(page, 3)
    settled(page)
    outcome = cli("convert", results, "--format", "csv", "--reviewed-only")
    assert {row.split(",")[0] for row in outcome.out.splitlines()[1:]} == {'"photos/2.png"'}
    assert "1 converted, 2 left out as not reviewed" in outcome.err


@pytest.mark.parametrize("clicked", [None, "#photo-name", "#undo-captions", "#reviewed"])
def test_sentences_typed_outside_a_field_change_nothing(page, results, clicked):
    press(page, "Delete")
    settled(page)
    if clicked:
        page.click(clicked)
    for sentence in (" ok, a fork", "a cup of kelp", "Of forks", "g - r", "\b\b"):
        settled(page)
        before = results.read_bytes()
        press(page, *[key.replace("\b", "Backspace") for key in sentence], "Enter", "Delete", "k")
        expect(page.locator("#error")).to_contain_text("typing outside a field")
        press(page, "Escape")
        shows(page, 2)
        settled(page)
        assert (results.read_bytes(), page.input_value("#new-caption"), page.inner_text("#error")) == (before, "", "")


def test_a_k_that_begins_a_word_is_taken_back(page, results):
    before = results.read_bytes()
    page.evaluate("""() => Object.defineProperty(Event.prototype, "timeStamp", { value: 0 })""")  # without a pause
    press(page, *"kitten on a desk", "Enter")
    expect(page.locator("#status")).to_have_text("Undid a change to 1 photo.")
    shows(page, 2)
    assert results.read_bytes() == before


def test_an_edit_that_begins_while_the_next_photo_loads_goes_to_that_photo(page, results):
    held = []
    loading = re.compile("/review/photos/[^/]*$")
    page.route(loading, lambda route: held.append(route) if route.request.method == "GET" else route.fallback())
    with page.expect_request(lambda request: request.method == "GET" and bool(loading.search(request.url))):
        press(page, "k")
    press(page, "Delete", "Enter", *" on wooo", "Backspace")
    held[0].continue_()
    expect(page.get_by_label("Text of caption 1")).to_be_focused()
    press(page, "d", "Enter")
    settled(page)
    assert texts(results)[1:] == [[CUP, SPOON, BIG], ["a cup on wood", SPOON, BIG]]


def test_an_edit_outlasts_a_visit_to_another_tab_and_follows_its_caption(page, results):
    press(page, "ArrowDown", "Enter", "ControlOrMeta+a", "Delete")
    come_back(page)
    press(page, *"a for")
    other = second_tab(page)
    press(other, "Delete")
    expect(other.locator("#status")).to_have_text("Saved.")
    come_back(page)
    expect(page.get_by_label("Text of caption 1")).to_be_focused()
    press(page, *"k on oak", "Enter")
    settled(page)
    assert texts(results)[1:] == [["a fork on oak", BIG], [CUP, SPOON, BIG]]


def test_words_typed_into_a_caption_that_is_changed_elsewhere_are_not_lost(page, results):
    press(page, "Enter", *" of")
    results.write_text(results.read_text().replace('"text": "a cup"', '"text": "theirs"'))
    come_back(page)
    expect(page.get_by_label("A new caption")).to_be_focused()
    press(page, *" tea", "Enter")
    settled(page)
    assert texts(results)[1] == ["theirs", SPOON, BIG, "a cup of tea"]


@pytest.mark.parametrize(("button", "place"), [("#replace-spoken", 2), ("#keep-spoken", 4)])
def test_the_keys_work_after_a_click_on_a_button_that_is_then_disabled(page, button, place):
    press(page, "ArrowDown", "Alt+g", "+")
    page.click(button)
    press(page, "Enter")
    expect(page.get_by_label(f"Text of caption {place}")).to_have_value("a big spoon near a cup")


def test_k_in_another_tab_is_no_conflict(page, results):
    other = second_tab(page)
    press(other, "k")
    expect(other.locator("#status")).to_have_text("Saved.")
    press(page, "Delete")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert texts(results)[1] == [SPOON, BIG]


def test_a_save_whose_answer_was_lost_is_made_once(page, results):
    page.route(re.compile("/review/photos/[^/]*$"), lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Delete")
    expect(page.locator("#unsaved")).to_contain_text("does not answer")
    press(page, "Enter", *" too", "Enter")
    page.click("#retry")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert texts(results)[1] == [f"{SPOON} too", BIG]


def test_undo_of_a_replacement_names_what_stays_and_find_counts_anew(page, results):
    press(page, "/", *"spoon")
    page.locator("#replacement").fill("fork")
    press(page, "Enter")
    expect(page.locator("#status")).to_have_text("Changed the captions of 3 photos.")
    results.write_text(results.read_text().replace("a fork beside a cup", "by hand", 1))
    page.fill("#find", "fork")
    expect(page.locator("#found")).to_have_text("5 captions in 3 photos")
    page.click("#undo-captions")
    expect(page.locator("#notices")).to_contain_text("stay as they are, in photos/1.png.")
    expect(page.locator("#found")).to_have_text("0 captions in 0 photos")
    assert texts(results) == [[CUP, "by hand", BIG], [CUP, SPOON, BIG], [CUP, SPOON, BIG]]


def test_after_a_restart_a_tab_leaves_an_open_tabs_change_alone(page, results, fake_review):
    other = second_tab(page)
    press(other, "Delete")
    expect(other.locator("#status")).to_have_text("Saved.")
    fake_review.app = create_review_app(results, fake_review.load)
    page.reload()
    expect(page.locator("#kept p")).to_have_text([SPOON, BIG])
    expect(page.locator("#undo-captions")).to_be_disabled()
    other_id = other.evaluate("sessionStorage.tab")
    other.close()
    page.evaluate("id => navigator.locks.request(id, () => {})", other_id)  # until the browser has let go of it
    come_back(page)
    page.click("#undo-captions")
    expect(page.locator("#kept p")).to_have_text([CUP, SPOON, BIG])


@pytest.mark.parametrize("look", [come_back, lambda page: page.fill("#find", "theirs")])
def test_a_hand_edit_of_the_file_shows(page, results, look):
    results.write_text(results.read_text().replace('"text": "a cup"', '"text": "theirs"'))
    look(page)
    expect(page.locator("#kept p")).to_have_text(["theirs", SPOON, BIG])
    expect(page.locator("#spoken")).to_have_text("theirs")


def test_a_graph_replaces_its_own_caption_wherever_that_has_gone(page, results):
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "ArrowDown", "ArrowDown", "Alt+g", "+")
    expect(page.locator("#spoken")).to_have_text("a big big cup near a spoon")
    page.reload()
    expect(page.locator("#kept [aria-current] p")).to_have_text(BIG)
    page.get_by_label("Move caption 3 up").click()
    page.get_by_label("Copy caption 1").focus()
    page.get_by_text("Replace caption 2").click()
    settled(page)
    assert texts(results)[1] == [CUP, "a big big cup near a spoon", SPOON]
    page.get_by_label("Add an attribute to box 1").click()
    page.get_by_label("Drop caption 2").click()
    expect(page.locator("#keep-spoken")).to_be_enabled()
    expect(page.locator("#replace-spoken")).to_be_disabled()


@pytest.mark.parametrize(("keeps", "questions"), [(False, 1), (True, 0)])
def test_a_graph_that_was_given_up_or_kept_does_not_come_back(page, keeps, questions):
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    press(page, "Alt+g", "+", "+")
    expect(page.locator("#spoken")).to_have_text("a big big cup")
    if keeps:
        press(page, "Alt+a")
    for button, number in [("#next", 3), ("#previous", 2)] * 2:
        page.click(button)
        shows(page, number)
        expect(page.locator("#spoken")).to_have_text(CUP)
    page.reload()
    expect(page.locator("#spoken")).to_have_text(CUP)
    assert len(asked) == questions


def test_saving_the_graph_of_typed_words_says_that_it_gives_others(page):
    page.click("#save")
    expect(page.locator("#error")).to_be_empty()
    page.get_by_label("Edit caption 1").click()
    press(page, *" of tea", "Enter")
    with page.expect_download():
        page.click("#save")
    expect(page.locator("#error")).to_contain_text("it will give another caption")


def test_k_on_the_last_photo_goes_to_those_that_are_left(page):
    page.locator("#photos button").last.click()
    for number, message in ((1, "2 photos are still unreviewed."), (2, "Saved.")):
        shows(page, number)
        press(page, "k")
        expect(page.locator("#status")).to_have_text(message)
    for number in (3, 1):
        shows(page, number)
        press(page, "k")
    expect(page.locator("#status")).to_have_text("Every photo is reviewed.")


def test_a_missing_photo_without_a_size_is_listed_and_edited(page, results):
    bare = {"image": "gone.png", "captions": [{"text": "lost", "confidence": 0.1}]}
    results.write_text(results.read_text() + json.dumps(bare) + "\n")
    page.goto(page.url.partition("#")[0])
    expect(page.locator("#photos li")).to_have_count(4)
    expect(page.locator("#photo-notes")).to_contain_text("the photo is not at")
    expect(page.locator("#error")).to_contain_text("gone.png: the picture cannot be shown")
    press(page, "Enter", *" cat", "Enter")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert (texts(results)[3], "width" in entries(results)[3], page.inner_text("#error")) == (["lost cat"], False, "")


def test_a_captions_other_keys_outlast_a_review(page, results):
    results.write_text(results.read_text().replace('"score": 0.5,', '"score": 0.5, "steered": false,'))
    page.reload()
    shows(page, 2)
    press(page, "Enter", "s", "Enter", "Alt+ArrowDown", "k")
    shows(page, 3)
    settled(page)
    assert [caption["steered"] for caption in entries(results)[1]["captions"]] == [False] * 3
