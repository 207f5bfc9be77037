"""Several signals to one score, so that any of them can raise the alarm, and it is known which did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from outlens.calibration.normals import Normals, patient_quantiles
from outlens.results import Values

# Further out, a quantile would rest on a single patient, so the tail is continued as an exponential one.
_LEVELS = np.array([0.0, 0.25, 0.5, 0.7, 0.85, 0.95])
_SURPRISES = -np.log1p(-_LEVELS)
_TAIL_FROM = 2


@dataclass(frozen=True)
class Signal:
    """A component, its share of the false alarms, and its quantiles among the normals."""

    name: str
    share: float
    quantiles: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.quantiles) != len(_LEVELS) or not np.all(np.diff(self.quantiles) > 0) or not self.share > 0:
            raise ValueError(f"signal {self.name!r} needs a positive share and {len(_LEVELS)} rising quantiles")

    def surprise(self, values: Values) -> Values:
        """−ln P(normal ≥ value) + ln share. The largest over signals is Bonferroni's weighted test."""
        knots = np.array(self.quantiles)
        slope = (_SURPRISES[-1] - _SURPRISES[_TAIL_FROM]) / (knots[-1] - knots[_TAIL_FROM])
        beyond = values - np.clip(values, knots[0], knots[-1])
        return np.interp(values, knots, _SURPRISES) + slope * beyond + np.log(self.share)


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
        signals = []
        for name, share in shares.items():
            quantiles = patient_quantiles(normals.components[name], normals.patient, _LEVELS)
            untie = 1e-4 * max(np.abs(quantiles).max(), 1e-2) * np.arange(len(_LEVELS))
            signals.append(Signal(name, share / total, tuple((quantiles + untie).tolist())))
        return cls(tuple(signals), anatomy)

    def parts(self, components: Mapping[str, Values]) -> Values:
        """Each signal on the score's scale, as [signals, items]."""
        if len(self.signals) == 1:
            return np.asarray(components[self.signals[0].name], np.float64)[None]
        return np.stack([signal.surprise(components[signal.name]) for signal in self.signals])

    def __call__(self, components: Mapping[str, Values]) -> tuple[Values, list[str]]:
        """Each item's score, and the signal that gave it. A NaN in any signal makes the score NaN."""
        parts = self.parts(components)
        return parts.max(axis=0), [self.signals[index].name for index in parts.argmax(axis=0)]
