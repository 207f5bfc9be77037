"""The user's table as a quality for each scored case. A row that cannot be used is named, never guessed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from outlens.errors import UsageError
from outlens.evaluation.outcomes.layout import Layout, find_layout
from outlens.evaluation.outcomes.matching import CaseIndex
from outlens.evaluation.outcomes.numbers import decimal_marks, is_missing, parse_number
from outlens.evaluation.outcomes.options import Better, OutcomeOptions, is_fraction
from outlens.evaluation.outcomes.sheets import Row, check_legible


@dataclass(frozen=True, order=True)
class UnusedRow:
    line: int
    case: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class OutcomeTable:
    """
    Attributes:
        quality: By each case's place in the list that the table was matched to.
    """

    column: str
    better: Better
    fails_at: float
    quality: dict[int, float]
    unused: tuple[UnusedRow, ...]

    def failed(self, value: float) -> bool:
        return value < self.fails_at if self.better == "higher" else value > self.fails_at

    @property
    def rule(self) -> str:
        return f"{self.column} {'below' if self.better == 'higher' else 'above'} {self.fails_at:g}"


def read_outcomes(path: Path, cases: Sequence[tuple[str, str]], options: OutcomeOptions) -> OutcomeTable:
    """Match the table at `path` to `cases`, each a name and a path."""
    index = CaseIndex(cases)
    layout = find_layout(path, index, options)
    unused, usable = [], {}
    for row in layout.rows:
        name, cell = row[layout.cases], row[layout.values]
        check_legible(path, row, (name, cell))
        found = index.find(name)
        if reason := _fault(cell, found, index):
            unused.append(UnusedRow(row.line, name, reason))
        else:
            usable[row] = min(found)
    values, fractions = _values(path, list(usable), layout)
    rows_of_case = defaultdict(list)
    for row, case in usable.items():
        rows_of_case[case].append(row)
    quality = {}
    for case, rows in rows_of_case.items():
        if len({values[row] for row in rows}) == 1:
            quality[case] = values[rows[0]]
            unused += [UnusedRow(row.line, row[layout.cases], f"repeats line {rows[0].line}") for row in rows[1:]]
        else:
            reason = f"the case has {len(rows)} rows with different values"
            unused += [UnusedRow(row.line, row[layout.cases], reason) for row in rows]
    unused.sort()
    if not quality:
        first = f"; line {unused[0].line}, {unused[0].case!r}: {unused[0].reason}" if unused else ""
        raise UsageError(f"No row of {path} gives one {layout.heading!r} for one scored case{first}.")
    return OutcomeTable(
        column=layout.heading,
        better=options.direction(layout.heading),
        fails_at=options.threshold(layout.heading, fractions=fractions),
        quality=quality,
        unused=tuple(unused),
    )


def _fault(cell: str, found: set[int], index: CaseIndex) -> str:
    if not found:
        return "no scored case has this name"
    if len(found) > 1:
        first, second = (index.names[case] for case in sorted(found)[:2])
        return f"fits {len(found)} cases, such as {first!r} and {second!r}"
    if is_missing(cell):
        return "has no value"
    return "" if parse_number(cell) else f"{cell!r} is not a number"


def _values(path: Path, rows: list[Row], layout: Layout) -> tuple[dict[Row, float], bool]:
    """Each row's value, and whether they are fractions of 1. Percentages become fractions."""

    def refuse(row: Row, why: str) -> UsageError:
        return UsageError(f"Line {row.line} of {path} gives {layout.heading!r} as {row[layout.values]}, {why}.")

    numbers = {row: number for row in rows if (number := parse_number(row[layout.values]))}
    marks = decimal_marks(numbers.values())
    for row, number in numbers.items():
        if number.doubtful and marks != {number.mark}:
            raise refuse(row, "which could be thousands or a decimal: write every value with a decimal point alone")

    bounded = is_fraction(layout.heading)
    signed = any(number.percent for number in numbers.values())
    bare = {row: number.value for row, number in numbers.items() if not number.percent}
    percent = "%" in layout.heading and not (bounded and max(bare.values(), default=0) <= 1)
    if not percent and (signed or bounded) and any(1 < value <= 100 for value in bare.values()):
        small, large = [row for row in bare if 0 < bare[row] <= 1], [row for row in bare if bare[row] > 1]
        if small:
            raise refuse(
                min(small, large, key=len)[0], "among values on another scale: mend it, or put % in the heading"
            )
        percent = True
    # Rounding undoes the division's error, so that 57% does not fall below 0.57.
    values = {row: round(n.value / 100, 14) if n.percent or percent else n.value for row, n in numbers.items()}
    for row, value in values.items():
        if bounded and not 0 <= value <= 1:
            raise refuse(row, "which is not between 0 and 1, or 0 and 100%")
    return values, bounded or signed or percent
