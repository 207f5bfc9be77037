"""`scores.csv` and `cases.csv`: written a case at a time, and in place only once whole."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from outlens.files import atomic
from outlens.readers.cases import Kind
from outlens.results import CaseResult, ItemResult

ITEM_COLUMNS = ("path", "case", "item", "score", "p_value", "flagged")
CASE_COLUMNS = ("case", "path", "status", "items", "flagged_items", "score", "p_value", "flagged", "message")
PLACE_COLUMNS = {"volume": ("position_mm",), "slide": ("x", "y", "side")}
PART_COLUMNS = ("counted", "message")
# Where the list separator is a semicolon, a spreadsheet also starts a cell after each one.
_FORMULA = re.compile(r"(?:^(?=\s*[=+\-@]|[\t\r])|(?<=;)(?=[=+\-@]))")
_GUARD = re.compile(r"(?:^|(?<=;))'(?=\s*[=+\-@])")

Cell = str | float | bool | None
WriteRow = Callable[[Iterable[Cell]], object]


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return _FORMULA.sub("'", text)


def cell_text(cell: str) -> str:
    """Undo `safe_cell`."""
    return _GUARD.sub("", cell)


def case_row(result: CaseResult) -> dict[str, Cell]:
    """The fields of `cases.csv`, with None for an empty one."""
    flags_known = any(item.flagged is not None for item in result.items)
    cells = (
        result.case,
        result.path,
        result.status,
        len(result.items),
        result.flagged_items if flags_known else None,
        result.score,
        result.p_value,
        result.flagged,
        result.message,
    )
    return dict(zip(CASE_COLUMNS, cells, strict=True))


@contextmanager
def write_table(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    """Yield a function that writes a row. Numbers keep every digit, and None and NaN are empty."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        yield lambda row: writer.writerow(map(_text, row))


@dataclass(frozen=True)
class Tables:
    _write_item: WriteRow
    _write_case: WriteRow
    _components: Sequence[str]
    _extras: Sequence[str]

    def add(self, result: CaseResult) -> None:
        for item in result.items:
            fixed = (item.path, result.case, item.item, item.score, item.p_value, item.flagged)
            self._write_item((*fixed, *map(item.components.get, self._components), *self._extra(result.kind, item)))
        self._write_case(case_row(result).values())

    def _extra(self, kind: Kind, item: ItemResult) -> Iterable[Cell]:
        if not self._extras:
            return ()
        place = (int(value) if value == int(value) else value for value in item.place)
        cells = dict(zip(PLACE_COLUMNS.get(kind, ()), place, strict=False), counted=item.counted, message=item.error)
        return map(cells.get, self._extras)


@contextmanager
def write_tables(folder: Path, components: Sequence[str], kinds: Collection[Kind] = ()) -> Iterator[Tables]:
    """Write both tables. With volumes or slides among `kinds`, items also say where they lie and whether they count."""
    places = [column for kind, columns in PLACE_COLUMNS.items() if kind in kinds for column in columns]
    extras = (*places, *PART_COLUMNS) if places else ()
    # The inner block ends first, so that where cases.csv exists, scores.csv does too.
    with (
        write_table(folder / "cases.csv", CASE_COLUMNS) as write_case,
        write_table(folder / "scores.csv", (*ITEM_COLUMNS, *components, *extras)) as write_item,
    ):
        yield Tables(write_item, write_case, components, extras)


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell)
    if isinstance(cell, str):
        return safe_cell(cell)
    return "" if cell is None else str(cell).lower()
