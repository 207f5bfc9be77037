"""A fitted model to its card."""

from pathlib import Path
from typing import cast

import torch

from outlens.gans.registry import fields_in_use
from outlens.items.base import Pixels
from outlens.model import Model, to_images, to_pixels
from outlens.outputs.model_card.curves import draw_curves
from outlens.outputs.pages.charts import NormalScores
from outlens.outputs.pages.facts import json_facts, model_facts
from outlens.outputs.pages.pictures import as_image, data_uri
from outlens.outputs.pages.rendering import write_page
from outlens.outputs.promise import promise
from outlens.outputs.signals import meaning
from outlens.training.samples import draw_samples

PAIRS = 8
PICTURE_SIDE = 256
_OWN_SECTIONS = ("preset", "data", "departures", "health", "notes", "calibration")
_HEALTH = {
    "variety": "Variety of its images, where the normal ones have 1",
    "psnr": "PSNR of reconstructions of held-out normals, in dB",
    "psnr_of_mean": "The same for the mean image, which it should beat",
}


@torch.no_grad()
def write_card(path: Path, model: Model, normals: Pixels | None = None) -> None:
    """`normals` are real items that the user allows the card to hold. Without them it reconstructs its own samples."""
    info, samples = model.info, draw_samples(model.gan)
    if normals is None:
        inputs, redrawn = samples[:PAIRS], _redraw(model, samples[:PAIRS])
    else:
        inputs = normals
        redrawn = cast(Pixels, model.measure(normals, projector="encoder", reconstructions=True).reconstructions)
    health = dict(info.get("health", {}))
    write_page(
        path,
        "model_card/card.html",
        preset=model.settings.preset,
        projector=model.projector,
        facts=model_facts(model),
        data=json_facts(info.get("data", {})),
        fit=json_facts({key: value for key, value in info.items() if key not in _OWN_SECTIONS}),
        networks=json_facts(fields_in_use(model.settings.gan)),
        departures=info.get("departures", []),
        notes=info.get("notes", []),
        problems=health.pop("problems", []),
        health=json_facts({_HEALTH.get(key, key): value for key, value in health.items()}),
        signals=[(signal, meaning(signal.name)) for signal in model.fusion.signals],
        calibrations=[
            (name, calibration, promise(model, name), NormalScores.of(calibration.items, calibration.rate))
            for name, calibration in model.calibrations.items()
        ],
        uncalibrated=promise(model, model.projector),
        stages={stage: draw_curves(rows) for stage, rows in model.curves.items()},
        real=normals is not None,
        samples=_encode(samples),
        inputs=_encode(inputs),
        redrawn=_encode(redrawn),
    )


def _redraw(model: Model, samples: Pixels) -> Pixels:
    """Through the encoder and back, at the GAN's own resolution."""
    drawn = [model.gan.synthesize(model.gan.encode(part)) for part in to_images(samples, model.device).split(4)]
    return to_pixels(torch.cat(drawn).nan_to_num())


def _encode(pixels: Pixels) -> list[str]:
    return [data_uri(as_image(item, PICTURE_SIDE)) for item in pixels]
