"""What the user says of their table, and what a column's name says where they do not."""

import re
from dataclasses import dataclass
from typing import Literal

from outlens.errors import UsageError
from outlens.evaluation.outcomes.numbers import parse_number

Better = Literal["higher", "lower"]

DICE_FAILS_BELOW = 0.8

_DICE = {"dice", "dsc"}
_FRACTIONS = _DICE | {"iou", "jaccard", "nsd", "accuracy", "sensitivity", "recall", "precision"}
_FAULTS = {"hausdorff", "hd", "assd", "asd", "msd", "mda", "distance", "error", "loss", "mae", "mse", "rmse"}


@dataclass(frozen=True, kw_only=True)
class OutcomeOptions:
    """
    Attributes:
        column: The quality's heading or letter. By default the only column of numbers, or the only Dice.
        case_column: The cases' heading or letter. By default the column that names the scored cases.
        sheet: The workbook's sheet. By default the only one that names scored cases.
        better: Which way is good. By default known from headings such as Dice and Hausdorff.
        fails_at: A case worse than this has failed, such as 0.8 or "80%". By default 0.8 for Dice.
        catch: The share of the failures that the suggested rate should catch.
    """

    column: str | None = None
    case_column: str | None = None
    sheet: str | None = None
    better: Better | None = None
    fails_at: float | str | None = None
    catch: float = 0.9

    def __post_init__(self) -> None:
        if self.better not in (None, "higher", "lower"):
            raise UsageError(f"--better must be higher or lower, not {self.better!r}.")
        if self.fails_at is not None:
            number = parse_number(str(self.fails_at))
            if number is None or abs(number.value) == float("inf") or (number.doubtful and number.mark == ","):
                raise UsageError(f"--fails-at must be a number such as 0.8 or 80%, not {self.fails_at!r}.")
        if not 0 < self.catch <= 1:
            raise UsageError(f"--catch must be above 0 and at most 1, not {self.catch!r}.")

    def direction(self, heading: str) -> Better:
        if self.better:
            return self.better
        words = _words(heading)
        if bool(words & _FRACTIONS) == bool(words & _FAULTS):
            raise UsageError(f"Say which way is good in column {heading!r}: --better higher or --better lower.")
        return "higher" if words & _FRACTIONS else "lower"

    def threshold(self, heading: str, *, fractions: bool) -> float:
        """In the unit of the values. Where they are fractions of 1, 80 can only mean 80%."""
        number = None if self.fails_at is None else parse_number(str(self.fails_at))
        if number:
            percent = number.percent or (fractions and number.value > 1)
            return round(number.value / 100, 14) if percent else number.value
        if is_dice(heading) and self.direction(heading) == "higher":
            return DICE_FAILS_BELOW
        raise UsageError(f"Say at which value of column {heading!r} a case has failed, with --fails-at.")


def is_dice(heading: str) -> bool:
    return is_fraction(heading) and bool(_words(heading) & _DICE)


def is_fraction(heading: str) -> bool:
    """Whether the heading names a measure that lies between 0 and 1."""
    words = _words(heading)
    return bool(words & _FRACTIONS) and not words & _FAULTS


def _words(heading: str) -> set[str]:
    """Both readings of capitals, for DiceScore and for IoU."""
    return {word.lower() for word in re.findall(r"[A-Za-z]+", heading) + re.findall(r"[A-Z][a-z]+", heading)}
