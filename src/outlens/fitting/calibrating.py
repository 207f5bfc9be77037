"""Running a projector on normals that the GAN never saw, and setting the model's thresholds from what it finds."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals, patient_quantiles
from outlens.errors import OutlensError, UsageError
from outlens.fitting.learning import CrossFitted
from outlens.fitting.measuring import measure_until
from outlens.fitting.split import Indices, in_turns
from outlens.items.base import Pixels
from outlens.model import Columns, Model
from outlens.progress import Progress
from outlens.projection.base import ProjectorName

MAP_LEVEL = 0.99
"""This share of the normal items has a map that stays within 1."""

log = logging.getLogger("outlens")


def calibrate(
    model: Model,
    pixels: Pixels,
    chosen: Indices,
    *,
    patient: Indices,
    scan: Indices,
    projector: ProjectorName,
    rate: float,
    progress: Progress,
    seed: int = 0,
    deadline: float = math.inf,
    cross_fitted: CrossFitted | None = None,
    journal: Path | None = None,
) -> Indices:
    """Calibrate `projector` on the `chosen` items, and return those that it measured.

    Args:
        patient: With `scan`, an entry for each item of `pixels`.
        deadline: On `time.monotonic`'s clock. Past it, the items measured so far serve, once they support the rate.
        cross_fitted: Takes the place of what is measured, for components that learned from the chosen items too.
        journal: Where to keep the measurements, for a call that repeats this one after a kill.
    """
    if cross_fitted is not None:
        chosen = np.intersect1d(chosen, cross_fitted.items)
    order = chosen[in_turns(patient[chosen], seed)]
    components, peaks = measure_until(
        model,
        pixels,
        order,
        projector,
        fewest=math.ceil(1 / rate),
        deadline=deadline,
        progress=progress,
        journal=journal,
    )
    measured = order[: len(components[model.settings.anatomy])]
    _check_finite(components, [*model.settings.signals, model.settings.anatomy])
    if cross_fitted is not None:
        places, measured = np.searchsorted(cross_fitted.items, measured), cross_fitted.items
        components = _scattered(components, places, len(measured)) | cross_fitted.components
        peaks = _scattered(peaks, places, len(measured)) | cross_fitted.peaks
    normals = Normals(components=components, patient=patient[measured], scan=scan[measured])
    if projector == model.projector:
        _refit_fusion(model, normals)
        # A floor, for a map that is 0 on every normal item.
        model.map_scales = {
            name: max(float(patient_quantiles(values, normals.patient, MAP_LEVEL)), 1e-6)
            for name, values in peaks.items()
        }
    model.calibrations[projector] = Calibration.fit(
        normals, model.fusion, rate=rate, fitted_fusion=projector == model.projector
    )
    model.folder = None
    return measured


def change_rate(model: Model, rate: float, projectors: Sequence[ProjectorName]) -> None:
    for projector in projectors:
        if projector not in model.calibrations:
            raise UsageError(f"The projector {projector} has no calibration to change: give it normal images.")
    for projector in projectors:
        model.calibrations[projector] = replace(model.calibrations[projector], rate=rate)
    model.folder = None


def _scattered(columns: Columns, places: Indices, length: int) -> Columns:
    scattered = {name: np.full(length, np.nan) for name in columns}
    for name, values in columns.items():
        scattered[name][places] = values
    return scattered


def _check_finite(components: Columns, names: Sequence[str]) -> None:
    for name in names:
        if failed := np.count_nonzero(~np.isfinite(components[name])):
            raise OutlensError(
                f"The score {name} is not a number on {failed} normal items, so it cannot be calibrated."
            )


def _refit_fusion(model: Model, normals: Normals) -> None:
    """With several signals, a calibration holds only for the fusion that it was made with."""
    model.fusion = Fusion.fit(normals, shares=model.settings.signals, anatomy=model.settings.anatomy)
    if len(model.fusion.signals) > 1:
        for projector in sorted(model.calibrations.keys() - {model.projector}):
            del model.calibrations[projector]
            log.warning("The projector %s is no longer calibrated: calibrate it again on these normals.", projector)
