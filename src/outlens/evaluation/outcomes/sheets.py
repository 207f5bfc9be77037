"""A spreadsheet or a delimited text file as grids of text."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from outlens.errors import UsageError

MAX_TABLE_BYTES = 100_000_000
MAX_TABLE_ROWS = 1_048_576
MAX_TABLE_COLUMNS = 500
DELIMITERS = "\t;,|"
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Row:
    """A row that is not empty, and its number as the user's editor shows it."""

    line: int
    cells: tuple[str, ...]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Grid:
    """One sheet of a workbook, or a text file split at one delimiter, which has no `sheet`."""

    rows: list[Row]
    sheet: str | None = None

    @property
    def width(self) -> int:
        return max((len(row.cells) for row in self.rows), default=0)


def read_grids(path: Path) -> list[Grid]:
    """Every way to see the file as a table. Only the cases that it names can tell which is meant."""
    if not path.is_file():
        raise UsageError(f"The table {path} is not a file.")
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise UsageError(f"{path} is in a format that is not read: save it as .xlsx or as CSV UTF-8.")
    _limit(path, path.stat().st_size)
    return _workbook(path) if zipfile.is_zipfile(path) or path.suffix.lower() == ".xlsx" else _text(path)


def check_legible(path: Path, row: Row, cells: Iterable[str]) -> None:
    """Refuse cells that held bytes of another encoding, whose meaning could only be guessed."""
    if any("\ufffd" in cell or "\0" in cell for cell in cells):
        raise UsageError(f"Line {row.line} of {path} is not UTF-8 text: save the table as CSV UTF-8 or as .xlsx.")


def _text(path: Path) -> list[Grid]:
    # Bytes of another encoding do no harm in a title or a remark. `check_legible` refuses them where they would.
    text, grids = path.read_text(encoding="utf-8-sig", errors="replace"), []
    for delimiter in [mark for mark in DELIMITERS if mark in text]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [_row(reader.line_num, cells) for cells in islice(reader, MAX_TABLE_ROWS + 1)]
        except csv.Error as error:
            raise UsageError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from error
        grids.append(_grid(path, rows))
    return grids


def _workbook(path: Path) -> list[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _limit(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it drops, none of which holds a value.
            warnings.simplefilter("ignore")
            grids = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some writers record a wrong extent, which would hide rows.
                rows = enumerate(islice(sheet.iter_rows(), MAX_TABLE_ROWS + 1), 1)
                grids.append(_grid(path, [_row(n, list(map(_shown, cells))) for n, cells in rows], sheet.title))
            return grids
    except UsageError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise UsageError(f"{path} cannot be opened as a workbook: save it again as .xlsx, with no password.") from error


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "n":
        percent = "%" in cell.number_format and '"%"' not in cell.number_format and "\\%" not in cell.number_format
        return f"{cell.value * 100:.15g}%" if percent else f"{cell.value:.15g}"
    return str(cell.value)


def _row(line: int, cells: list[str]) -> Row:
    cells = [cell.strip().strip("\u200b\ufeff") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, tuple(cells))


def _grid(path: Path, rows: list[Row], sheet: str | None = None) -> Grid:
    grid = Grid([row for row in rows if row.cells], sheet)
    if len(rows) > MAX_TABLE_ROWS or grid.width > MAX_TABLE_COLUMNS:
        raise UsageError(f"{path} is past the limit of {MAX_TABLE_ROWS:,} rows and {MAX_TABLE_COLUMNS} columns.")
    return grid


def _limit(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise UsageError(f"{path} holds {size:,} bytes, past the limit of {MAX_TABLE_BYTES:,} for a table.")
