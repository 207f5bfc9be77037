"""Scores that compare pixel values. In colour, each is the mean over the channels unless it says otherwise."""

import numpy as np
import torch
from torch import Tensor

from outlens.scores.base import Comparison, Measure
from outlens.scores.levels import body, levels, to_levels
from outlens.scores.settings import ScoreSettings


def wd(comparison: Comparison) -> Measure:
    """W₁ between the two sets of 0..255 values in the body: mean |sort(x) − sort(x̂)|. It ignores position."""
    real, fake = (images.cpu().numpy() for images in comparison.shared(levels))
    distances = [
        np.abs(np.sort(ours[:, mask]) - np.sort(theirs[:, mask])).mean(dtype=np.float64)
        for ours, theirs, mask in zip(real, fake, comparison.shared(body).cpu().numpy(), strict=True)
    ]
    return Measure(torch.tensor(distances, dtype=torch.float32, device=comparison.real.device))


def mse(comparison: Comparison, settings: ScoreSettings) -> Measure:
    """The mean squared error, in the reading that the settings choose."""
    return comparison.shared(body_mse if settings.mse == "body" else patch_mse)


def patch_mse(comparison: Comparison) -> Measure:
    """A_MSE = mean (x − x̂)² over the whole image, on [-1, 1]."""
    squares = (comparison.real - comparison.fake).square().mean(1)
    return Measure(squares.mean((1, 2)), squares)


def body_mse(comparison: Comparison) -> Measure:
    """mean (x − x̂)² inside the body, on 0..255."""
    real, fake = comparison.shared(levels)
    mask = comparison.shared(body)
    squares = (real - fake).square().mean(1) * mask
    return Measure(squares.sum((1, 2)) / mask.sum((1, 2)), squares)


def res(comparison: Comparison) -> Measure:
    """A_res = ‖m(x) − m(x̂)‖₂ / N, where m scales an image to [0, 1] and N counts its values in all channels."""
    difference = _min_max(comparison.real) - _min_max(comparison.fake)
    return Measure(difference.flatten(1).norm(dim=1) / difference[0].numel(), difference.abs().mean(1))


def psnr(real: Tensor, fake: Tensor) -> Tensor:
    """10·log10(255² / MSE) on 0..255, for images in [-1, 1]. It rates reconstructions: higher is closer."""
    return 10 * torch.log10(255**2 / (to_levels(real) - to_levels(fake)).square().mean((1, 2, 3)))


def _min_max(images: Tensor) -> Tensor:
    """A constant image becomes 0."""
    low, high = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    return (images - low) / (high - low).where(high > low, 1.0)
