"""Several signals to one score, so that any of them can raise the alarm, and it is known which did."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.calibration.normals import Normals, patient_quantiles
from outlens.results import Values

_KNOTS = 9
_ALARM = 3.0
"""The surprise at which about 5% of normal items are flagged."""

_RAREST, _ITEMS_BEYOND = 0.002, 5
_FOLDS = 20


@dataclass(frozen=True)
class Signal:
    """A component, its share of the false alarms, and its quantiles among the normals.

    Attributes:
        quantiles: At even steps of surprise, from 0 to `reach`. Further out the tail is continued as an exponential.
    """

    name: str
    share: float
    reach: float
    quantiles: tuple[float, ...]

    def __post_init__(self) -> None:
        rising = len(self.quantiles) >= 2 and np.all(np.diff(self.quantiles) > 0)
        if not (rising and self.share > 0 and self.reach > 0):
            raise ValueError(f"signal {self.name!r} needs a positive share and reach, and rising quantiles")

    @classmethod
    def fit(cls, name: str, share: float, values: Values, patient: NDArray[np.integer]) -> Self:
        known = patient[~np.isnan(values)]
        # No quantile rests on less than a patient, unless they are so few that none would be left.
        rarest = np.clip(max(1 / len(np.unique(known)), _ITEMS_BEYOND / len(known)), _RAREST, np.exp(-_ALARM))
        reach = float(-np.log(rarest))
        quantiles = patient_quantiles(values, patient, -np.expm1(-np.linspace(0, reach, _KNOTS)))
        untie = 1e-4 * max(np.abs(quantiles).max(), 1e-2) * np.arange(_KNOTS)
        return cls(name, share, reach, tuple((quantiles + untie).tolist()))

    @cached_property
    def _curve(self) -> tuple[Values, Values, float]:
        """The knots, their surprises, and the slope beyond them."""
        knots, surprises = np.array(self.quantiles), np.linspace(0, self.reach, len(self.quantiles))
        tail = len(knots) // 4
        return knots, surprises + np.log(self.share), (surprises[-1] - surprises[tail]) / (knots[-1] - knots[tail])

    def surprise(self, values: Values) -> Values:
        """−ln P(normal ≥ value) + ln share. The largest over signals is Bonferroni's weighted test."""
        knots, surprises, slope = self._curve
        beyond = values - np.minimum(np.maximum(values, knots[0]), knots[-1])
        return np.interp(values, knots, surprises) + slope * beyond

    def surprise_among_others(self, values: Values, patient: NDArray[np.integer]) -> Values:
        """For the normals that gave the quantiles, which would flatter them: by quantiles from other patients."""
        surprises, known = self.surprise(values), ~np.isnan(values)
        fold = np.full(len(values), -1)
        fold[known] = np.unique(patient[known], return_inverse=True)[1] % _FOLDS
        for number in range(fold.max() + 1 if fold.max() > 0 else 0):
            own = fold == number
            surprises[own] = self.fit(self.name, self.share, values[~own], patient[~own]).surprise(values[own])
        return surprises


@dataclass(frozen=True)
class Fusion:
    """
    Attributes:
        signals: With only one, the score is that component as it is.
        anatomy: The component that tells whether a slice shows the body region of the normal ones.
    """

    signals: tuple[Signal, ...]
    anatomy: str

    @classmethod
    def fit(cls, normals: Normals, *, shares: Mapping[str, float], anatomy: str) -> Self:
        """`shares` names the components that make the score, and how the false alarms are divided among them."""
        total = sum(shares.values())
        signals = (
            Signal.fit(name, share / total, normals.components[name], normals.patient) for name, share in shares.items()
        )
        return cls(tuple(signals), anatomy)

    def parts(self, components: Mapping[str, Values]) -> Values:
        """Each signal on the score's scale, as [signals, items]."""
        if len(self.signals) == 1:
            return np.asarray(components[self.signals[0].name], np.float64)[None]
        return self._damped([signal.surprise(components[signal.name]) for signal in self.signals])

    def parts_of_own(self, normals: Normals) -> Values:
        """`parts` of the normals that this fusion was fitted on, as they would be for new patients."""
        if len(self.signals) == 1:
            return self.parts(normals.components)
        return self._damped(
            [signal.surprise_among_others(normals.components[signal.name], normals.patient) for signal in self.signals]
        )

    def __call__(self, components: Mapping[str, Values]) -> tuple[Values, list[str]]:
        """Each item's score, and the signal that gave it. A NaN in any signal makes the score NaN."""
        parts = self.parts(components)
        return parts.max(axis=0), [self.signals[index].name for index in parts.argmax(axis=0)]

    def _damped(self, each: list[Values]) -> Values:
        # A signal with a small share is a guard. Short of an alarm it falls away faster, so that its noise does not
        # shuffle the ordinary items.
        surprises, shares = np.stack(each), np.array([[signal.share] for signal in self.signals])
        return surprises - (np.sqrt(shares.max() / shares) - 1) * np.maximum(_ALARM - surprises, 0)
