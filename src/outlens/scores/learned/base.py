"""A score that is fitted on normal images: a map of differences, each place scaled by what is normal there."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.scores.base import Comparison, Measure

Pooling = Literal["max", "mean"]
_SPREAD_FLOOR = 0.3
"""Of the mean spread. It keeps places where normals hardly vary from deciding the score."""


class LearnedScore(nn.Module, ABC):
    centre: Tensor
    spread: Tensor

    def __init__(self, side: int, pooling: Pooling) -> None:
        super().__init__()
        self.side, self.pooling = side, pooling
        self.register_buffer("centre", torch.zeros(side, side))
        self.register_buffer("spread", torch.ones(side, side))

    @abstractmethod
    def differences(self, comparison: Comparison) -> Tensor:
        """[batch, side, side]"""

    def forward(self, comparison: Comparison) -> Measure:
        return self.measure(self.differences(comparison))

    def measure(self, differences: Tensor) -> Measure:
        scaled = (differences - self.centre) / self.spread
        values = scaled.amax((1, 2)) if self.pooling == "max" else scaled.mean((1, 2))
        return Measure(values, scaled.clamp_min(0))

    def learn_scale(self, differences: Tensor) -> None:
        """From the differences of normal images."""
        centre, spread = smooth(torch.stack([differences.mean(0), differences.std(0)])[:, None])[:, 0]
        self.centre, self.spread = centre, spread + _SPREAD_FLOOR * spread.mean() + 1e-6


def smooth(maps: Tensor) -> Tensor:
    """Two 3×3 means in a row, which is close to a Gaussian of one pixel."""
    for _ in range(2):
        maps = functional.avg_pool2d(functional.pad(maps, (1, 1, 1, 1), "replicate"), 3, 1)
    return maps
