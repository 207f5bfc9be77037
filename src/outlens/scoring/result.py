"""What scoring returns to Python."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import UsageError, require
from outlens.outputs.summary import Summary
from outlens.readers.cases import Skipped
from outlens.results import CaseResult, ItemResult, Values

_CASES_SHOWN = 5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The cases of one run, in order. Arrays have an entry an item, as `scores.csv` has a row, with NaN for none.

    Attributes:
        output: The output folder, if there was one.
        maps_folder: Where the maps lie. Without an output folder it is temporary, and goes when this result does.
    """

    cases: tuple[CaseResult, ...]
    summary: Summary
    columns: tuple[str, ...]
    output: Path | None = None
    maps_folder: Path | None = None

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return self.summary.skipped

    @cached_property
    def items(self) -> tuple[ItemResult, ...]:
        return tuple(item for case in self.cases for item in case.items)

    @property
    def scores(self) -> Values:
        return np.array([item.score for item in self.items], np.float64)

    @property
    def p_values(self) -> Values:
        return np.array([item.p_value for item in self.items], np.float64)

    @property
    def flagged(self) -> NDArray[np.bool_]:
        """Each item's flag. It raises rather than give False for what was not judged; `cases` always answers."""
        if not self.summary.calibrated:
            raise UsageError(f"The projector {self.summary.projector} is not calibrated, so nothing has a flag.")
        if failed := [case for case in self.cases if case.status == "error"]:
            raise UsageError(f"{failed[0].case} could not be judged ({failed[0].message.rstrip('.')}): see `cases`.")
        return np.array([item.flagged for item in self.items], bool)

    @property
    def components(self) -> dict[str, Values]:
        return {name: np.array([item.components.get(name) for item in self.items], np.float64) for name in self.columns}

    def case(self, which: int | str) -> CaseResult:
        """A case by its position or its name."""
        if not isinstance(which, str):
            return self.cases[which]
        for case in self.cases:
            if case.case == which:
                return case
        raise UsageError(f"There is no case named {which!r}.")

    def map(self, which: int | str = 0) -> NDArray[np.float32]:
        """A case's map: [height, width] for an image, a radiograph or a slide; as nibabel reads it for a scan."""
        case = self.case(which)
        if self.maps_folder is None:
            raise UsageError("No maps were kept: score with maps=True.")
        files = [self.maps_folder / name for name in case.map_files]
        for file in files:
            if file.suffix == ".npy":
                return np.load(file)
        for file in files:
            if file.name.endswith(".nii.gz"):
                return require("nibabel", extra="volumes").load(file).get_fdata(dtype=np.float32)
        raise UsageError(f"{case.case} has no map: {case.message}")

    def __repr__(self) -> str:
        ranked = sorted(self.cases, key=lambda case: (case.status == "ok", not case.flagged, -(case.score or 0)))
        more = [f"... and {len(ranked) - _CASES_SHOWN:,} more"] if len(ranked) > _CASES_SHOWN else []
        return "\n  ".join([f"Result: {self.summary}", *map(_line, ranked[:_CASES_SHOWN]), *more])


def _line(case: CaseResult) -> str:
    if case.status == "error":
        return f"{case.case}: error: {case.message}"
    verdict = {True: "flagged", False: "not flagged", None: "no verdict"}[case.flagged]
    return f"{case.case}: {verdict}, score {case.score:.3g}" + (f", p = {case.p_value:.2g}" if case.p_value else "")
