from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlens.errors import UsageError
from outlens.training.budget import Budget


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10m", Budget(seconds=600)),
        ("10 min", Budget(seconds=600)),
        ("1h30m", Budget(seconds=5400)),
        ("1.5H", Budget(seconds=5400)),
        ("2d5s", Budget(seconds=172805)),
        ("500kimg", Budget(images=500_000)),
        ("0.064kimg", Budget(images=64)),
        ("640img", Budget(images=640)),
    ],
)
def test_parse(text, expected):
    assert Budget.parse(text) == expected


@pytest.mark.parametrize(
    "text", ["", "10", "m", "-1m", "0s", "0kimg", "30m1h", "nans", "9" * 400 + "kimg", "9" * 400 + "s"]
)
def test_what_is_no_budget_is_refused(text):
    with pytest.raises(UsageError, match="budget"):
        Budget.parse(text)


def test_a_budget_has_one_unit():
    with pytest.raises(UsageError, match="seconds=1, images=1"):
        Budget(seconds=1, images=1)


@given(st.integers(1, 10**8))
def test_text_reads_back(amount):
    for budget in (Budget(images=amount), Budget(seconds=amount)):
        assert Budget.parse(str(budget)) == budget


@given(st.text("0123456789.dhmskig -", max_size=8))
def test_any_text_gives_a_budget_or_a_sentence(text):
    with suppress(UsageError):
        assert Budget.parse(text).amount > 0
