"""The page for drawing, in real browsers."""

import json
import re

import pytest
from playwright.sync_api import expect

from diverse_asg.graph import read_graphs

INK, FIRST_COLOUR = "rgb(29, 35, 48)", "rgb(198, 42, 80)"
DROP = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def page(fake, tab, photo):
    tab.goto(fake.address)
    expect(tab.locator("#welcome")).to_be_visible()
    tab.set_input_files("#file", photo)
    expect(tab.locator("#spoken")).to_have_text("a cup")
    return tab


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def saved(page):
    return read_graphs(downloaded(page, "#save"))[0]


def at(page, x, y):
    frame = page.locator("#picture image").bounding_box()
    return frame["x"] + frame["width"] * x / 160, frame["y"] + frame["height"] * y / 120


def drag(page, start, end):
    for place, act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(*at(page, *place), steps=2)
        act()


def test_a_chosen_caption_is_the_one_shown_and_saved_and_the_next_click_counts(page, fake):
    page.locator("#captions p").nth(1).click()
    expect(page.locator("#spoken")).to_have_text("a spoon beside a cup")
    graph = saved(page)
    assert (graph.chosen.text, graph.chosen.of, fake.said) == ("a spoon beside a cup", graph.fingerprint, [])
    page.get_by_label("Edit the graph of suggestion 1").click()
    page.mouse.click(*at(page, 120, 60))
    expect(page.locator("#nodes b")).to_have_text(["Box 1 (cup)", "Box 2 (<b>spoon</b>)"])
    expect(page.locator("#nodes li").nth(1)).to_contain_text("not said")
    page.click("#undo")
    expect(page.locator("#nodes .mark")).to_have_count(0)


def test_only_the_caption_on_the_picture_is_coloured_and_the_list_stays_still(page):
    rows = page.locator("#captions li")
    places = [row.bounding_box() for row in rows.all()]
    rows.nth(1).hover()
    expect(page.locator(".preview-layer .arrow")).to_have_count(1)
    expect(page.locator(".preview-layer .edge").first).to_have_attribute("x", "85")
    expect(page.locator(".preview-layer .edge").first).to_have_css("stroke", FIRST_COLOUR)
    expect(rows.nth(1).get_by_text("spoon")).to_have_css("color", FIRST_COLOUR)
    for other in (rows.first, rows.last, page.locator("#spoken")):
        expect(other.get_by_text("cup")).to_have_css("color", INK)
    rows.nth(1).locator("p").click()
    assert [row.bounding_box() for row in rows.all()] == places


def test_captions_are_selected_copied_kept_and_downloaded(page):
    frame = page.locator("#captions p").nth(1).bounding_box()
    for x, act in ((1, page.mouse.down), (frame["width"] - 1, page.mouse.up)):
        page.mouse.move(frame["x"] + x, frame["y"] + 10, steps=2)
        act()
    assert page.evaluate("String(getSelection())").strip() == "a spoon beside a cup"
    expect(page.locator("#spoken")).to_have_text("a cup")
    page.get_by_label("Copy suggestion 3").click()
    expect(page.locator("#status")).to_have_text("Copied.")
    page.get_by_label("A new caption").press("ControlOrMeta+v")
    page.keyboard.type(" é\n")
    page.get_by_label("Keep suggestion 1").click()
    assert downloaded(page, "#download").read_text("utf-8") == "a big cup beside a spoon é\na cup\n"
    page.click("#undo-captions")
    expect(page.locator("#kept li")).to_have_count(1)


def test_drawing_selecting_moving_and_resizing_with_the_mouse(page):
    page.click("#clear")
    drag(page, (10, 20), (65, 90))
    page.keyboard.down("Shift")
    drag(page, (90, 20), (140, 90))
    page.keyboard.up("Shift")
    page.mouse.click(*at(page, 35, 55))  # where a smaller region lies
    expect(page.locator("#nodes li.selected b")).to_have_text("Box 1")
    drag(page, (35, 55), (40, 65))
    drag(page, (140, 90), (150, 110))
    page.get_by_label("Add an attribute to box 2").click()
    page.get_by_label("Turn round the arrow from 1 to 2").click()
    expect(page.locator("#spoken")).to_have_text("a thing near a big thing")
    graph = saved(page)
    assert [entry.box for entry in graph.objects] == [
        pytest.approx(b, abs=1) for b in ((15, 30, 70, 100), (90, 20, 150, 110))
    ]
    assert graph.links == [(1, 0)]
    page.click("#inside")
    page.mouse.click(*at(page, 35, 55))
    expect(page.locator("#nodes li.selected b")).to_have_text("Box 3 (logo)")
    drag(page, (75, 104), (85, 116))
    page.keyboard.press("Delete")
    assert [entry.id for entry in saved(page).objects] == ["box1", "box2", "r3"]


