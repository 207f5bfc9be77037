from outlens.outputs.model_card.card import write_card
from outlens.outputs.model_card.curves import MOST_POINTS, draw_curves
from outlens.outputs.signals import MEANINGS
from tests.support.browser import open_browser, open_offline
from tests.support.models import normal_images, tiny_model, tiny_model_folder


def test_the_card_of_a_fit_opens_offline_and_holds_no_real_image():
    (card,) = tiny_model_folder().glob("*.html")
    model = tiny_model()
    with open_browser() as browser, open_offline(browser, card) as page:
        assert "level 50, width 350 HU" in page.inner_text("#preprocessing")
        assert "set to flag about 5%" in page.inner_text("#calibration")
        assert model.info["departures"][0] in page.inner_text("#departures")
        assert model.info["notes"][0] in page.inner_text("#limits")
        assert page.locator("#curves .curve").count() >= 2
        assert {image.get_attribute("alt").split()[0] for image in page.locator("img").all()} == {
            "Sample",
            "Reconstruction",
        }
        assert "Generated samples, above their reconstructions" in page.inner_text("#pictures")


def test_images_are_shown_when_given_and_problems_come_first_as_text(tmp_path):
    model, images = tiny_model(), normal_images(2)[:, None]
    model.info["health"]["problems"] = ["<b>It collapsed.</b>"]
    model.calibrations.clear()
    write_card(tmp_path / "card.html", model, images)
    page = (tmp_path / "card.html").read_text("utf-8")
    assert page.count("<img") == 16 + 2 + 2
    assert page.index("&lt;b&gt;It collapsed.") < page.index("<h2>Data")
    assert "no calibration" in page


def test_no_two_signals_share_a_name():
    assert len({meaning.name for meaning in MEANINGS.values()}) == len(MEANINGS)


def test_a_curve_is_thinned_and_passes_over_rows_without_its_number():
    rows = [{"images": n, "seconds": n, "loss": 2.0} | ({"penalty": 1.0} if n == 7 else {}) for n in range(5000)]
    loss, penalty = draw_curves(rows)
    assert (loss.last, loss.path.count(","), penalty.path.count(",")) == (2, MOST_POINTS, 1)
