"""The scores that f-AnoGAN and pg-AnoGAN were published with. Each takes the map of its pixel term."""

from outlens.scores.base import Comparison, Measure
from outlens.scores.features import disc
from outlens.scores.latents import origin
from outlens.scores.pixels import patch_mse, res

KAPPA = 1.0
ALPHA = 0.05


def f_anogan(comparison: Comparison) -> Measure:
    """A_MSE + κ·A_D, with A_MSE on [-1, 1] whichever reading the `mse` column has."""
    pixels = comparison.shared(patch_mse)
    return Measure(pixels.values + KAPPA * comparison.shared(disc).values, pixels.maps)


def pg_anogan(comparison: Comparison) -> Measure:
    """α·A_res + (1 − α)·A_0."""
    pixels = comparison.shared(res)
    return Measure(ALPHA * pixels.values + (1 - ALPHA) * origin(comparison).values, pixels.maps)
