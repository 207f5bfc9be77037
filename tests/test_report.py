import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from outlens.outputs.pages import charts, pictures
from outlens.outputs.report import ReportBuilder, exhibits, selection
from outlens.readers.cases import Skipped
from tests.support.reports import CALIBRATION, MODEL, broken, case, picture, write_report

LIMIT = 20_000_000


def read(path):
    return " ".join(
        re.sub(r"<style.*?</style>|<script.*?</script>|<[^>]+>", "", path.read_text("utf-8"), flags=re.S).split()
    )


def card_names(path):
    return re.findall(r"<h3 [^>]+><bdi>(.*?)</bdi>", path.read_text("utf-8"))


def test_cases_are_ranked_whatever_order_they_come_in(tmp_path):
    cases = [case("b", 0), case("a", 0), case("odd", 2.5), case("long scan", [0, 2.6], kind="volume")]
    for order in (cases, cases[::-1]):
        assert card_names(write_report(tmp_path / "r.html", order)) == ["odd", "long scan", "a", "b"]
    assert "region gets. Keys" in read(tmp_path / "r.html")
    assert f"cannot fall below {CALIBRATION.cases.p_values(np.array(np.inf)):.2g}," in read(tmp_path / "r.html")


def test_a_verdict_names_its_signal_and_its_place_among_the_normals(tmp_path):
    text = read(write_report(tmp_path / "r.html", [case("odd", 9), case("usual", 0)]))
    assert "1 of 2 cases flagged" in text
    assert "Review this image. Raised by appearance: its shapes and textures" in text
    assert "higher than all the normal images" in text
    assert re.search(r"higher than (4[6-9]|5[0-4])% of the normal images", text)
    assert "set to flag about 5% of normal images" in text
    assert "The rate covers new patients." in text
    assert "not a medical device" in text


def test_a_flag_that_neither_the_score_nor_the_map_shows_is_explained(tmp_path):
    elsewhere = replace(case("chest", [1, 1.2], kind="volume"), flagged=True, signal="layout")
    for result, explained in ((elsewhere, True), (case("needle", [0, 9], kind="volume"), False)):
        text = read(write_report(tmp_path / "r.html", [result]))
        assert ("Its score alone would pass" in text) == ("The map does not show" in text) == explained
    assert "score 9 · flagged for appearance" in text


def test_flagged_slices_stand_beside_the_number_expected(tmp_path):
    text = read(write_report(tmp_path / "r.html", [case("scan", [2] * 30 + [0] * 10, kind="volume")]))
    assert "30 of its 40 counted slices are flagged; a normal scan averages 2.0." in text


def test_the_drawn_threshold_is_where_flags_begin():
    threshold = charts.NormalScores.of(CALIBRATION.items, CALIBRATION.rate).threshold
    assert CALIBRATION.judge_items(np.array([threshold, threshold + 1e-9]))[1].tolist() == [False, True]


def test_what_was_not_judged_is_never_called_not_flagged(tmp_path):
    partly = replace(case("torn", [0, 1, 0, 0], kind="slide"), status="error", flagged=None, p_value=None)
    unread = replace(partly.items[3], score=None, p_value=None, flagged=None, counted=False)
    partly = replace(partly, items=(*partly.items[:3], unread), pictures=partly.pictures[:1])
    text = read(write_report(tmp_path / "r.html", [broken("cut"), partly]))
    assert "No case could be judged" in text
    assert "The file is cut short." in text
    assert "This slide has no verdict, as 1 tile could not be judged" in text
    assert "Not flagged" not in text


def test_without_a_calibration_there_is_no_verdict(tmp_path):
    scan = case("scan", [1, 5], kind="volume")
    items = tuple(replace(item, p_value=None, flagged=None) for item in scan.items)
    text = read(write_report(tmp_path / "r.html", [replace(scan, items=items, flagged=None)], projector="paper"))
    assert "1 case scored, without verdicts" in text
    assert "not flagged" not in text.lower()


