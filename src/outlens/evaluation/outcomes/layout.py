"""Where the table lies in the file: its sheet or delimiter, its heading, and the two columns that matter."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from outlens.errors import UsageError
from outlens.evaluation.outcomes.matching import CaseIndex
from outlens.evaluation.outcomes.numbers import is_missing, parse_number
from outlens.evaluation.outcomes.options import OutcomeOptions, is_dice
from outlens.evaluation.outcomes.sheets import Grid, Row, check_legible, read_grids


@dataclass(frozen=True)
class Layout:
    """The rows under the heading, the column of cases, and the column of quality with its name."""

    rows: list[Row]
    cases: int
    values: int
    heading: str


def find_layout(path: Path, index: CaseIndex, options: OutcomeOptions) -> Layout:
    grid, hits = _choose_grid(path, index, options.sheet)
    likeliest = hits.most_common(1)[0][0]
    matched = [row for row in grid.rows if index.find(row[likeliest])]
    numeric = [c for c in range(grid.width) if _holds_numbers([row[c] for row in matched])]
    header = _header(grid, matched, [c for c in numeric if c != likeliest])
    rows = [row for row in grid.rows if not header or (row.line > header.line and row.cells != header.cells)]
    headings = [" ".join(header[c].split()) if header else "" for c in range(grid.width)]
    if header and grid.sheet is None:
        _refuse_split_numbers(path, header, matched)
    if options.case_column:
        cases = _named(options.case_column, headings, "--case-column")
    else:
        cases = _case_column(rows, hits, headings, index)
    if options.column:
        values = _named(options.column, headings, "--column")
    else:
        values = _value_column(path, [c for c in numeric if c != cases], headings)
    return Layout(rows, cases, values, _label(values, headings))


def _choose_grid(path: Path, index: CaseIndex, sheet: str | None) -> tuple[Grid, Counter[int]]:
    """The grid that names most cases, and how many each of its columns names."""
    grids = read_grids(path)
    if sheet is not None:
        names = [grid.sheet for grid in grids if grid.sheet]
        grids = [grid for grid in grids if grid.sheet and grid.sheet.casefold() == sheet.casefold()]
        if not grids:
            raise UsageError(f"{path} has no sheet {sheet!r}; its sheets are: {', '.join(names) or 'none'}.")
    grids = [grid for grid in grids if grid.width > 1]
    if not grids:
        raise UsageError(f"{path} needs two columns, a case and its quality, parted by commas, semicolons or tabs.")
    counted = [(grid, hits) for grid in grids if (hits := _hits(grid, index))]
    if not counted:
        for row in grids[0].rows:
            check_legible(path, row, row.cells)
        raise UsageError(f"No cell of {path} names a scored case, such as {index.names[0]!r}.")
    if len(counted) > 1 and counted[0][0].sheet:
        sheets = ", ".join(repr(grid.sheet) for grid, _ in counted)
        raise UsageError(f"The sheets {sheets} of {path} all name scored cases: choose one with --sheet.")
    return max(counted, key=lambda pair: max(pair[1].values()))


def _hits(grid: Grid, index: CaseIndex) -> Counter[int]:
    cells = {(column, cell) for row in grid.rows for column, cell in enumerate(row.cells) if cell}
    return Counter(column for column, cell in sorted(cells) if index.find(cell))


def _holds_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and 2 * sum(parse_number(cell) is not None for cell in filled) >= len(filled)


def _header(grid: Grid, matched: list[Row], numeric: list[int]) -> Row | None:
    """Of the rows above the first number, the fullest with words over the numbers. Titles fill fewer cells."""
    first = next((row for row in matched if any(parse_number(row[c]) for c in numeric)), matched[0])
    named = {row.line for row in matched}
    above = [
        row
        for row in grid.rows
        if row.line < first.line
        and row.line not in named
        and any(not is_missing(row[c]) and not parse_number(row[c]) for c in numeric or range(grid.width))
    ]
    return max(above, key=lambda row: (sum(bool(row[c]) for c in range(len(first.cells))), row.line), default=None)


def _refuse_split_numbers(path: Path, header: Row, rows: list[Row]) -> None:
    for row in rows:
        if len(row.cells) > len(header.cells) and parse_number(row.cells[-1]):
            raise UsageError(
                f"Line {row.line} of {path} has more cells than the heading, perhaps from a decimal comma: "
                "give every column a heading, and write decimals with a point or in quotes."
            )


def _case_column(rows: list[Row], hits: Counter[int], headings: list[str], index: CaseIndex) -> int:
    """Columns may agree, as a name and a path do. Row numbers beside numbered cases may not."""
    rivals = [column for column, count in hits.most_common() if 2 * count >= max(hits.values())]
    best = max(rivals, key=lambda column: sum(len(index.find(row[column])) == 1 for row in rows))
    for rival in rivals:
        pairs = ((index.find(row[best]), index.find(row[rival])) for row in rows)
        if any(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in pairs):
            both = f"{_label(best, headings)!r} and {_label(rival, headings)!r}"
            raise UsageError(f"The columns {both} name different cases: choose one with --case-column.")
    return best


def _value_column(path: Path, numeric: list[int], headings: list[str]) -> int:
    if not numeric:
        raise UsageError(f"{path} has no column of numbers beside its cases.")
    choices = [column for column in numeric if is_dice(headings[column])] or numeric
    if len(choices) > 1:
        names = ", ".join(repr(_label(column, headings)) for column in choices)
        raise UsageError(f"{path} has several columns of numbers ({names}): choose one with --column.")
    return choices[0]


def _named(name: str, headings: list[str], option: str) -> int:
    wanted = " ".join(name.split()).casefold()
    found = [c for c, heading in enumerate(headings) if heading.casefold() == wanted]
    found = found or [c for c in range(len(headings)) if _letter(c).casefold() == wanted]
    if len(found) == 1:
        return found[0]
    columns = ", ".join(f"{_letter(c)} {heading!r}" for c, heading in enumerate(headings))
    raise UsageError(f"{option} {name!r} names {len(found) or 'no'} columns; give a heading or a letter: {columns}.")


def _label(column: int, headings: list[str]) -> str:
    return headings[column] or _letter(column)


def _letter(column: int) -> str:
    return (_letter(column // 26 - 1) if column >= 26 else "") + ascii_uppercase[column % 26]
