"""A score that is fitted on normal images: a map of differences, each place scaled by what is normal there."""

from abc import ABC, abstractmethod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.scores.backbone import Backbone
from outlens.scores.base import Comparison, Measure
from outlens.scores.learned.descriptors import Sight

_SPREAD_FLOOR = 0.3
"""Of the mean spread. It keeps places where normals hardly vary from deciding the score."""


class LearnedScore(nn.Module, ABC):
    """Its value is the mean of the `top` share of the places: 0 takes the highest alone, and 1 takes them all."""

    centre: Tensor
    spread: Tensor

    def __init__(self, side: int, top: float) -> None:
        super().__init__()
        self.side, self._pooled = side, max(1, round(top * side**2))
        self.register_buffer("centre", torch.zeros(side, side))
        self.register_buffer("spread", torch.ones(side, side))

    @abstractmethod
    def differences(self, comparison: Comparison) -> Tensor:
        """[batch, side, side]"""

    def forward(self, comparison: Comparison) -> Measure:
        return self.measure(self.differences(comparison))

    def measure(self, differences: Tensor) -> Measure:
        scaled = (differences - self.centre) / self.spread
        values = scaled.flatten(1).topk(self._pooled).values.mean(1)
        # Where one place decides, the rest of the map is mostly noise, which the square pushes down.
        return Measure(values, scaled.clamp_min(0) ** (2 if self._pooled == 1 else 1))

    def learn_scale(self, differences: Tensor, *, by_place: bool = True) -> None:
        """From the differences of normal images."""
        moments = torch.stack([differences.mean(0), differences.std(0)])[:, None]
        if not by_place:
            moments = moments.mean((2, 3), keepdim=True).expand_as(moments)
        centre, spread = smooth(moments)[:, 0]
        self.centre, self.spread = centre, spread + _SPREAD_FLOOR * spread.mean() + 1e-6


class Remembered(LearnedScore):
    """One that compares descriptors of the input, each of `length` numbers, with what it kept of the normals'."""

    def __init__(self, side: int, top: float, length: int) -> None:
        super().__init__(side, top)
        self.length = length

    @abstractmethod
    def describe(self, sight: Sight) -> Tensor:
        """[batch, side, side, length]"""

    @abstractmethod
    def compare(self, descriptors: Tensor) -> Tensor:
        """Their differences."""

    @abstractmethod
    def learn(self, descriptors: Tensor, patient: Tensor, rng: torch.Generator) -> Tensor:
        """Learn from normal images, and return their differences, each from the other patients alone."""

    def differences(self, comparison: Comparison) -> Tensor:
        return self.compare(self.describe(comparison.shared(_sight)))


def _sight(comparison: Comparison) -> Sight:
    return Sight(comparison.real, cast(Backbone, comparison.backbone))


def smooth(maps: Tensor) -> Tensor:
    """Two 3×3 means in a row, which is close to a Gaussian of one pixel."""
    for _ in range(2):
        maps = functional.avg_pool2d(functional.pad(maps, (1, 1, 1, 1), "replicate"), 3, 1)
    return maps
