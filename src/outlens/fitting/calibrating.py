"""Running a projector on normals that the GAN never saw, and setting the model's thresholds from what it finds."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals, patient_quantiles
from outlens.errors import OutlensError, UsageError
from outlens.fitting.split import Indices, fewest_to_calibrate, in_turns
from outlens.items.base import Pixels
from outlens.model import Columns, Model, join_columns
from outlens.progress import Progress
from outlens.projection.base import ProjectorName
from outlens.projection.descent import CPU_GROUP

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
) -> Indices:
    """Calibrate `projector` on the `chosen` items, and return those that it measured.

    Args:
        patient: With `scan`, an entry for each item of `pixels`.
        deadline: On `time.monotonic`'s clock. Past it, the items measured so far serve, once they support the rate.
    """
    order = chosen[in_turns(patient[chosen], seed)]
    components, peaks = _measure(model, pixels, order, projector, fewest_to_calibrate(rate), deadline, progress)
    measured = order[: len(components[model.settings.anatomy])]
    _check_finite(components, [*model.settings.signals, model.settings.anatomy])
    normals = Normals(components=components, patient=patient[measured], scan=scan[measured])
    if projector == model.projector:
        _refit_fusion(model, normals)
        # A floor, for a map that is 0 on every normal item.
        model.map_scales = {
            name: max(float(patient_quantiles(values, normals.patient, MAP_LEVEL)), 1e-6)
            for name, values in peaks.items()
        }
    model.calibrations[projector] = Calibration.fit(normals, model.fusion, rate=rate)
    model.folder = None
    return measured


def change_rate(model: Model, rate: float, projectors: Sequence[ProjectorName]) -> None:
    for projector in projectors:
        if projector not in model.calibrations:
            raise UsageError(f"The projector {projector} has no calibration to change: give it normal images.")
    for projector in projectors:
        model.calibrations[projector] = replace(model.calibrations[projector], rate=rate)
    model.folder = None


def shortfall(calibration: Calibration) -> list[str]:
    """A sentence, if the normals are too few for the rate that was asked for."""
    if calibration.item_rate <= calibration.rate:
        return []
    return [
        f"The normals that calibrate the model support a false-alarm rate of {calibration.item_rate:.1%}, not "
        f"{calibration.rate:.1%}: that takes at least {fewest_to_calibrate(calibration.rate)} images, spread evenly "
        "over the patients."
    ]


def seconds_an_item(model: Model, pixels: Pixels) -> float:
    """How long calibrating will take on this machine, as busy as it now is. Trained weights are no slower."""
    settings, projector = model.settings.projection, model.projector
    steps = {"encoder": 0, "refine": settings.refine_steps, "paper": settings.steps}[projector]
    batch = pixels[: max(1, model.batch_size // 4)]
    model.measure_normals(batch[:1], "encoder")
    began = time.monotonic()
    model.measure_normals(batch, "encoder")
    # A step of descent costs about as much as this whole pass, which is mostly LPIPS.
    return (time.monotonic() - began) / len(batch) * (1 + steps)


def _measure(
    model: Model,
    pixels: Pixels,
    order: Indices,
    projector: ProjectorName,
    fewest: int,
    deadline: float,
    progress: Progress,
) -> tuple[Columns, Columns]:
    slow = projector != "encoder" and model.device.type == "cpu"
    size = min(model.batch_size, CPU_GROUP) if slow else model.batch_size
    chunks, last_took = [], 0.0

    def advance(task: str, part: float, total: float) -> None:
        progress("Calibrating", done + part, len(order))

    for done in range(0, len(order), size):
        progress("Calibrating", done, len(order))
        began = time.monotonic()
        if done >= fewest and began + last_took > deadline:
            break
        chunks.append(model.measure_normals(pixels[order[done : done + size]], projector, advance))
        last_took = time.monotonic() - began
    progress("Calibrating", len(order), len(order))
    components, peaks = zip(*chunks, strict=True)
    return join_columns(components), join_columns(peaks)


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
