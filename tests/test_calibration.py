from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from outlens.calibration.calibration import Calibration
from outlens.calibration.drift import binomial_tail, find_drift
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals, patient_quantiles
from outlens.calibration.reference import Reference
from outlens.errors import UsageError

SHARES = {"a": 0.6, "b": 0.3, "gan": 0.1}
whole_numbers = st.lists(st.integers(-5, 5), min_size=1, max_size=40)


def draw(rng, sizes, *, names=SHARES, alike=0.0):
    """A scan for each patient. `alike` is the part of the variance that a patient's items share."""
    patient = np.repeat(np.arange(len(sizes)), sizes)
    components = {
        name: alike**0.5 * rng.normal(size=len(sizes))[patient] + (1 - alike) ** 0.5 * rng.normal(size=len(patient))
        for name in names
    }
    return Normals(components=components, patient=patient, scan=patient if max(sizes) > 1 else patient * 0 - 1)


def fitted(normals, rate=0.05):
    fusion = Fusion.fit(normals, shares={name: SHARES[name] for name in normals.components}, anatomy="a")
    return fusion, Calibration.fit(normals, fusion, rate=rate, fitted_fusion=True)


def false_alarms(sizes, *, held_out=None, fits=60, **kind):
    """The shares of new normal items, and of new cases, that are flagged, on average over many fits."""
    rng, items, cases = np.random.default_rng(0), [], []
    for _ in range(fits):
        normals = draw(rng, sizes, **kind)
        if held_out:
            normals.components["gan"][normals.patient >= held_out] = np.nan
        fusion, calibration = fitted(normals, 0.1)
        scores = fusion.parts(draw(rng, [sizes[0]] * 300, **kind).components).max(0)
        items.append(calibration.judge_items(scores)[1].mean())
        if calibration.cases:
            cases.append(np.mean(calibration.cases.p_values(scores.reshape(300, -1).max(1)) <= calibration.case_rate))
    return np.mean(items), np.mean(cases) if cases else None


@given(whole_numbers, whole_numbers)
def test_p_values_are_the_textbooks_even_with_ties(normal, new):
    reference = Reference.fit(np.array([normal], float), np.arange(len(normal)))
    expected = [(1 + sum(other >= score for other in normal)) / (1 + len(normal)) for score in new]
    np.testing.assert_allclose(reference.p_values(np.array(new, float)), expected, atol=1e-9)


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=40), st.floats(0.01, 0.5))
def test_whichever_normal_is_the_new_one_at_most_the_rate_are_flagged(scores, rate):
    scores, others = np.array(scores, float), np.arange(len(scores) - 1)
    p_values = [Reference.fit(np.delete(scores, new)[None], others).p_values(s) for new, s in enumerate(scores)]
    assert np.mean(np.array(p_values) <= rate) <= rate + 1e-9


@pytest.mark.parametrize(
    "design",
    [
        {"sizes": [1] * 99, "names": ["a"]},
        {"sizes": [1] * 100},
        {"sizes": [1] * 200, "held_out": 40},
        {"sizes": [4, 60, 8] * 12, "alike": 0.5, "names": ["a"]},
        {"sizes": [10] * 19, "alike": 0.5, "held_out": 4},
    ],
)
def test_the_false_alarm_rate_holds_on_new_patients(design):
    items, cases = false_alarms(**design)
    assert items == pytest.approx(0.1, abs=0.02)
    assert cases is None or cases < 0.125


def test_a_patient_has_one_say_however_many_items():
    scores, patient = np.array([0.0] * 97 + [1, 2, 3]), np.array([0] * 97 + [1, 2, 3])
    assert Reference.fit(scores[None], patient).tail == pytest.approx((1, 0.75, 0.5, 0.25))
    assert 1 < patient_quantiles(scores, patient, 0.5) < 2


def test_a_signal_known_only_on_held_out_patients_counts_as_if_on_all():
    parts = np.array([[1, 2, 3, 4], [9, 0, np.nan, np.nan]])
    reference = Reference.fit(parts, np.arange(4))
    assert dict(zip(reference.scores, reference.tail, strict=True))[9] == 0.5


@pytest.mark.parametrize(("count", "supported"), [(18, 1 / 19), (19, 0.05)])
def test_five_percent_takes_nineteen_cases(count, supported):
    _, calibration = fitted(draw(np.random.default_rng(0), [5] * count, names=["a"]))
    assert calibration.case_rate == pytest.approx(supported)
    assert (calibration.case_rate > calibration.rate) == (count == 18)
    highest = calibration.cases.scores[-1]
    flags = calibration.cases.p_values(np.array([highest, highest + 1e-6])) <= calibration.case_rate
    assert flags.tolist() == [False, True]


def test_a_single_held_out_patient_still_calibrates():
    normals = draw(np.random.default_rng(0), [30, 30])
    normals.components["gan"][30:] = np.nan
    _, calibration = fitted(normals)
    assert (calibration.patients, calibration.held_out_patients) == (2, 1)
    assert (calibration.item_rate, calibration.case_rate) == (0.05, pytest.approx(1 / 3))


def test_a_score_that_is_not_a_number_is_flagged_and_a_wrong_rate_refused():
    fusion, calibration = fitted(draw(np.random.default_rng(0), [1] * 40))
    scores, _ = fusion({"a": np.zeros(2), "b": np.array([0, np.nan]), "gan": np.zeros(2)})
    assert calibration.judge_items(scores)[1].tolist() == [False, True]
    for rate in (0, 0.6, np.nan):
        with pytest.raises(UsageError, match="false-alarm rate"):
            replace(calibration, rate=rate)


def test_signals_share_the_false_alarms_as_asked_whatever_their_units():
    rng = np.random.default_rng(0)

    def components():
        return {name: unit * rng.exponential(size=20_000) for name, unit in zip(SHARES, (1, 1e3, 1e-2), strict=True)}

    normals = Normals(components=components(), patient=np.arange(20_000), scan=np.full(20_000, -1))
    scores, signals = Fusion.fit(normals, shares=SHARES, anatomy="a")(components())
    raised = np.array(signals)[scores > np.quantile(scores, 0.95)]
    assert {name: np.mean(raised == name) for name in SHARES} == pytest.approx(SHARES, abs=0.06)


@pytest.mark.parametrize("name", SHARES)
def test_any_signal_raises_the_alarm_even_one_that_never_varied(name):
    normals = draw(np.random.default_rng(0), [1] * 100)
    normals.components["b"][:] = 0
    fusion, calibration = fitted(normals)
    scores, signals = fusion({other: np.array([0.0, 12 * (other == name), 20 * (other == name)]) for other in SHARES})
    assert calibration.judge_items(scores)[1].tolist() == [False, True, True]
    assert signals[1] == name and scores[2] > scores[1]


@given(st.integers(0, 60), st.integers(1, 60))
def test_drift_is_a_one_sided_binomial_test(flagged, passed):
    expected = binomtest(flagged, flagged + passed, 0.05, alternative="greater").pvalue
    assert binomial_tail(flagged, flagged + passed, 0.05) == pytest.approx(expected)
    assert (find_drift(flagged, flagged + passed, 0.05) is not None) == (expected < 0.01)


def test_drift_states_its_counts_and_needs_cases():
    assert find_drift(20, 100, 0.05).message.startswith("20 of 100 cases were flagged (20%)")
    assert find_drift(0, 0, 0.05) is None
