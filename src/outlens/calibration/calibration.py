"""What one projector's scores look like on normal items and normal cases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals, patient_quantiles
from outlens.calibration.reference import Reference
from outlens.errors import UsageError
from outlens.results import Values

FAMILIAR_LEVEL = 0.98
"""A slice looks like the organ when its anatomy component is within this share of the normal slices'."""

FOREIGN_LEVEL = 0.99
"""A scan shows another body region when most of its slices lie beyond this share, and beyond every normal scan."""

FEWEST_CASES = 2


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A new rate needs no new normals: `dataclasses.replace(calibration, rate=...)`.

    Attributes:
        rate: The false-alarm rate asked for.
        cases: None where the normals held too few scans or slides.
        usual_items: The median number of items in those cases, or 1.
        familiar: The highest anatomy component at which a slice still looks like the organ.
        foreign: The median anatomy component above which a scan is flagged as another body region.
        patients: How many patients the normals came from; `held_out_patients`, how many the GAN never saw.
    """

    rate: float
    items: Reference
    cases: Reference | None
    usual_items: float
    familiar: float
    foreign: float
    patients: int
    held_out_patients: int

    def __post_init__(self) -> None:
        check_rate(self.rate)

    @classmethod
    def fit(cls, normals: Normals, fusion: Fusion, *, rate: float, fitted_fusion: bool = False) -> Self:
        """`fitted_fusion` says that `fusion` was fitted on these very normals."""
        parts = fusion.parts_of_own(normals) if fitted_fusion else fusion.parts(normals.components)
        items = Reference.fit(parts, normals.patient)
        held_out = np.asarray(~np.isnan(parts).any(axis=0))
        scored = ~np.isnan(parts).all(axis=0)
        scans = [normals.scan == scan for scan in np.unique(normals.scan[scored]) if scan >= 0]
        cases, usual_items = None, 1.0
        if len(scans) >= FEWEST_CASES and any(held_out[scan].any() for scan in scans):
            usual_items = float(np.median([scan.sum() for scan in scans]))
            highest = [np.fmax.reduce(parts[:, scan], 1) - _allowance(items, scan.sum(), usual_items) for scan in scans]
            cases = Reference.fit(np.stack(highest, axis=1), np.array([normals.patient[scan][0] for scan in scans]))
        anatomy = normals.components[fusion.anatomy]
        familiar, foreign = patient_quantiles(anatomy, normals.patient, np.array([FAMILIAR_LEVEL, FOREIGN_LEVEL]))
        medians = [np.nanmedian(anatomy[scan]) for scan in scans if not np.isnan(anatomy[scan]).all()]
        return cls(
            rate=rate,
            items=items,
            cases=cases,
            usual_items=usual_items,
            familiar=float(familiar),
            foreign=float(max([foreign, *medians])),
            patients=len(np.unique(normals.patient[scored])),
            held_out_patients=len(np.unique(normals.patient[held_out])),
        )

    @cached_property
    def item_rate(self) -> float:
        """The false-alarm rate that the normals support for items: the one asked for, if they are enough."""
        return self.items.supported_rate(self.rate)

    @property
    def case_rate(self) -> float | None:
        """The same for scans and slides. None where they are judged by rule."""
        return None if self.cases is None else self.cases.supported_rate(self.rate)

    def judge_items(self, scores: Values) -> tuple[Values, NDArray[np.bool_]]:
        """Each item's p-value and flag. A NaN is flagged."""
        p_values = self.items.p_values(scores)
        return p_values, p_values <= self.item_rate

    def case_score(self, scores: Values) -> float:
        """The highest item score, less what a long case gains merely by having more chances."""
        return float(scores.max()) - _allowance(self.items, len(scores), self.usual_items)


def check_rate(rate: float) -> None:
    if not 0 < rate <= 0.5:
        raise UsageError(f"The false-alarm rate must be above 0 and at most 0.5 (0.05 is 5%), not {rate}.")


def _allowance(items: Reference, count: int, usual_items: float) -> float:
    return items.tail_scale * float(np.log(max(1.0, count / usual_items)))