def test_drawing_with_the_keyboard(page):
    page.locator("#clear").press("Enter")
    page.locator("#add").press("Enter")
    for key in ("ArrowLeft", "Shift+ArrowDown", "+", "+", "-", "l", *"oboe", "Enter"):
        page.keyboard.press(key)
    page.get_by_label("The whole picture").press("Shift+Enter")
    page.get_by_label("Arrow from 1 to 2: turn round").press("Enter")
    for key in ("Delete", "Control+z"):
        page.keyboard.press(key)
    page.get_by_label("Region at 25, 45, 50, 70 (logo)").press("Enter")
    page.get_by_label("Link to… from box 3").press("Enter")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Link to… from box 3")).to_be_focused()
    expect(page.locator("#spoken")).to_have_text("a big oboe near a thing near a logo")
    graph = saved(page)
    assert (graph.objects[0].box, graph.objects[0].label, graph.links) == ((52, 42, 100, 81), "oboe", [(1, 0), (2, 1)])


def test_a_caption_that_arrives_leaves_the_choice_of_a_link_open(page):
    held = []
    page.route(re.compile("/say$"), lambda route: held.append(route), times=1)
    with page.expect_request(re.compile("/say$")):
        page.get_by_label("The whole picture").press("Enter")
    page.get_by_label("Link to… from box 2").press("Enter")
    target = page.get_by_label("Link to Box 1 (cup)")
    expect(target).to_be_focused()
    expect(page.locator("#spoken")).to_be_empty()
    held[0].continue_()
    expect(page.locator("#spoken")).to_contain_text("cup")
    expect(target).to_be_focused()
    page.keyboard.press("Enter")
    expect(target).to_have_count(0)
    assert saved(page).links == [(1, 0)]


def test_a_click_counts_while_a_label_is_being_typed(page):
    page.get_by_label("Label of box 1").fill("mug")
    page.get_by_label("Add an attribute to box 1").click()
    expect(page.locator("#spoken")).to_have_text("a big mug")


def test_options_steer_suggestions_and_the_drawn_graph(page, fake):
    page.get_by_text("Options").click()
    for name, value in (("Avoid", "red"), ("Subject", "Rex"), ("Fewest words", "3"), ("Most words", "9")):
        page.get_by_label(name).fill(value)
    page.get_by_label("People").select_option("neutral")
    page.get_by_label("Paragraphs").check()
    page.get_by_label("Prefix").fill("oh wx,")
    page.keyboard.press("Tab")
    for caption in (page.locator("#spoken"), page.locator("#captions p").first):
        expect(caption).to_have_text("oh wx, a Rex")
    words = {
        "avoid": "red",
        "people": "neutral",
        "subject": "Rex",
        "prefix": "oh wx,",
        "min_words": 3,
        "max_words": 9,
        "long": True,
    }
    assert sorted(fake.options[-2:], key=len) == [
        words,
        words | {"n": 10, "seed": 0, "diversity": 0.5, "detail": "medium"},
    ]
    assert fake.said[-1].chosen is None


def test_an_error_loses_nothing_and_clears_and_waiting_shows(page, fake, photo):
    page.set_input_files("#file", {"name": "<b>x.jpg", "mimeType": "image/jpeg", "buffer": b"no"})
    expect(page.locator("#error")).to_contain_text("<b>x.jpg: Not a picture")
    expect(page.locator("#photos li")).to_have_count(1)
    page.locator("#captions p").nth(1).click()
    expect(page.locator("#error")).to_be_empty()
    fake.free.clear()
    page.set_input_files("#file", photo)
    expect(page.locator("#status.waiting")).to_have_text("Opening photo.png…")
    fake.free.set()
    expect(page.locator("#spoken")).to_have_text("a cup")
    expect(page.locator("#status.waiting")).to_have_count(0)


