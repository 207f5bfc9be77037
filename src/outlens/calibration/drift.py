"""Whether a run flags more than it promised, so that drift shows as one finding."""

from dataclasses import dataclass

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
    """P(at least `count` of `trials`)."""
    from scipy.special import bdtrc

    return float(bdtrc(count - 1, trials, rate)) if count > 0 else 1.0


def find_drift(flagged: int, judged: int, rate: float) -> Drift | None:
    """A one-sided binomial test of the flagged cases against the promised rate."""
    if flagged <= judged * rate:
        return None
    p_value = binomial_tail(flagged, judged, rate)
    return Drift(flagged, judged, rate, p_value) if p_value < SIGNIFICANCE else None