@pytest.mark.parametrize(("shift", "findings"), [(0, 0), (2, 1)])
def test_drift_is_one_finding(tmp_path, shift, findings):
    cases = (case(f"{n}", shift + score) for n, score in enumerate(np.linspace(-1.5, 1.5, 40)))
    assert read(write_report(tmp_path / "r.html", cases)).count("has drifted") == findings


def test_a_resumed_run_needs_only_the_pictures_that_were_kept(tmp_path):
    scans = [case(f"scan {n}", np.sin(np.arange(60)) - n, kind="volume") for n in range(6)]
    builder = ReportBuilder(MODEL)
    kept = [builder.add(scan) for scan in scans]
    again = ReportBuilder(MODEL)
    thinned = [replace(s, pictures=[p for p in s.pictures if p.item in k]) for s, k in zip(scans, kept, strict=True)]
    assert [again.add(scan) for scan in thinned] == kept
    assert len(kept[0]) == 60 > len(kept[-1])
    assert min(kept[-1]) < 10 and max(kept[-1]) > 50


def test_100_000_images_fit_and_only_shown_pictures_are_encoded(tmp_path, monkeypatch):
    encoded = []
    monkeypatch.setattr(exhibits, "data_uri", lambda image: encoded.append(1) or pictures.data_uri(image))
    one = case("image", 9, pictures=[picture(0, side=256, channels=3)])
    scores = np.random.default_rng(0).uniform(5, 9, 100_000).tolist()
    cases = (replace(one, case=f"{n}" + '"' * 150, score=score) for n, score in enumerate(scores))
    path = write_report(tmp_path / "r.html", cases, skipped=(Skipped("x", "a localizer"),) * 3)
    assert path.stat().st_size < LIMIT
    assert len(encoded) == 3 * len(card_names(path))
    assert card_names(path)[0].startswith(f"{np.argmax(scores)}&")
    assert "98,000 lower-ranked cases, of which 98,000 flagged" in read(path)
    assert "3 × a localizer" in read(path)


def test_hundreds_of_scans_of_noise_fit(tmp_path):
    noise = picture(0, side=256)
    scan = case("scan", np.sin(np.arange(400)), kind="volume", pictures=[replace(noise, item=n) for n in range(400)])
    ranking = selection.Ranking()
    scans = [replace(scan, case=f"{n}", score=-n) for n in range(250)]
    for result in scans:
        ranking.add(result)
    assert sum(len(card.exhibit.frames) for card in ranking.cards()) < 800
    path = write_report(tmp_path / "r.html", scans)
    assert path.stat().st_size < LIMIT
    assert re.search(r"\d+ of 400 slices pictured", read(path))


def test_one_slide_of_100_000_tiles_is_small(tmp_path):
    path = write_report(tmp_path / "r.html", [case("slide", np.linspace(-3, 3, 100_000), kind="slide")])
    assert path.stat().st_size < 500_000
    assert "12 of 100,000 tiles pictured" in read(path)


def test_maps_share_one_scale_whose_lightness_only_rises():
    levels = pictures.map_levels(np.array([[0, 1], [4, np.nan]], np.float32), 2)
    assert levels.tolist() == [[0, 128], [204, 255]]
    ramp = np.arange(0, 256, 5, dtype=np.uint8)[None]
    assert (np.diff(pictures.grey(pictures.coloured_map(ramp, np.zeros_like(ramp)))[0].astype(int)) >= 0).all()


def test_the_report_does_not_import_matplotlib():
    code = "import sys, outlens.outputs.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_unhealthy_model_is_named_before_its_verdicts(tmp_path, monkeypatch):
    monkeypatch.setitem(MODEL.info, "health", {"problems": ["The GAN is undertrained."]})
    text = read(write_report(tmp_path / "r.html", [case("usual", 0)]))
    assert text.index("The GAN is undertrained.") < text.index("within the range")


def test_a_tile_larger_than_its_slide_is_marked_on_the_slide():
    (tile,) = case("tiny", [1], kind="slide").items
    assert exhibits.Overview("", "", (30, 400)).centre(tile) == (50, 12.5)
