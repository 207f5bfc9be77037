import math

import pytest

from outlens.errors import UsageError
from outlens.training.recipe import Recipe


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("batch", 0),
        ("lr", math.nan),
        ("gamma", -1),
        ("mixing", 2),
        ("betas", (0, 1)),
        ("ada", "on"),
        ("precision", "fp16"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UsageError, match=f"{name} must be"):
        Recipe(**{name: value})


def test_gamma_follows_the_formula_unless_given():
    assert Recipe(gamma=None).r1_weight(64) == pytest.approx(0.0256)
    assert Recipe(gamma=0).r1_weight(64) == 0


def test_transfer_speeds_ada_up_and_drops_the_ramp():
    assert Recipe(ema_rampup=0.05).for_transfer() == Recipe(ada_kimg=100)
