import numpy as np
import pytest

from tests.support.browser import open_browser, open_offline
from tests.support.reports import broken, case, write_report

NAMES = ['<img src=x onerror="alert(1)">', "</script><b>&amp;", "=1+1 {{ 7 * 7 }}", "Müller 肝臓"]


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    slices = np.zeros(20)
    slices[[0, 1, 11]] = 30, 30, 9
    cases = [
        case("scan", slices, kind="volume", beyond=(0, 1)),
        case("slide", np.linspace(0, 8, 25), kind="slide"),
        *(case(name, -n) for n, name in enumerate(NAMES)),
        broken("a\u202eb\udcff", NAMES[0]),
    ]
    return write_report(tmp_path_factory.mktemp("report") / "report.html", cases)


def test_names_stay_text_and_every_picture_loads_offline(browser, report):
    with open_offline(browser, report) as page:
        assert page.locator(".case h3").all_text_contents() == ["scan", "slide", *NAMES]
        assert page.locator("#not-judged td").all_text_contents() == ["a\\u202eb\\udcff", "Not judged", NAMES[0]]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 20


def test_the_keyboard_reaches_every_slice_and_tile(browser, report):
    with open_offline(browser, report) as page:
        label, image = page.locator("#case-1 output"), page.locator("#case-1 img").first
        worst = image.get_attribute("src")
        assert label.text_content() == "Slice 12 of 20 at 28 mm · score 9 · flagged for appearance"
        for key in ("j", "ArrowRight"):
            page.keyboard.press(key)
        assert label.text_content().startswith("Slice 13 of 20")
        assert image.get_attribute("src") != worst
        page.keyboard.press("ArrowLeft")
        assert image.get_attribute("src") == worst
        for key in ("Tab", "Tab", "Home"):
            page.keyboard.press(key)
        assert label.text_content().endswith("beyond the organ, does not count")
        assert page.locator("#case-1 .trace .marker").get_attribute("d") == "M25 0V100"
        for key in ("j", "Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        assert page.locator("#case-2 output").text_content().startswith("Tile 2 at x 300, y 400")


def test_the_pointer_picks_a_slice_and_the_filter_finds_a_case(browser, report):
    with open_offline(browser, report) as page:
        trace = page.locator("#case-1 .trace")
        trace.click(position={"x": 0.225 * trace.bounding_box()["width"], "y": 20})
        assert page.locator("#case-1 output").text_content().startswith("Slice 5 of 20")
        page.get_by_role("searchbox").fill("müll")
        assert page.locator(".ranking tbody tr:visible bdi").all_text_contents() == [NAMES[3]]


def test_it_reads_on_a_phone_with_no_script(browser, report):
    with open_offline(browser, report, java_script_enabled=False, viewport={"width": 390, "height": 800}) as page:
        assert page.locator("#case-1 img").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
