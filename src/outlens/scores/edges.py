"""The pathology paper's score: a generator that cannot draw a tissue blurs it, and so loses edges."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from outlens.scores.base import Comparison, Measure
from outlens.scores.levels import real_grey, to_grey
from outlens.scores.settings import ScoreSettings

MAP_WINDOW = 9
"""Edges are one pixel wide and seldom coincide, so their maps give the density in a window of this side."""


def canny(comparison: Comparison, settings: ScoreSettings) -> Measure:
    """A_Canny = edge pixels of x − edge pixels of x̂, with its sign."""
    lost = _edge_pixels(comparison.shared(real_grey), settings) - _edge_pixels(to_grey(comparison.fake), settings)
    # Rounding to 8 bits would turn a reconstruction that is not a number into an ordinary count.
    drawn = comparison.fake.isfinite().flatten(1).all(1)
    return _count(lost.to(drawn.device).where(drawn[:, None, None], torch.nan), maps=comparison.maps)


def edges(comparison: Comparison, settings: ScoreSettings) -> Measure:
    """The edge pixels of x alone: the baseline that needs no GAN."""
    found = _edge_pixels(comparison.shared(real_grey), settings)
    return _count(found.to(comparison.real.device), maps=comparison.maps)


def find_edges(plane: NDArray[np.uint8], settings: ScoreSettings) -> NDArray[np.bool_]:
    """A Gaussian blur, then Canny's detector with a 3×3 Sobel and the sum of absolute derivatives."""
    blurred = cv2.GaussianBlur(plane, (settings.canny_kernel, settings.canny_kernel), settings.canny_sigma)
    return cv2.Canny(blurred, settings.canny_low, settings.canny_high) > 0


def _edge_pixels(planes: Sequence[NDArray[np.uint8]], settings: ScoreSettings) -> Tensor:
    return torch.from_numpy(np.stack([find_edges(plane, settings) for plane in planes])).float()


def _count(pixels: Tensor, *, maps: bool) -> Measure:
    density = F.avg_pool2d(pixels, MAP_WINDOW, 1, MAP_WINDOW // 2, count_include_pad=False) if maps else None
    return Measure(pixels.sum((1, 2)), density)
