"""New thresholds for a fitted model, from a new site's normals or for a new rate. Nothing is retrained."""

import tempfile
from pathlib import Path

import numpy as np

from outlens.calibration.calibration import check_rate
from outlens.errors import UsageError
from outlens.fitting import facts
from outlens.fitting.calibrating import calibrate, change_rate
from outlens.fitting.split import independent_units
from outlens.inputs import Inputs, find_cases
from outlens.items.base import CutOptions
from outlens.items.cache import ItemStore
from outlens.model import Model
from outlens.progress import Progress, silent
from outlens.projection.base import ProjectorName
from outlens.settings import DEFAULT_RATE, check_projector

MIN_NORMALS = 20


def recalibrate(
    model: Model,
    normals: Inputs | None = None,
    *,
    rate: float | None = None,
    projector: ProjectorName | None = None,
    cut: CutOptions | None = None,
    progress: Progress = silent,
) -> None:
    """Change `model` in memory. Without normals, a new rate applies to every calibration unless one is named."""
    if rate is not None:
        check_rate(rate)
    if projector is not None:
        check_projector(projector)
    if normals is not None:
        _on_normals(model, normals, rate, projector or model.projector, cut or CutOptions(), progress)
    elif rate is not None:
        change_rate(model, rate, [projector] if projector else list(model.calibrations) or [model.projector])
    else:
        raise UsageError("Give normal images to calibrate on, a new --false-alarm-rate, or both.")


def _on_normals(
    model: Model, normals: Inputs, rate: float | None, projector: ProjectorName, cut: CutOptions, progress: Progress
) -> None:
    earlier = model.calibrations.get(projector) or model.calibrations.get(model.projector)
    with find_cases(normals, cut, progress) as found, tempfile.TemporaryDirectory(prefix="outlens-") as scratch:
        store = ItemStore.build(found.cases, model.preprocessing, cut, Path(scratch), progress)
        if len(store) < MIN_NORMALS:
            raise UsageError(
                f"Calibration needs at least {MIN_NORMALS} normal images, slices or tiles, and the input has "
                f"{len(store)}."
            )
        if store.fingerprint.digest == model.info.get("data", {}).get("checksum"):
            raise UsageError("These are the normals that the model learned from: calibrate on other patients.")
        patient, scan = independent_units(store.patient, store.scan)
        measured = calibrate(
            model,
            store.pixels,
            np.arange(len(store)),
            patient=patient,
            scan=scan,
            projector=projector,
            rate=rate or (earlier.rate if earlier else DEFAULT_RATE),
            progress=progress,
        )
        facts.record_calibration(model, projector, store, measured)
