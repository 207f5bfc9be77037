import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlens.evaluation.auroc import auroc, auroc_interval, balanced_auroc, roc_curve

tied_scores = st.lists(st.integers(0, 5), min_size=1, max_size=20)


@given(tied_scores, tied_scores)
def test_the_area_counts_every_pair_and_half_of_each_tie(normal, anomalous):
    expected = np.mean([(a > n) + (a == n) / 2 for n in normal for a in anomalous])
    false, true = roc_curve(normal, anomalous)
    assert auroc(normal, anomalous) == pytest.approx(expected)
    assert np.trapezoid(true, false) == pytest.approx(expected)


def test_the_interval_is_as_wide_as_theory_says():
    normal, anomalous = np.random.default_rng(0).normal(size=(2, 300))
    area, low, high = auroc_interval(normal, anomalous)
    assert low < area < high
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(601 / (12 * 300 * 300)), rel=0.15)


def test_copies_of_a_patients_slice_do_not_narrow_the_interval():
    normal, anomalous = np.random.default_rng(0).normal(size=(2, 10))
    patients = np.arange(10).repeat(30)
    copied = normal.repeat(30), anomalous.repeat(30)
    by_patient = auroc_interval(*copied, normal_patients=patients, anomalous_patients=patients)
    by_item = auroc_interval(*copied)
    assert by_patient == pytest.approx(auroc_interval(normal, anomalous))
    assert by_patient.high - by_patient.low > 4 * (by_item.high - by_item.low)


def test_a_set_of_one_patient_is_resampled_by_item():
    normal, anomalous = np.random.default_rng(0).normal(size=(2, 20))
    assert auroc_interval(normal, anomalous, anomalous_patients=["a"] * 20) == auroc_interval(normal, anomalous)


def test_under_sampling_keeps_the_mean_and_adds_spread():
    rng = np.random.default_rng(0)
    normal, anomalous = rng.normal(size=400), rng.normal(1, size=20)
    mean, spread = balanced_auroc(normal, anomalous)
    assert mean == pytest.approx(auroc(normal, anomalous), abs=0.03)
    assert spread > 0.01
    assert balanced_auroc(normal[:20], anomalous) == pytest.approx((auroc(normal[:20], anomalous), 0))


@pytest.mark.parametrize("normal", [[], [1, np.nan], [[1]]])
def test_scores_that_cannot_be_ranked_are_refused(normal):
    with pytest.raises(ValueError, match="normal"):
        auroc(normal, [1])
