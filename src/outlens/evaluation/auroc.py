"""The area under the ROC curve, with its uncertainty. Higher scores are more anomalous, and a tie counts half."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from outlens.results import Values

BOOTSTRAP_DRAWS = 1000
BALANCED_DRAWS = 50


class Interval(NamedTuple):
    """An AUROC and its 95% interval."""

    auroc: float
    low: float
    high: float


def auroc(normal: ArrayLike, anomalous: ArrayLike) -> float:
    """P(anomalous > normal) + ½ P(anomalous = normal)."""
    levels, normal_ranks, anomalous_ranks = _rank(normal, anomalous)
    return _area(np.bincount(normal_ranks, minlength=levels), np.bincount(anomalous_ranks, minlength=levels))


def auroc_interval(
    normal: ArrayLike,
    anomalous: ArrayLike,
    *,
    normal_patients: ArrayLike | None = None,
    anomalous_patients: ArrayLike | None = None,
    draws: int = BOOTSTRAP_DRAWS,
    seed: int = 0,
) -> Interval:
    """The AUROC with a percentile bootstrap interval.

    Each set is resampled by whole patients, as one patient's slices are far from independent. A set with no
    patients given, or with only one, is resampled by item, and its interval says nothing of other patients.
    """
    levels, normal_ranks, anomalous_ranks = _rank(normal, anomalous)
    rng = np.random.default_rng(seed)
    areas = [
        _area(np.bincount(normal_ranks, normal_weights, levels), np.bincount(anomalous_ranks, weights, levels))
        for normal_weights, weights in zip(
            _resample(len(normal_ranks), normal_patients, draws, rng),
            _resample(len(anomalous_ranks), anomalous_patients, draws, rng),
            strict=True,
        )
    ]
    low, high = np.quantile(areas, [0.025, 0.975])
    area = auroc(normal, anomalous)
    return Interval(area, min(float(low), area), max(float(high), area))


def balanced_auroc(normal: ArrayLike, anomalous: ArrayLike, *, seed: int = 0) -> tuple[float, float]:
    """The AUROC's mean and standard deviation with the larger set under-sampled to the size of the smaller."""
    sets = _scores(normal, "normal"), _scores(anomalous, "anomalous")
    size = min(map(len, sets))
    rng = np.random.default_rng(seed)
    areas = [auroc(*(rng.choice(scores, size, replace=False) for scores in sets)) for _ in range(BALANCED_DRAWS)]
    return float(np.mean(areas)), float(np.std(areas))


def roc_curve(normal: ArrayLike, anomalous: ArrayLike) -> tuple[Values, Values]:
    """The shares of normal and of anomalous items at or above each score, from (0, 0) to (1, 1)."""
    levels, *ranks = _rank(normal, anomalous)
    false, true = (np.append(0, np.bincount(r, minlength=levels)[::-1].cumsum()) / len(r) for r in ranks)
    return false, true


def _scores(scores: ArrayLike, name: str) -> Values:
    values = np.asarray(scores, np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a list of at least one score, not of shape {values.shape}")
    if np.isnan(values).any():
        raise ValueError(f"{name} holds a score that is not a number")
    return values


def _rank(normal: ArrayLike, anomalous: ArrayLike) -> tuple[int, NDArray[np.intp], NDArray[np.intp]]:
    """The number of distinct scores, and each item's place among them."""
    normal = _scores(normal, "normal")
    levels, ranks = np.unique(np.concatenate([normal, _scores(anomalous, "anomalous")]), return_inverse=True)
    return len(levels), ranks[: len(normal)], ranks[len(normal) :]


def _area(normal: NDArray, anomalous: NDArray) -> float:
    """The Mann-Whitney statistic, from each set's weight at each distinct score."""
    return float(anomalous @ (normal.cumsum() - normal / 2) / (normal.sum() * anomalous.sum()))


def _resample(count: int, patients: ArrayLike | None, draws: int, rng: np.random.Generator) -> Iterator[NDArray]:
    """For each draw, how many times it holds each item."""
    groups = np.arange(count)
    if patients is not None:
        names, members = np.unique(np.asarray(patients), return_inverse=True)
        if members.shape != (count,):
            raise ValueError(f"{members.size} patients were given for {count} scores")
        if len(names) > 1:
            groups = members
    size = int(groups.max()) + 1
    for _ in range(draws):
        yield np.bincount(rng.integers(size, size=size), minlength=size)[groups]
