"""What a model says of its own making. Nothing here may name a file or a patient."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from outlens.fitting.health import Health
from outlens.fitting.split import Indices
from outlens.items.cache import ItemStore
from outlens.model import Model
from outlens.projection.base import ProjectorName
from outlens.settings import FitOptions
from outlens.training.history import History
from outlens.wording import counted

FEW_PATIENTS = 5


def fit_facts(
    model: Model,
    options: FitOptions,
    *,
    data: dict[str, Any],
    history: History,
    health: Health,
    departures: list[str],
) -> dict[str, Any]:
    return {
        "preset": model.settings.preset,
        "outlens": version("outlens"),
        "seed": options.seed,
        "budget": options.budget and str(options.budget),
        "data": data,
        "training": {
            "device": model.device.type,
            "seconds": round(history.seconds, 1),
            "images": history.images,
            "snapshot": history.chosen_images,
        },
        "health": asdict(health) | {"problems": list(health.problems)},
        "departures": departures,
    }


def data_facts(store: ItemStore, train: Indices, *, cases: str) -> dict[str, Any]:
    return {
        "cases": cases,
        "items": len(store),
        "patients": len(np.unique(store.patient)) if store.identified else None,
        "training items": len(train),
        "checksum": store.fingerprint.digest,
    }


def record_calibration(model: Model, projector: ProjectorName, store: ItemStore, measured: Indices) -> None:
    """Say what a new calibration rests on, and so what it covers."""
    records = model.info.get("calibration", {})
    records[projector] = {"items": len(measured), "covers": coverage(store.patient, store.scan, measured)}
    model.info["calibration"] = {name: record for name, record in records.items() if name in model.calibrations}
    model.info["notes"] = [records[model.projector]["covers"]] if model.projector in model.info["calibration"] else []


def coverage(patient: Indices, scan: Indices, calibrating: Indices) -> str:
    """What the false-alarm rate is a promise about, from the patients as they were read."""
    if (scan < 0).any():
        return (
            "Some or all of the normal images name no patient or slide, so the false-alarm rate covers more images "
            "from the same patients, and may be higher on new ones. Put each patient's images in a sub-folder."
        )
    if len(np.unique(patient)) == 1:
        return (
            "All the normal images come from one patient or slide, so the false-alarm rate covers more images of "
            "that one, and is likely to be higher on any other."
        )
    patients = len(np.unique(patient[calibrating]))
    if patients < FEW_PATIENTS:
        return (
            f"The model is calibrated on only {counted(patients, 'patient')}, too few to promise a false-alarm rate: "
            "on a new patient it can be far higher. Fit on more patients, or run outlens calibrate on others."
        )
    return f"The false-alarm rate holds on average over new patients like the {patients:,} it was calibrated on."
