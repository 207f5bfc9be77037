"""Structural dissimilarity (Wang et al. 2004), with scikit-image's defaults."""

import torch
import torch.nn.functional as F
from torch import Tensor

from outlens.scores.base import Comparison, Measure
from outlens.scores.levels import levels

WINDOW = 7
C1 = (0.01 * 255) ** 2
C2 = (0.03 * 255) ** 2


def ssim(comparison: Comparison) -> Measure:
    """1 − SSIM over the whole image: uniform 7×7 windows that lie wholly inside it, and sample covariances."""
    real, fake = comparison.shared(levels)
    # E[x²] − E[x]² cancels badly in single precision, less so around mid-grey.
    x, y = real - 127.5, fake - 127.5
    mean_x, mean_y, squares, product = _window_mean(torch.stack([x, y, x * x + y * y, x * y]))
    correction = WINDOW**2 / (WINDOW**2 - 1)
    variances = correction * (squares - mean_x**2 - mean_y**2)
    covariance = correction * (product - mean_x * mean_y)
    mean_x, mean_y = mean_x + 127.5, mean_y + 127.5
    # SSIM = (2·μx·μy + C1)·(2·σxy + C2) / ((μx² + μy² + C1)·(σx² + σy² + C2))
    similarity = (2 * mean_x * mean_y + C1) * (2 * covariance + C2) / ((mean_x**2 + mean_y**2 + C1) * (variances + C2))
    unlike = 1 - similarity.mean(1)
    maps = F.pad(unlike, (WINDOW // 2,) * 4, mode="replicate") if comparison.maps else None
    return Measure(unlike.mean((1, 2)), maps)


def _window_mean(planes: Tensor) -> Tensor:
    for axis in (-2, -1):
        length = planes.shape[axis] - WINDOW + 1
        total = planes.narrow(axis, 0, length).clone()
        for offset in range(1, WINDOW):
            total += planes.narrow(axis, offset, length)
        planes = total
    return planes / WINDOW**2
