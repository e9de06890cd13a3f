"""The page for drawing, in Chromium."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from fake_web import BIG, CUP, SPOON
from playwright.sync_api import expect

from diverse_asg.graph import read_graphs

INK, FIRST_COLOUR = "rgb(29, 35, 48)", "rgb(198, 42, 80)"
DROP = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
STORE = """([photo, bytes]) => new Promise((resolve) => {
  indexedDB.open("diverse-asg").onsuccess = ({ target }) => {
    const transaction = target.result.transaction(["photos", "files"], "readwrite");
    transaction.objectStore("photos").put(photo, photo.key);
    transaction.objectStore("files").put(new File([new Uint8Array(bytes)], photo.name), photo.key);
    transaction.oncomplete = () => resolve();
  };
})"""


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
    for key in ("ArrowLeft", "Shift+ArrowDown", "+", "+", "-", "Alt+l", *"oboe", "Enter"):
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
        {name: value for name, value in words.items() if name != "subject"},
        words | {"n": 10, "seed": 0, "diversity": 0.5, "detail": "medium"},
    ]
    assert (fake.said[-1].chosen, fake.said[-1].objects[0].label) == (None, "Rex")


def test_refused_files_are_named_until_that_is_read_and_waiting_shows(page, fake, photo, violations):
    page.evaluate(DROP, [["<b>x.jpg", [1]], ["y.jpg", [2]], ["z.png", list(photo.read_bytes())]])
    expect(page.locator("#photos li")).to_have_text(["photo.png", "z.png"])
    expect(page.locator("#photo-name")).to_have_text("z.png")
    page.locator("#captions p").nth(1).click()
    expect(page.locator("#notices li")).to_contain_text(["<b>x.jpg: Not a picture", "y.jpg: Not a picture"])
    assert violations() == []
    page.click("#dismiss")
    expect(page.locator("#notices")).to_be_hidden()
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
    expect(page.locator("#spoken")).to_have_text("sks a big Rex")
    page.click("#undo")
    expect_first("sks a Rex")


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
    expect(page.locator("#notices li")).to_have_text("g.json: This is not a graph file")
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


def test_the_kind_of_caption_is_one_visible_choice(page, fake):
    for label, kinds in (("Paragraphs", ["long"]), ("Alt text", ["alt_text"]), ("Tags", ["tags"]), ("Sentences", [])):
        page.get_by_label(label).check()
        expect(page.locator("#status.waiting")).to_have_count(0)
        for options in fake.options[-2:]:  # of the drawing, and of the suggestions
            assert [kind for kind in ("long", "alt_text", "tags") if options.get(kind)] == kinds


def test_a_tab_that_only_looks_leaves_the_drawing_alone(page, fake, photo):
    other = page.context.new_page()
    other.goto(fake.address)
    expect(other.locator("#spoken")).to_have_text("a cup")
    page.get_by_label("Add an attribute to box 1").click()
    for tab in (page, other):
        expect(tab.locator("#spoken")).to_have_text("a big cup")
    other.locator("#captions p").nth(1).click()
    other.click("#again")
    expect(other.locator("#status")).to_contain_text("no other captions")
    expect(page.locator("#spoken")).to_have_text("a big cup")
    page.reload()
    expect(page.locator("#spoken")).to_have_text("a big cup")


def test_a_graph_still_belongs_to_its_caption_after_another_photo(page, photo):
    for number in (1, 2, 3):
        page.get_by_label(f"Keep suggestion {number}").click()
    page.locator("#kept p").nth(1).click()
    page.get_by_label("Add an attribute to box 1").click()
    page.set_input_files("#file", photo)
    expect(page.locator("#kept p")).to_have_count(0)
    page.click("#previous")
    page.get_by_text("Replace caption 2").click()
    expect(page.locator("#kept p")).to_have_text([CUP, "a big spoon near a cup", BIG])


def test_a_subject_stays_with_its_box(page):
    set_option(page, "Subject", "Mia")
    page.get_by_label("Region at 85, 10, 150, 100").press("Shift+Enter")
    expect(page.locator("#spoken")).to_have_text("a Mia near a spoon")
    page.get_by_label("Turn round the arrow from 1 to 2").click()
    expect(page.locator("#spoken")).to_have_text("a Mia near a spoon")
    page.get_by_label("Remove box 1").click()
    expect(page.locator("#spoken")).to_have_text("a spoon")
    assert saved(page).options.subject is None  # which would make the spoon Mia on the command line
    drag(page, (8, 14), (66, 96))
    page.get_by_label("Remove box 1").click()
    expect(page.locator("#spoken")).to_have_text("a Mia")


def test_the_options_and_the_drawings_caption_outlast_the_tab(page, fake):
    set_option(page, "Prefix", "sks")
    set_option(page, "Subject", "Rex")
    page.get_by_label("Add an attribute to box 1").click()
    expect(page.locator("#spoken")).to_have_text("sks a big Rex")
    said, later = len(fake.said), page.context.new_page()
    page.close()
    later.goto(fake.address)
    expect(later.locator("#spoken")).to_have_text("sks a big Rex")
    expect(later.locator("#options summary")).to_have_text("Options: Subject, Prefix")
    assert len(fake.said) == said


def test_the_options_of_an_opened_graph_hold_for_its_photo_until_undo(page, photo):
    set_option(page, "Prefix", "sks")
    page.set_input_files("#file", photo)
    expect(page.locator("#photos [aria-current]")).to_have_text("photo.png (2)")
    expect(page.locator("#captions p").first).to_have_text("sks a cup")
    expect(page.locator("#status.waiting")).to_have_count(0)
    graph = b'{"objects": [{"id": "r2", "box": [1, 2, 30, 40]}], "options": {"max_words": 5}}'
    page.evaluate(DROP, [["g.json", list(graph)]])
    for button, text, prefix in ((None, "a spoon", ""), ("#previous", "sks a cup", "sks"), ("#next", "a spoon", "")):
        if button:
            page.click(button)
        expect(page.locator("#spoken")).to_have_text(text)
        expect(page.get_by_label("Prefix")).to_have_value(prefix)
    page.click("#undo")
    expect(page.locator("#spoken")).to_have_text("sks a cup")
    expect(page.get_by_label("Most words")).to_have_value("")


def test_close_asks_before_it_discards_a_drawing(page):
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.get_by_label("Add an attribute to box 1").click()
    page.click("#close")
    expect(page.locator("#spoken")).to_have_text("a big cup")
    assert asked == ["Close photo.png, and forget the graph that you drew?"]


def test_download_takes_the_captions_of_all_photos_and_is_in_view(page, photo):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.get_by_label("Keep suggestion 1").click()
    for name, number in (("PHOTO.jpg", 2), ("none kept.png", None), ("é.png", 3)):
        page.evaluate(DROP, [[name, list(photo.read_bytes())]])
        expect(page.locator("#photo-name")).to_have_text(name)
        if number:
            page.get_by_label(f"Keep suggestion {number}").click()
    page.get_by_label("A new caption").fill("café")
    expect(page.locator("#download")).to_be_in_viewport(ratio=1)
    with zipfile.ZipFile(downloaded(page, "#download")) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert files == {"photo.txt": f"{CUP}\n", "PHOTO (2).txt": f"{SPOON}\n", "é.txt": f"{BIG}\ncafé\n"}


def test_buttons_on_a_phone_are_44_pixels_high(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_label("Keep suggestion 1").click()
    controls = page.locator("button:visible, summary:visible, label:visible")
    assert min(controls.evaluate_all("all => all.map((one) => one.offsetHeight)")) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def answer_with(page, route_name, change):
    def answer(route):
        content = route.fetch().json()
        change(content)
        route.fulfill(json=content)

    page.route(re.compile(f"/{route_name}$"), answer, times=1)


def test_a_box_is_said_only_by_a_word_that_names_it_and_notes_show(page):
    def unname_the_cup(caption):
        for word in caption["alignment"]:
            word["role"] = "attribute" if word["objects"] == ["r1"] else word["role"]

    answer_with(page, "say", unname_the_cup)
    page.get_by_label("The whole picture").press("Shift+Enter")
    expect(page.locator("#spoken-notes")).to_have_text("Note: <i>scene</i> has no name")
    expect(page.locator("#nodes li:has(.mark) b")).to_have_text(["Box 1 (cup)"])
    page.get_by_label("Remove box 2").click()
    expect(page.locator("#spoken")).to_have_text("a cup")
    expect(page.locator("#nodes .mark, #spoken-notes li")).to_have_count(0)


def test_the_members_of_a_plural_are_lit_until_its_box_moves(page, fake):
    parts = [[85, 10, 110, 100], [120, 10, 150, 100]]
    answer_with(page, "captions", lambda result: result["captions"][1]["graph"]["objects"][0].update(parts=parts))
    set_option(page, "Prefix", "two")
    row = page.locator("#captions p").nth(1)
    expect(row).to_contain_text("two")
    row.hover()
    expect(page.locator(".preview-layer .part").last).to_have_attribute("x", "120")
    expect(page.locator(".preview-layer .part").last).to_have_css("stroke", FIRST_COLOUR)
    row.click()
    expect(page.locator(".own-layer .part")).to_have_count(2)
    page.get_by_label("Box 1 (<b>spoon</b>)").press("ArrowLeft")
    expect(page.locator("#spoken")).to_have_text("two a spoon near a cup")
    expect(page.locator(".own-layer .part")).to_have_count(0)


def test_what_release_0_2_stored_in_the_browser_opens(tab, fake, photo):
    record = json.loads((Path(__file__).parent / "releases" / "0.2" / "browser.json").read_text())
    tab.goto(fake.address)
    expect(tab.locator("#welcome")).to_be_visible()
    tab.evaluate(STORE, [record, list(photo.read_bytes())])
    tab.reload()
    expect(tab.locator("#kept p")).to_have_text([SPOON, "typed"])
    expect(tab.locator("#spoken")).to_have_text("a big cup")
    tab.click("#undo")
    expect(tab.locator("#spoken")).to_have_text(CUP)


def test_tags_are_shown_as_they_were_written(page):
    def as_tags(caption):
        caption["text"] = "a, cup"

    answer_with(page, "say", as_tags)
    page.get_by_label("Tags").check()
    expect(page.locator("#spoken")).to_have_text("a, cup")
    expect(page.locator("#spoken .object")).to_have_text(["a", "cup"])
