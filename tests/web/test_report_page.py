"""The HTML report, in Chromium."""

from dataclasses import replace

from fake_web import suggestions
from playwright.sync_api import expect

from diverse_asg.output import report
from diverse_asg.result import Diversity, Result


def test_the_report_fits_a_phone_and_shows_reviewed_results(tab, photo, violations):
    first, second, third = suggestions()
    captions = (first, second, replace(third, text="<b>typed</b>", alignment=(), confidence=None, edited=True))
    result = Result(str(photo), 160, 120, captions, Diversity(0.5, 0.75, 0.8, 0.1))
    picture = report.thumbnail_of(result.image)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.set_content(
        report.opening() + "".join(report.section(shown, picture) for shown in (result, replace(result, captions=())))
    )
    expect(tab.locator("li").last).to_have_text("<b>typed</b> (edited)")
    expect(tab.locator("section").last).to_contain_text("This photo has no captions.")
    expect(tab.locator("dt")).to_have_text(["Div-1", "Div-2", "Self-CIDEr", "mBLEU-4"])
    tab.locator("li").nth(1).click()
    picture = tab.locator("img").first.bounding_box()
    assert (tab.locator("svg:visible").bounding_box(), round(picture["width"] / picture["height"], 2)) == (
        picture,
        1.33,
    )
    expect(tab.locator("li").nth(1).get_by_text("spoon")).to_have_css(
        "color", tab.locator("svg:visible rect").first.evaluate("box => getComputedStyle(box).stroke")
    )
    assert (tab.evaluate("document.documentElement.scrollWidth"), violations()) == (360, [])
