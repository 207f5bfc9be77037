"""The geometry of small SVG charts. Each is drawn in a box 1000 wide and 100 high, which the page stretches."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from outlens.calibration.reference import Reference

WIDTH, HEIGHT = 1000, 100
NORMAL_BINS = 48


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, values: ArrayLike, *, below: float = 0.0, above: float = 0.0) -> Self:
        """The range of the values, with margins as shares of it."""
        low, high = float(np.min(values)), float(np.max(values))
        if low == high:
            return cls(low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2)
        return cls(low - below * (high - low), high + above * (high - low))

    def __call__(self, values: ArrayLike) -> np.ndarray:
        """From 0 to 1. What lies outside goes to the nearer end."""
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)


def bars(heights: ArrayLike, *, gap: float = 0.0) -> str:
    """A path of equally wide bars, for heights from 0 to 1. A NaN leaves its place empty."""
    heights = np.asarray(heights, float)
    step = WIDTH / len(heights)
    return "".join(
        f"M{(place + gap / 2) * step:.1f} {HEIGHT}V{HEIGHT * (1 - height):.0f}h{step * (1 - gap):.1f}V{HEIGHT}z"
        for place, height in enumerate(heights)
        if height > 0
    )


def line(x: ArrayLike, y: ArrayLike) -> str:
    """A path through points from 0 to 1."""
    points = np.column_stack([WIDTH * np.asarray(x), HEIGHT * (1 - np.asarray(y))])
    return "M" + " ".join(f"{across:.1f},{down:.1f}" for across, down in points)


@dataclass(frozen=True)
class NormalScores:
    """The normals' histogram, and the score above which a flag is raised."""

    reference: Reference
    threshold: float
    scale: Scale
    path: str

    @classmethod
    def of(cls, reference: Reference, rate: float) -> Self:
        scores = np.array(reference.scores)
        passing = scores[reference.p_values(scores) > reference.supported_rate(rate)]
        threshold = float(passing.max(initial=scores[0]))
        scale = Scale.around([scores[0], max(threshold, reference.quantile(0.99))], below=0.05, above=0.5)
        mass = np.histogram(scale(scores), NORMAL_BINS, (0, 1), weights=-np.diff([*reference.tail, 0]))[0]
        return cls(reference, threshold, scale, bars(mass / mass.max(), gap=0.15))

    def share_below(self, score: float) -> float:
        return 1 - [*self.reference.tail, 0.0][int(np.searchsorted(self.reference.scores, score))]
