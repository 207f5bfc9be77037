"""The trade between cases sent to review and failures caught."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlens.evaluation.scored import ScoredCase
from outlens.results import Values

HIGHEST_RATE = 0.5
"""The highest false-alarm rate that a calibration takes."""


@dataclass(frozen=True, kw_only=True)
class Point:
    """One choice of cases to review.

    Attributes:
        lowest_score: Cases that score this or more are reviewed. None where the choice is not made by score.
    """

    reviewed: int
    caught: int
    review_rate: float
    catch_rate: float
    lowest_score: float | None = None


@dataclass(frozen=True)
class Suggestion:
    """The least review that catches the share asked for, and the false-alarm rate that brings it, if one does."""

    point: Point
    false_alarm_rate: float | None


class Trade:
    """A case that could not be judged is never passed, so it is reviewed at every point. So is an empty mask."""

    def __init__(self, cases: Sequence[ScoredCase], failed: Sequence[bool]) -> None:
        self._cases, self._failed = cases, np.array(failed, bool)
        by_p_value = any(case.p_value is not None for case in cases)
        always = [case.score is None or (by_p_value and case.p_value is None and bool(case.flagged)) for case in cases]
        self._scores: Values = np.where(always, np.inf, np.array([case.score for case in cases], float))
        self._p_values: Values = np.where(always, 0.0, np.array([case.p_value for case in cases], float))

    def curve(self) -> list[Point]:
        """A point for each distinct score, from the highest down."""
        order = np.argsort(-self._scores, kind="stable")
        scores, caught = self._scores[order], np.cumsum(self._failed[order])
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        return [self._point(int(end) + 1, int(caught[end]), float(scores[end]), int(caught[-1])) for end in ends]

    def as_flagged(self) -> Point | None:
        """What the present flags send to review, if there are flags."""
        if any(case.flagged is None and case.score is not None for case in self._cases):
            return None
        return self._of(np.array([case.flagged is not False for case in self._cases]))

    def suggest(self, catch: float) -> Suggestion:
        point = next(point for point in self.curve() if point.catch_rate >= catch)
        if point.lowest_score is None or np.isnan(self._p_values).any():
            return Suggestion(point, None)
        needed = np.sort(self._p_values[self._failed])[point.caught - 1]
        rate = _round_up(float(needed or self._p_values[self._p_values > 0].min()))
        if rate > HIGHEST_RATE:
            return Suggestion(point, None)
        return Suggestion(self._of(self._p_values <= rate), rate)

    def _of(self, reviewed: NDArray[np.bool_]) -> Point:
        return self._point(int(reviewed.sum()), int(self._failed[reviewed].sum()), math.inf, int(self._failed.sum()))

    def _point(self, reviewed: int, caught: int, score: float, failures: int) -> Point:
        return Point(
            reviewed=reviewed,
            caught=caught,
            review_rate=reviewed / len(self._failed),
            catch_rate=caught / failures,
            lowest_score=score if math.isfinite(score) else None,
        )


def _round_up(rate: float) -> float:
    """To two significant digits."""
    digits = 1 - math.floor(math.log10(rate))
    nearest = round(rate, digits)
    return nearest if nearest >= rate else round(nearest + 10**-digits, digits)
