import pytest

from tests.support.browser import open_browser
from tests.support.serving import bright_scan, darkness_model, http_server
from tests.support.volumes import write_series

TOKEN = "a-token-of-some-length"
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


def test_a_series_shows_its_working_report_and_nothing_else_is_fetched(browser, tmp_path):
    files = write_series(tmp_path, bright_scan(spots=[2, 3])) + write_series(tmp_path / "other", bright_scan())
    with http_server(darkness_model()) as client, browser.new_page() as page:
        url, faults = str(client.base_url), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((url, "blob:", "data:")) or faults.append(sent.url))
        page.goto(url)
        page.set_input_files("#files", files)
        report = page.frame_locator("iframe")
        assert report.locator("#case-1 output").text_content().startswith("Slice 3 of 6")
        report.locator("#case-1 input[type=range]").press("End")
        assert report.locator("#case-1 output").text_content().startswith("Slice 6 of 6")
        report.locator("a[href='#case-1']").first.click()
        assert report.locator("#case-1:target img").first.evaluate("image => image.naturalWidth") > 0
        with page.expect_download() as download:
            page.click("#save")
        assert "Slice 3 of 6" in download.value.path().read_text(encoding="utf-8")
        assert not faults

        page.evaluate(DROP, ["<b>bad<b>.png", "no image"])
        page.wait_for_selector("#problem")
        assert page.text_content("#problem").startswith("<b>bad<b>.png was not judged. ")
        assert not page.locator("iframe").count()


def test_the_page_asks_for_the_token(browser, tmp_path):
    files = write_series(tmp_path, bright_scan())
    with http_server(darkness_model(), token=TOKEN) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.set_input_files("#files", files)
        assert "token is missing" in page.wait_for_selector("#problem").text_content()
        page.fill("#token", TOKEN)
        page.set_input_files("#files", files)
        assert page.frame_locator("iframe").locator(".case h3").text_content() == "upload"
