"""What a model says of its own making. Nothing here may name a file or a patient."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from outlens.fitting.calibrating import shortfall
from outlens.fitting.health import Health
from outlens.fitting.split import Indices, coverage
from outlens.items.cache import ItemStore
from outlens.model import Model
from outlens.projection.base import ProjectorName
from outlens.settings import FitOptions
from outlens.training.history import History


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
    covers = coverage(store.patient, store.scan, measured)
    model.info.setdefault("calibration", {})[projector] = {"items": len(measured), "covers": covers}
    refresh_notes(model)


def refresh_notes(model: Model) -> None:
    """`info["notes"]` holds the limits of the default projector's promise."""
    records = model.info.get("calibration", {})
    model.info["calibration"] = {name: record for name, record in records.items() if name in model.calibrations}
    model.info["notes"] = promise_notes(model, model.projector)


def promise_notes(model: Model, projector: ProjectorName) -> list[str]:
    if projector not in model.calibrations:
        return []
    return [model.info["calibration"][projector]["covers"], *shortfall(model.calibrations[projector])]
