import numpy as np
import pytest

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals
from outlens.calibration.organ import organ_span
from outlens.calibration.verdicts import EMPTY_MASK, judge_case

# A scan is written a character a slice, 10 mm apart, as (score, anatomy).
SLICES = {"o": (0.0, 0.0), "!": (50.0, 0.0), "x": (50.0, 50.0), ".": (0.0, 50.0)}


def calibrated(*, whole_cases, patients=200, slices=30):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(patients), slices)
    components = {name: rng.exponential(size=len(patient)) for name in ("score", "anatomy")}
    normals = Normals(components=components, patient=patient, scan=patient if whole_cases else patient * 0 - 1)
    fusion = Fusion.fit(normals, shares={"score": 1}, anatomy="anatomy")
    return fusion, Calibration.fit(normals, fusion, rate=0.05)


WITH_CASES, BY_RULE = calibrated(whole_cases=True), calibrated(whole_cases=False)


def judge(scan, mask=None, model=WITH_CASES):
    scores, anatomy = np.array([SLICES[mark] for mark in scan]).T
    in_mask = None if mask is None else [mark == "m" for mark in mask.ljust(len(scan))]
    components = {"score": scores, "anatomy": anatomy}
    return judge_case("volume", components, *model, positions_mm=10.0 * np.arange(len(scan)), in_mask=in_mask)


def judge_scores(scores, model):
    components = {"score": scores, "anatomy": np.zeros(len(scores))}
    return judge_case("volume", components, *model, positions_mm=np.arange(len(scores)))


@pytest.mark.parametrize(
    ("scan", "span"),
    [
        ("...oooooooo....", "   ########    "),
        ("..oooo..oooo...", "  ##########   "),
        ("o....oooooooo..", "     ########  "),
        ("oooooooo......oooo..", "##################  "),
        ("......ooo......", "               "),
        ("ooo.", "### "),
        ("....", "    "),
    ],
)
def test_the_organ_is_one_long_run_from_either_end(scan, span):
    familiar, expected = np.array(list(scan)) == "o", np.array(list(span)) == "#"
    positions = 10.0 * np.arange(len(scan))
    np.testing.assert_array_equal(organ_span(familiar, positions), expected)
    np.testing.assert_array_equal(organ_span(familiar[::-1], positions[::-1]), expected[::-1])


@pytest.mark.parametrize("model", [WITH_CASES, BY_RULE])
@pytest.mark.parametrize(
    ("scan", "mask", "flagged"),
    [
        pytest.param("xxxooooooooxxx", None, False, id="other regions do not count"),
        pytest.param("xxxoooo!oooxxx", None, True, id="one odd slice"),
        pytest.param("ooooooooxxxxxxoooo", None, True, id="a long anomaly within the organ"),
        pytest.param("xxxxxxxxxxxxxx", None, True, id="no organ"),
        pytest.param("xxxooooooooxxx", "   mmmmmmmm", False, id="a right mask"),
        pytest.param("xxxoooo!oooxxx", "   mm", True, id="a mask that is too small"),
        pytest.param("xxxooooooooxxx", "mm", True, id="a mask in the wrong place"),
        pytest.param("..xxxxxxxxxxxx", "mm", True, id="a small mask and no organ"),
        pytest.param("ooo........ooo", "   mmmmmmmm", True, id="a whole mask on another body region"),
        pytest.param("..............", None, True, id="another body region, with no slice that stands out"),
    ],
)
def test_which_slices_decide(scan, mask, flagged, model):
    assert judge(scan, mask, model).flagged is flagged


@pytest.mark.parametrize("scan", ["o", "oooooooo"])
def test_an_empty_mask_is_flagged_and_says_so(scan):
    verdict = judge(scan, "")
    assert (verdict.flagged, verdict.p_value, verdict.signal) == (True, None, EMPTY_MASK)
    assert verdict.message.startswith("The mask is empty.")


def test_without_a_calibration_there_is_a_score_and_no_verdict():
    verdict = judge("oo!o", model=(WITH_CASES[0], None))
    assert (verdict.score, verdict.p_value, verdict.flagged, verdict.item_flags) == (50, None, None, None)


@pytest.mark.parametrize("model", [WITH_CASES, BY_RULE])
@pytest.mark.parametrize("slices", [10, 300])
def test_a_scan_is_not_flagged_for_its_length(model, slices):
    rng = np.random.default_rng(1)
    assert np.mean([judge_scores(rng.exponential(size=slices), model).flagged for _ in range(400)]) < 0.09


def test_the_rule_flags_many_slightly_odd_slices_and_gives_no_p_value():
    slightly_odd = BY_RULE[1].items.quantile(0.96)
    few, many = (judge_scores(np.where(np.arange(100) < count, slightly_odd, 0), BY_RULE) for count in (8, 30))
    assert (few.flagged, many.flagged, many.p_value) == (False, True, None)
    assert "by rule" in many.message


def test_too_few_cases_say_what_rate_they_support():
    verdict = judge("oooo!ooo", model=calibrated(whole_cases=True, patients=4))
    assert (verdict.flagged, verdict.p_value) == (True, 0.2)
    assert "20.0%" in verdict.message


def test_where_no_organ_is_found_a_whole_mask_chooses_the_slices():
    verdict = judge("xxx........xxx", "   mmmmmmmm")
    assert verdict.counted.tolist() == [mark == "." for mark in "xxx........xxx"]
    assert (verdict.signal, verdict.p_value) == ("anatomy", pytest.approx(1 / 201))
