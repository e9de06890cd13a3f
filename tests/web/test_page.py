"""The page in real Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from diverse_asg.graph import read_graphs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def opened(browser, address, photo, captions):
    with browser.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: address in request.url or faults.append(request.url))
        page.goto(address)
        page.set_input_files("#file", photo)
        expect(page.locator("#captions li")).to_have_count(captions)
        expect(page.locator("#spoken")).not_to_be_empty()
        yield page
        assert faults == []


@pytest.fixture
def page(browser, address, photo):
    with opened(browser, address, photo, 10) as page:
        yield page


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return read_graphs(download.value.path())[0]


def drag(page, start, end):
    frame = page.locator("#picture image").bounding_box()
    for (x, y), act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(frame["x"] + frame["width"] * x / 160, frame["y"] + frame["height"] * y / 120, steps=3)
        act()


def test_pointing_at_a_caption_lights_its_graph(page, captioner, photo):
    caption = captioner.caption(photo).captions[3]
    row = page.locator("#captions button").nth(3)
    row.hover()
    expect(row).to_have_text(caption.text)
    expect(page.locator("#picture .box")).to_have_count(len(caption.graph.objects))
    expect(page.locator("#picture .arrow")).to_have_count(len(caption.graph.relations))
    first = caption.graph.objects[0].id
    assert row.locator(".c0").all_inner_texts() == [word.word for word in caption.alignment if word.objects == (first,)]


def test_drawing_with_the_mouse(page, captioner, photo):
    page.click("#clear")
    drag(page, (5, 10), (70, 100))
    page.keyboard.down("Shift")
    drag(page, (85, 10), (150, 100))
    page.keyboard.up("Shift")
    page.get_by_label("Add an attribute to box 2").click()
    page.get_by_label("Turn round the arrow from 1 to 2").click()
    graph = saved(page)
    assert (graph.links, [entry.attributes for entry in graph.objects]) == ([(1, 0)], [0, 1])
    assert graph.objects[0].box == pytest.approx((5, 10, 70, 100), abs=1)
    expect(page.locator("#spoken")).to_have_text(captioner.caption(photo, graph=graph).captions[0].text)
    page.click("#undo")
    assert saved(page).links == [(0, 1)]
    page.click("#clear")
    page.locator("#picture .region").last.click()
    assert saved(page).objects[0].box in {entry.box for entry in captioner.graph(photo).objects}


def test_drawing_with_the_keyboard(page):
    page.locator("#clear").press("Enter")
    page.locator("#add").press("Enter")
    for key in ("ArrowLeft", "Shift+ArrowDown", "+", "+", "-"):
        page.keyboard.press(key)
    page.get_by_label("The whole picture").press("Shift+Enter")
    page.get_by_label("Arrow from 1 to 2: turn round").press("Enter")
    for key in ("Delete", "Control+z"):
        page.keyboard.press(key)
    graph = saved(page)
    assert (graph.objects[0].box, graph.objects[0].attributes, graph.links) == ((52, 42, 100, 81), 1, [(1, 0)])


def test_a_bad_file_is_explained_and_loses_nothing(page):
    page.set_input_files("#file", {"name": "<b>x.jpg", "mimeType": "image/jpeg", "buffer": b"no"})
    expect(page.locator("#status.error")).to_contain_text("not a picture")
    expect(page.locator("#captions li")).to_have_count(10)


def test_names_confidence_and_notes_are_shown_as_text(browser, fake, photo):
    fake.regions[0]["name"], fake.regions[1]["name"] = "cup", "<b>spoon</b>"
    with opened(browser, fake.address, photo, 1) as page:
        tag, spoon = page.locator(".name-tag"), page.get_by_label("Region at 85, 10, 150, 100 (<b>spoon</b>)")
        expect(page.locator(".confidence")).to_have_text(["83% confidence"] * 2)
        expect(page.locator("#notes")).to_have_text("Note: <i>a guess</i>")
        page.get_by_label("Box 1 (cup)").focus()
        expect(tag).to_have_text("cup")
        spoon.hover()
        expect(tag).to_have_text("<b>spoon</b>")
        spoon.click()
        expect(page.locator("#nodes b")).to_have_text(["Box 1 (cup)", "Box 2 (<b>spoon</b>)"])
        page.get_by_label("Box 1 (cup)").press("ArrowDown")
        expect(page.locator("#nodes b")).to_have_text(["Box 1", "Box 2 (<b>spoon</b>)"])


def test_a_newer_edit_aborts_the_older(browser, fake, photo):
    with opened(browser, fake.address, photo, 1) as page:
        expect(page.locator("#nodes b")).to_have_text(["Box 1"])
        more = page.get_by_label("Add an attribute to box 1")
        fake.free.clear()
        fake.busy.clear()
        more.click()
        assert fake.busy.wait(20)
        for _ in range(5):
            with page.expect_event("requestfailed"):
                more.click()
        expect(page.locator("#status.error")).to_have_count(0)
        fake.free.set()
        expect(page.locator("#spoken")).to_have_text("6-attributes")
