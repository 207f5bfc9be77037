"""Whether a run flags more than it promised, so that drift shows as one finding."""

from dataclasses import dataclass

import numpy as np

SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Drift:
    flagged: int
    judged: int
    rate: float
    p_value: float

    @property
    def message(self) -> str:
        return (
            f"{self.flagged} of {self.judged} cases were flagged ({self.flagged / self.judged:.0%}), significantly "
            f"more than the false-alarm rate of {self.rate:.1%}. If they are normal, the input has drifted from "
            "what the model was calibrated on: look for a common cause, or run `outlens calibrate` on your own normals."
        )


def binomial_tail(count: int, trials: int, rate: float) -> float:
    """P(at least `count` of `trials`), by P(k) = P(k − 1)·(n − k + 1)/k·p/(1 − p). SciPy is slow to import."""
    if count <= 0 or rate >= 1:
        return 1.0
    k = np.arange(1, trials + 1)
    logs = trials * np.log1p(-rate) + np.log((trials - k + 1) / k * (rate / (1 - rate))).cumsum()
    return float(np.exp(logs[count - 1 :]).sum())


def find_drift(flagged: int, judged: int, rate: float) -> Drift | None:
    """A one-sided binomial test of the flagged cases against the promised rate."""
    if flagged <= judged * rate:
        return None
    p_value = binomial_tail(flagged, judged, rate)
    return Drift(flagged, judged, rate, p_value) if p_value < SIGNIFICANCE else None
