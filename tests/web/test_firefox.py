"""The main path of both pages in Firefox. Playwright drives only a build of its own, so this uses Selenium."""

import shutil
import zipfile

import pytest
from fake_web import BIG, CUP, SPOON, entries, texts
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from diverse_asg.graph import read_graphs

FIREFOX, DRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
pytestmark = pytest.mark.skipif(not (FIREFOX and DRIVER), reason="needs Firefox and geckodriver on PATH")


class Firefox(webdriver.Firefox):
    def until(self, condition, message=""):
        return WebDriverWait(self, 60, 0.1).until(lambda _: condition(), message)

    def shows(self, selector, *expected):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        self.until(lambda: self.execute_script(script, selector) == list(expected), f"{selector} lacks {expected}")

    def find(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def press(self, *keys):
        ActionChains(self).send_keys(*keys).perform()

    def chord(self, modifier, key):
        ActionChains(self).key_down(modifier).send_keys(key).key_up(modifier).perform()

    def downloaded(self, button, name):
        self.find(button).click()
        file = self.downloads / name
        self.until(lambda: file.exists() and file.stat().st_size and not list(self.downloads.glob("*.part")))
        return file


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    options, downloads = webdriver.FirefoxOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = FIREFOX
    for argument in ("--headless", "--width=1280", "--height=900"):
        options.add_argument(argument)
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "focusmanager.testmode": False,  # so that a tab loses the focus as it does for a person
    }
    for name, value in preferences.items():
        options.set_preference(name, value)
    with Firefox(options, webdriver.FirefoxService(DRIVER)) as driver:
        driver.downloads = downloads
        yield driver


def test_drawing(firefox, fake, photo):
    firefox.get(fake.address)
    firefox.until(firefox.find("#welcome").is_displayed)
    firefox.find("#file").send_keys(f"{photo}\n{photo}")
    firefox.shows("#spoken", CUP)
    picture = firefox.find("#picture image")
    scale = picture.rect["width"] / 160
    drag = ActionChains(firefox, duration=0).move_to_element_with_offset(picture, int(10 * scale), int(-30 * scale))
    drag.key_down(Keys.SHIFT).click_and_hold().move_by_offset(int(50 * scale), int(60 * scale)).release()
    drag.key_up(Keys.SHIFT).perform()
    firefox.chord(Keys.ALT, "l")
    firefox.press("ladle", Keys.ENTER)
    firefox.shows("#spoken", "a cup near a ladle")
    [graph] = read_graphs(firefox.downloaded("#save", "photo.graph.json"))
    assert (graph.objects[1].box, graph.links) == (pytest.approx((90, 30, 140, 90), abs=2), [(0, 1)])
    firefox.find("#keep-spoken").click()
    firefox.find("#next").click()
    firefox.shows("#spoken", CUP)
    firefox.find("[aria-label='Keep suggestion 2']").click()
    firefox.refresh()
    firefox.shows("#kept p", SPOON)
    with zipfile.ZipFile(firefox.downloaded("#download", "captions.zip")) as archive:
        assert [archive.read(name).decode() for name in archive.namelist()] == ["a cup near a ladle\n", f"{SPOON}\n"]
    firefox.shows("#error", "")


def test_a_review(firefox, fake_review, results):
    firefox.get(fake_review.address)
    firefox.shows("#kept p", CUP, SPOON, BIG)
    firefox.press(Keys.ENTER, " of dar")
    review = firefox.current_window_handle
    firefox.execute_script("addEventListener('blur', () => (document.title = 'left'))")
    firefox.switch_to.new_window("tab")
    firefox.switch_to.window(review)
    firefox.until(lambda: firefox.title == "left")
    firefox.press("k cocoa", Keys.ENTER, Keys.DOWN, Keys.DELETE, "k", Keys.ENTER, " on wood", Keys.ENTER)
    firefox.shows("#kept p", "a cup on wood", SPOON, BIG)
    firefox.chord(Keys.ALT, "g")
    firefox.press("+")
    firefox.shows("#spoken", "a big cup")
    firefox.find("#replace-spoken").click()
    firefox.press("/", "spoon", Keys.TAB * 3, "fork", Keys.ENTER)
    firefox.shows("#status", "Changed the captions of 3 photos.")
    firefox.find("#undo-captions").click()
    firefox.shows("#status", "Undid a change to 3 photos.")
    firefox.find("#reviewed").click()
    firefox.press(" ok, a fork")
    firefox.shows("#status", "Saved.")
    assert texts(results) == [[CUP, SPOON, BIG], ["a cup of dark cocoa", BIG], ["a big cup", SPOON, BIG]]
    assert [entry.get("reviewed") for entry in entries(results)] == [None, True, False]