def test_several_files_a_saved_graph_and_a_reload(page, photo):
    picture = list(photo.read_bytes())
    graph = list(b'{"objects": [{"id": 7, "box": [1, 2, 30, 40], "label": "harp"}]}')
    page.evaluate(DROP, [["b.png", picture], ["b.graph.json", graph], ["c.png", picture]])
    expect(page.locator("#spoken")).to_have_text("a harp")
    page.click("#keep-spoken")
    page.route(re.compile("/preview$"), lambda route: route.fulfill(status=404), times=1)  # as after a restart
    page.reload()
    expect(page.locator("#photos li")).to_have_text(["photo.png", "b.png", "c.png"])
    expect(page.locator("#kept p")).to_have_text(["a harp"])
    assert saved(page).objects[0].box == (1, 2, 30, 40)
    page.click("#next")
    expect(page.locator("#photo-name")).to_have_text("c.png")
    expect(page.locator("#spoken")).to_have_text("a cup")
    page.click("#close")
    expect(page.locator("#photo-name")).to_have_text("b.png")


def test_names_confidence_and_notes_are_shown_as_text(page):
    expect(page.locator("#spoken-confidence")).to_have_text("83% confidence")
    expect(page.locator("#notes")).to_have_text("Note: <i>a guess</i>")
    expect(page.locator("#scores li").last).to_contain_text("Self-CIDEr 0.80: 0 if they all say the same")
    page.mouse.move(*at(page, 120, 60))
    expect(page.locator(".name-tag")).to_have_text("<b>spoon</b>")
    page.get_by_label("Box 1 (cup)").press("ArrowDown")
    expect(page.locator("#nodes b")).to_have_text(["Box 1"])


def test_a_newer_edit_aborts_the_older(page, fake):
    more = page.get_by_label("Add an attribute to box 1")
    fake.free.clear()
    more.click()
    assert fake.busy.wait(20)
    for _ in range(2):
        with page.expect_event("requestfailed"):
            more.click()
    expect(page.locator("#error")).to_be_empty()
    fake.free.set()
    expect(page.locator("#spoken")).to_have_text("a big big big cup")


def test_axe_finds_nothing(page, violations):
    page.get_by_text("Options").click()
    page.get_by_label("Keep suggestion 2").click()
    page.locator("#captions p").nth(2).click()
    page.get_by_label("Link to… from box 1").click()
    assert violations() == []


def set_option(page, name, value):
    if not page.get_by_label(name, exact=True).is_visible():
        page.get_by_text("Options").click()
    page.get_by_label(name, exact=True).fill(value)
    page.keyboard.press("Tab")


def test_captions_that_two_tabs_keep_all_stay(page, fake):
    other = page.context.new_page()
    other.goto(fake.address)
    page.get_by_label("Keep suggestion 1").click()
    other.get_by_label("Keep suggestion 2").click()
    page.get_by_label("Keep suggestion 3").click()
    expect(other.locator("#kept p")).to_have_count(3)
    other.click("#undo-captions")
    other.click("#clear")
    page.reload()
    expect(page.locator("#kept p")).to_have_text(["a cup", "a big cup beside a spoon"])


def test_new_options_apply_to_an_earlier_photo_and_after_undo(page, photo):
    def expect_first(text):
        for caption in (page.locator("#spoken"), page.locator("#captions p").first):
            expect(caption).to_have_text(text)

    set_option(page, "Subject", "Rex")
    expect_first("a Rex")
    page.locator("#captions p").first.click()
    page.get_by_label("Add an attribute to box 1").click()
    expect(page.locator("#spoken")).to_have_text("a big Rex")
    page.set_input_files("#file", photo)
    expect(page.locator("#photos .name")).to_have_text(["photo.png", "photo.png (2)"])
    expect_first("a cup")
    set_option(page, "Prefix", "sks")
    set_option(page, "Subject", "Tom")
    page.click("#previous")
    expect(page.locator("#spoken")).to_have_text("sks a big Tom")
    page.click("#undo")
    expect_first("sks a Tom")


