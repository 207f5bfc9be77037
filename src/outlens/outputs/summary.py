"""A run in a few numbers."""

from dataclasses import dataclass

from outlens.calibration.calibration import Calibration
from outlens.calibration.drift import find_drift
from outlens.projection.base import ProjectorName
from outlens.readers.cases import Skipped
from outlens.results import CaseResult
from outlens.wording import counted


@dataclass(kw_only=True)
class Summary:
    """Counts of cases, but for `items`. `judged` counts those with a verdict, flagged or not."""

    projector: ProjectorName
    calibrated: bool
    skipped: tuple[Skipped, ...] = ()
    cases: int = 0
    judged: int = 0
    flagged: int = 0
    errors: int = 0
    items: int = 0
    _false_alarms_expected: float = 0.0

    def add(self, result: CaseResult, calibration: Calibration | None) -> None:
        self.cases += 1
        self.items += len(result.items)
        self.errors += result.status == "error"
        if result.flagged is not None:
            self.judged += 1
            self.flagged += result.flagged
            if calibration is not None:
                whole = calibration.case_rate if len(result.items) > 1 else None
                self._false_alarms_expected += whole or calibration.item_rate

    @property
    def drift(self) -> str:
        """The finding that significantly more cases were flagged than the calibration promises, if so."""
        if not (self.calibrated and self.judged):
            return ""
        drift = find_drift(self.flagged, self.judged, self._false_alarms_expected / self.judged)
        return drift.message if drift else ""

    def __str__(self) -> str:
        if self.calibrated:
            parts = [f"{self.flagged:,} flagged", f"{self.judged - self.flagged:,} not flagged"]
        else:
            parts = [f"{self.cases - self.errors:,} scored without a calibration"]
            parts += [f"{self.flagged:,} flagged for an empty mask"] if self.flagged else []
        parts += [f"{self.errors:,} could not be judged"] if self.errors else []
        items = f" ({counted(self.items, 'item')})" if self.items > self.cases else ""
        skipped = f" Skipped {counted(len(self.skipped), 'file')}." if self.skipped else ""
        return f"{counted(self.cases, 'case')}{items}: {', '.join(parts)}.{skipped}"
