import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from outlens.errors import UsageError
from outlens.fitting.facts import coverage
from outlens.fitting.split import FEWEST_OF_OTHERS, MIN_ITEMS, in_turns, split_by_patient


def patients(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


@given(st.lists(st.integers(1, 200), min_size=2, max_size=30), st.integers(0, 99))
def test_no_patient_is_divided_and_training_keeps_at_least_half(sizes, seed):
    assume(sum(sizes) >= MIN_ITEMS and sum(sizes) - max(sizes) >= FEWEST_OF_OTHERS)
    patient = patients(sizes)
    split = split_by_patient(patient, patient, rate=0.05, seed=seed)
    assert sorted([*split.train, *split.held_out]) == list(range(len(patient)))
    assert not set(patient[split.train]) & set(patient[split.held_out])
    assert FEWEST_OF_OTHERS <= len(split.held_out) <= len(split.train)


@pytest.mark.parametrize(
    ("count", "rate", "held"), [(40, 0.05, 20), (500, 0.05, 100), (10_000, 0.05, 1000), (300, 0.01, 100)]
)
def test_as_many_are_held_out_as_the_rate_needs(count, rate, held):
    assert len(split_by_patient(np.arange(count), np.full(count, -1), rate=rate, seed=0).held_out) == held


def test_too_few_items_are_refused():
    with pytest.raises(UsageError, match=r"at least 40 .* has 39"):
        split_by_patient(np.arange(39), np.arange(39), rate=0.05, seed=0)


@pytest.mark.parametrize("sizes", [[44, 1], [2000, 6, 6]])
def test_one_patient_and_a_few_stray_images_are_refused(sizes):
    with pytest.raises(UsageError, match=f"All but {sum(sizes[1:])} "):
        split_by_patient(patients(sizes), patients(sizes), rate=0.05, seed=0)


def test_a_small_patient_is_not_held_out_alone_where_a_larger_one_could_be():
    patient = patients([2, 100, 100])
    assert {len(split_by_patient(patient, patient, rate=0.05, seed=seed).held_out) for seed in range(12)} == {100}


def test_one_patient_is_split_by_item_and_the_promise_says_so():
    patient = np.zeros(100, int)
    split = split_by_patient(patient, patient, rate=0.05, seed=0)
    assert len(split.held_out) == 20
    assert (split.scan == -1).all()
    assert "one patient" in coverage(patient, patient, split.held_out)


def test_the_promise_says_when_patients_are_unknown_or_few():
    patient, everything = patients([10] * 6), np.arange(60)
    assert "name no patient" in coverage(patient, np.full(60, -1), everything)
    assert "too few" in coverage(patient, patient, everything[:20])
    assert "too few" not in coverage(patient, patient, everything)


def test_patients_take_turns():
    patient = patients([50, 2, 3])
    order = in_turns(patient, seed=1)
    assert sorted(order) == list(range(55))
    assert np.bincount(patient[order[:6]]).tolist() == [2, 2, 2]
