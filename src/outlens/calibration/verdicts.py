"""From a case's item scores to its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlens.calibration.calibration import Calibration
from outlens.calibration.drift import binomial_tail
from outlens.calibration.fusion import Fusion
from outlens.calibration.organ import organ_span
from outlens.readers.cases import Kind
from outlens.results import Values

EMPTY_MASK = "empty mask"
"""The signal of a case that is flagged because its mask holds nothing."""

_NOTABLY_MORE = 1.5


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A case's score, p-value and flag, and the same for each of its items. P-values and flags need a calibration."""

    score: float
    p_value: float | None
    flagged: bool | None
    signal: str
    message: str
    item_scores: Values
    item_signals: list[str]
    item_p_values: Values | None
    item_flags: NDArray[np.bool_] | None
    counted: NDArray[np.bool_]


def judge_case(
    kind: Kind,
    components: Mapping[str, Values],
    fusion: Fusion,
    calibration: Calibration | None,
    *,
    positions_mm: Sequence[float] = (),
    in_mask: Sequence[bool] | None = None,
    fused: tuple[Values, list[str]] | None = None,
) -> Verdict:
    """Judge a case from the components of its readable items, at least one. Volumes give their slices' positions.

    `fused` is `fusion(components)`, for a caller that has worked it out for many cases at once.
    """
    scores, signals = fused or fusion(components)
    mask = None if in_mask is None else np.array(in_mask, bool)
    counted = np.ones(len(scores), bool)
    notes: list[str] = []
    if kind == "volume" and len(scores) > 1:
        organ = np.zeros(len(scores), bool)
        if calibration is not None:
            organ = organ_span(components[fusion.anatomy] <= calibration.familiar, np.array(positions_mm))
        counted, notes = _slices_that_count(organ, mask, np.array(positions_mm))

    worst = int(np.where(counted, scores, -np.inf).argmax())
    score, signal, p_value, flagged = float(scores[worst]), signals[worst], None, None
    p_values, flags = None, None
    if calibration is not None:
        p_values, flags = calibration.judge_items(scores)
        if len(scores) == 1:
            p_value, flagged = float(p_values[0]), bool(flags[0])
        else:
            score = calibration.case_score(scores[counted])
            p_value, flagged, note = _judge_many(score, flags[counted], calibration)
            notes += [note] if note else []
            # One odd slice of one normal patient sets the bar for the highest score. A wrong region can stay under it.
            if kind == "volume" and np.median(components[fusion.anatomy][counted]) > calibration.foreign:
                p_value = None if calibration.cases is None else float(calibration.cases.p_values(np.array(np.inf)))
                flagged, signal = True, fusion.anatomy
                notes.insert(0, "Most slices are unlike the body region of the normal ones.")
    if mask is not None and not mask.any():
        p_value, flagged, signal = None, True, EMPTY_MASK
        notes.insert(0, "The mask is empty.")
    return Verdict(
        score=score,
        p_value=p_value,
        flagged=flagged,
        signal=signal,
        message=" ".join(notes),
        item_scores=scores,
        item_signals=signals,
        item_p_values=p_values,
        item_flags=flags,
        counted=counted,
    )


def _slices_that_count(
    organ: NDArray[np.bool_], mask: NDArray[np.bool_] | None, positions_mm: Values
) -> tuple[NDArray[np.bool_], list[str]]:
    """A mask may be wrong, so it adds to the slices that look like the organ. Alone, it must be as long as one."""
    counted = organ
    if mask is not None and (organ.any() or organ_span(mask, positions_mm).any()):
        counted = organ | mask
    if not counted.any():
        return ~counted, ["No stretch of the scan was recognised as the organ, so every slice counts."]
    notes = []
    if beyond := np.count_nonzero(~counted):
        notes.append(f"{beyond} of {len(counted)} slices lie beyond the organ and do not count.")
    if mask is not None and mask.any() and (unmasked := np.count_nonzero(counted & ~mask)):
        notes.append(f"Slices outside the mask that look like the organ count too: {unmasked}.")
    return counted, notes


def _judge_many(score: float, flags: NDArray[np.bool_], calibration: Calibration) -> tuple[float | None, bool, str]:
    if calibration.cases is None:
        one_stands_out = calibration.judge_items(np.array([score]))[1][0]
        # Twice the rate, because the items of one case rise and fall together.
        usual_share = min(2 * calibration.item_rate, 0.75)
        too_many = binomial_tail(int(flags.sum()), len(flags), usual_share) <= calibration.rate
        return None, bool(one_stands_out or too_many), "Judged by rule: the model has no whole normal cases."
    p_value = float(calibration.cases.p_values(np.array(score)))
    rate = calibration.cases.supported_rate(calibration.rate)
    too_few = f"The model's few normal cases support a false-alarm rate of {rate:.1%} for whole cases."
    return p_value, p_value <= rate, too_few if rate > _NOTABLY_MORE * calibration.rate else ""