def test_a_saved_graph_gives_the_same_caption_on_the_command_line(tab, address, photo, cli, model, tmp_path):
    tab.goto(address)
    expect(tab.locator("#welcome")).to_be_visible()
    tab.set_input_files("#file", photo)
    expect(tab.locator("#spoken")).not_to_be_empty()
    tab.get_by_label("Add an attribute to box 1").click()
    expect(tab.locator("#spoken .object").first).to_be_visible()
    barred = tab.locator("#spoken .object").last.inner_text()
    set_option(tab, "Avoid", barred)
    set_option(tab, "Prefix", "sks")
    expect(tab.locator("#spoken")).to_contain_text("sks")
    text, command = tab.locator("#spoken").inner_text(), ("caption", photo, "--model", model, "--format", "json")
    command += ("--graph", downloaded(tab, "#save"))
    said = [json.loads(cli(*command, *more).out)["captions"][0]["text"] for more in ((), ("--prefix", ""))]
    assert (said, barred in text.split()) == ([text, text.removeprefix("sks ")], False)


@pytest.mark.parametrize("undo", [lambda page: page.click("#undo"), lambda page: page.keyboard.press("Control+z")])
def test_undo_brings_a_drawing_back_after_a_look_at_other_captions(page, undo):
    page.get_by_label("Keep suggestion 3").click()
    page.get_by_label("Add an attribute to box 1").dblclick()
    expect(page.locator("#spoken")).to_have_text("a big big cup")
    page.locator("#captions p").nth(1).click()
    page.locator("#kept p").first.click()
    undo(page)
    expect(page.locator("#spoken")).to_have_text("a big big cup")
    page.click("#undo-captions")
    expect(page.locator("#kept p")).to_have_count(0)
    page.click("#undo")
    expect(page.locator("#spoken")).to_have_text("a big cup")


def test_errors_are_in_the_pages_own_words(page):
    error = page.locator("#error")
    page.get_by_label("Label of box 1").fill("?!")
    page.keyboard.press("Enter")
    expect(error).to_contain_text("Box 1, label: a label must hold a word")
    page.click("#undo")
    page.set_input_files("#graph-file", {"name": "g.json", "mimeType": "application/json", "buffer": b"{"})
    expect(error).to_have_text("g.json: This is not a graph file")
    page.route(re.compile("/captions$"), lambda route: route.fulfill(status=500, body="Traceback"), times=1)
    page.click("#again")
    expect(error).to_have_text("The server could not do that. Its terminal may say why.")
    set_option(page, "Captions", "0")
    expect(error).to_contain_text("“Captions” is 0")
    set_option(page, "Fewest words", "2.5")
    expect(error).to_have_text("“Fewest words”: it must be a whole number")


def test_a_slow_caption_arrives_without_a_message(page, fake):
    fake.free.clear()
    page.get_by_label("Add an attribute to box 1").click()
    page.wait_for_timeout(6000)  # longer than the server keeps an idle connection
    expect(page.locator("#status.waiting")).to_be_visible()
    fake.free.set()
    expect(page.locator("#spoken")).to_have_text("a big cup")
    assert (page.inner_text("#error"), len(fake.said)) == ("", 1)


def test_a_server_that_was_gone_is_named_and_the_drawing_goes_on(page):
    page.route(re.compile("/say$"), lambda route: route.abort("connectionrefused"), times=1)
    page.get_by_label("Add an attribute to box 1").click()
    expect(page.locator("#error")).to_contain_text("The server does not answer")
    page.get_by_label("Add an attribute to box 1").click()
    expect(page.locator("#spoken")).to_have_text("a big big cup")
    expect(page.locator("#error")).to_be_empty()


def test_alt_text_and_paragraphs_exclude_each_other(page, fake):
    page.get_by_text("Options").click()
    for name in ("Paragraphs", "Alt text"):
        page.get_by_label(name).check()
    expect(page.get_by_label("Paragraphs")).not_to_be_checked()
    expect(page.locator("#status.waiting")).to_have_count(0)
    assert (fake.options[-1]["alt_text"], "long" in fake.options[-1]) == (True, False)
