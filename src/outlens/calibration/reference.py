"""Conformal p-values: how often normal scores reach a given one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.calibration.normals import patient_weights
from outlens.results import Values


@dataclass(frozen=True)
class Reference:
    """The normal scores as a step function.

    Attributes:
        scores: Distinct and rising.
        tail: The share of normals at or above each score, each patient weighing the same.
        size: The effective number of normals, 1 / Σ weight². With equal weights it is their count.
    """

    scores: tuple[float, ...]
    tail: tuple[float, ...]
    size: float

    def __post_init__(self) -> None:
        if not self.scores or len(self.scores) != len(self.tail) or np.any(np.diff(self.scores) <= 0):
            raise ValueError("a reference needs rising scores, each with its tail share")
        if not self.size > 0 or not all(0 <= share <= 1 for share in self.tail):
            raise ValueError("a reference needs a positive size and tail shares from 0 to 1")

    @classmethod
    def fit(cls, parts: Values, patient: NDArray[np.integer]) -> Self:
        """From each signal's part of the score, [signals, normals], with NaN where a signal saw that patient.

        With F the highest of the signals known for everyone and M the highest of all,
        P(M ≥ s) = P(F ≥ s) + P(M ≥ s > F). The first term uses every patient, the second the held-out ones.
        """
        held_out = ~np.isnan(parts).any(axis=0)
        highest = parts[:, held_out].max(axis=0)
        cross_fitted = parts[~np.isnan(parts).any(axis=1)].max(axis=0, initial=-np.inf)
        everyone, held = patient_weights(patient), patient_weights(patient[held_out])
        scores = np.unique(np.concatenate([highest, cross_fitted[np.isfinite(cross_fitted)]]))
        tail = (
            _mass_at_or_above(cross_fitted, everyone, scores)
            + _mass_at_or_above(highest, held, scores)
            - _mass_at_or_above(cross_fitted[held_out], held, scores)
        )
        tail = np.maximum.accumulate(tail[::-1])[::-1].clip(0, 1)
        weights = everyone if np.isfinite(cross_fitted).all() else held
        return cls(tuple(scores.tolist()), tuple(tail.tolist()), round(float(1 / np.square(weights).sum()), 6))

    @cached_property
    def _steps(self) -> tuple[Values, Values]:
        return np.array(self.scores), np.array([*self.tail, 0.0])

    @cached_property
    def _step_p_values(self) -> Values:
        return np.round((1 + self.size * self._steps[1]) / (1 + self.size), 12)

    def p_values(self, scores: Values) -> Values:
        """p = (1 + normals at or above the score) / (1 + normals)."""
        return self._step_p_values[self._steps[0].searchsorted(scores)]

    def supported_rate(self, rate: float) -> float:
        """The rate asked for or, with too few normals, that of flagging what lies beyond them all."""
        return max(rate, float(self.p_values(np.array(np.inf))))

    def quantile(self, level: float) -> float:
        """The highest score that at least 1 − level of the normals reach."""
        steps, tail = self._steps
        return float(steps[max(0, int(np.count_nonzero(tail >= max(1 - level, 1e-12))) - 1)])

    @cached_property
    def tail_scale(self) -> float:
        """β of an exponential tail: n times as many normal items raise their highest score by β·ln n."""
        return (self.quantile(0.975) - self.quantile(0.75)) / float(np.log(10))


def _mass_at_or_above(values: Values, weights: Values, thresholds: Values) -> Values:
    order = np.argsort(values)
    from_the_top = np.append(np.cumsum(weights[order][::-1])[::-1], 0)
    return from_the_top[np.searchsorted(values[order], thresholds)]
