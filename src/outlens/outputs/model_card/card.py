"""A fitted model to its card."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from outlens.gans.registry import fields_in_use
from outlens.items.base import Pixels
from outlens.outputs.model_card.curves import Rows, draw_curves
from outlens.outputs.pages.charts import NormalScores
from outlens.outputs.pages.facts import json_facts, model_facts
from outlens.outputs.pages.pictures import as_image, data_uri
from outlens.outputs.pages.promise import promise
from outlens.outputs.pages.rendering import write_page
from outlens.outputs.signals import meaning

if TYPE_CHECKING:
    from outlens.model import Model

MOST_SAMPLES, MOST_PAIRS = 16, 8
PICTURE_SIDE = 256
_OWN_SECTIONS = ("preset", "data", "departures", "health", "notes", "calibration")
_HEALTH = {
    "variety": "Variety of its images, where the normal ones have 1",
    "psnr": "PSNR of reconstructions of held-out normals, in dB",
    "psnr_of_mean": "The same for the mean image, which it should beat",
}


@dataclass(frozen=True, kw_only=True)
class CardPictures:
    """
    Attributes:
        samples: Drawn by the generator from its prior.
        redrawn: The reconstructions of the first samples, which hold no real image.
        inputs: Held-out normals. Give these and their `reconstructions` only if the user asked to keep images.
    """

    samples: Pixels | None = None
    redrawn: Pixels | None = None
    inputs: Pixels | None = None
    reconstructions: Pixels | None = None


def write_model_card(
    path: Path, model: "Model", *, curves: Mapping[str, Rows] | None = None, pictures: CardPictures | None = None
) -> None:
    """`curves` holds each training stage's rows of numbers, each row with the `images` seen so far."""
    pictures, info = pictures or CardPictures(), model.info
    health = dict(info.get("health") or {})
    write_page(
        path,
        "model_card/card.html",
        preset=model.settings.preset,
        projector=model.projector,
        facts=model_facts(model),
        data=list(json_facts(info.get("data") or {})),
        fit=list(json_facts({key: value for key, value in info.items() if key not in _OWN_SECTIONS})),
        networks=list(json_facts(fields_in_use(model.settings.gan))),
        departures=info.get("departures") or [],
        notes=info.get("notes") or [],
        checked=bool(health),
        problems=health.pop("problems", []),
        health=list(json_facts({_HEALTH.get(key, key): value for key, value in health.items()})),
        signals=[(signal, meaning(signal.name)) for signal in model.fusion.signals],
        calibrations=[
            (name, calibration, promise(calibration), NormalScores.of(calibration.items, calibration.rate))
            for name, calibration in model.calibrations.items()
        ],
        uncalibrated=promise(None),
        stages={stage: draw_curves(rows) for stage, rows in (curves or {}).items() if rows},
        samples=_encode(pictures.samples, MOST_SAMPLES),
        redrawn=_encode(pictures.redrawn, MOST_PAIRS),
        inputs=_encode(pictures.inputs, MOST_PAIRS),
        reconstructions=_encode(pictures.reconstructions, MOST_PAIRS),
    )


def _encode(pixels: Pixels | None, most: int) -> list[str]:
    return [] if pixels is None else [data_uri(as_image(item, PICTURE_SIDE)) for item in pixels[:most]]
