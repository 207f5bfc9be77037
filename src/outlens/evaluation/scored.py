"""What an evaluation keeps of a scored case, whether it has just been scored or is read from a scoring folder."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import UsageError
from outlens.outputs.tables import CASE_COLUMNS, ITEM_COLUMNS, PART_COLUMNS, PLACE_COLUMNS, cell_text
from outlens.results import Values

SCORE, WITHOUT_GAN = "score", "score_without_gan"
_NOT_COMPONENTS = {*ITEM_COLUMNS, *PART_COLUMNS, *chain(*PLACE_COLUMNS.values())}


@dataclass(frozen=True, kw_only=True)
class ScoredCase:
    """`score` is None where the case could not be judged.

    Attributes:
        whole: Whether it is a scan or a slide of several items.
        identified: Whether `patient` is more than a loose image standing for itself.
        items: The score, each component and each baseline of the items that count toward its verdict.
        item_flags: Those items' flags, where there is a calibration.
    """

    name: str
    path: str
    patient: str = field(repr=False)
    whole: bool = False
    identified: bool = False
    score: float | None = None
    p_value: float | None = None
    flagged: bool | None = None
    message: str = ""
    items: dict[str, Values] = field(default_factory=dict, repr=False)
    item_flags: NDArray[np.bool_] | None = field(default=None, repr=False)

    def highest(self, column: str) -> float:
        """The case's own score, or a component's highest value among its items."""
        highest = float(self.items[column].max())
        if self.score is None or column not in (SCORE, WITHOUT_GAN):
            return highest
        # Both get the same allowance for the case's length, or the comparison would favour one.
        return self.score - (float(self.items[SCORE].max()) - highest)


def is_scoring_folder(folder: Path) -> bool:
    return (folder / "cases.csv").is_file()


def read_scoring_folder(folder: Path) -> list[ScoredCase]:
    """The tables hold no patients, so each case stands for one."""
    try:
        items: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for row in _rows(folder / "scores.csv", ITEM_COLUMNS):
            if row[SCORE] and row.get("counted") != "false":
                for column in (SCORE, *(column for column in row if column not in _NOT_COMPONENTS)):
                    items[row["case"]][column].append(float(row[column] or "nan"))
        cases = [_case(row, items[row["case"]]) for row in _rows(folder / "cases.csv", CASE_COLUMNS)]
    except (ValueError, TypeError, KeyError, csv.Error) as error:
        raise UsageError(f"The tables in {folder} are not as outlens score wrote them ({error}).") from error
    if not cases:
        raise UsageError(f"{folder / 'cases.csv'} holds no case.")
    return cases


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[dict[str, str]]:
    if not path.is_file():
        raise UsageError(f"{path.parent} is not the output of outlens score: it has no {path.name}.")
    with path.open(encoding="utf-8-sig", newline="") as stream:
        reader = csv.DictReader(stream, restval="")
        if missing := [column for column in columns if column not in (reader.fieldnames or ())]:
            raise ValueError(f"{path.name} has no column {missing[0]}")
        yield from reader


def _case(row: dict[str, str], items: dict[str, list[float]]) -> ScoredCase:
    judged = row["status"] == "ok"
    if judged and not items:
        raise ValueError(f"scores.csv has no score for {row['case']}")
    return ScoredCase(
        name=cell_text(row["case"]),
        path=cell_text(row["path"]),
        patient=row["case"],
        whole=int(row["items"]) > 1,
        score=float(row[SCORE]) if judged else None,
        p_value=float(row["p_value"]) if row["p_value"] else None,
        flagged={"true": True, "false": False, "": None}[row["flagged"].lower()],
        message=row["message"],
        items={column: np.array(values) for column, values in items.items()},
    )
