"""Fitting the learned scores. Those that search the normals are cross-fitted, so every patient calibrates them."""

import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from outlens.files import atomic
from outlens.fitting.inputs import spread_sample
from outlens.fitting.split import Indices, Split, in_turns
from outlens.items.base import Pixels
from outlens.model import Columns, Model, to_images, to_values
from outlens.progress import Progress
from outlens.scores.backbone import Backbone
from outlens.scores.learned.base import Remembered
from outlens.scores.learned.descriptors import Sight
from outlens.training.budget import Budget

FEWEST_ITEMS, MOST_ITEMS = 200, 8192
_DESCRIPTOR_BYTES = 800e6
_PIXELS_FOR_A_SECOND = 150_000
"""Of a time budget. Reckoned, so that the same command always learns from the same items."""

_RESIDUAL_ITEMS = 256
_CHECKPOINTS = 20


@dataclass(frozen=True)
class CrossFitted:
    """Some items' components and the peaks of their maps, each found among the other patients alone."""

    items: Indices
    components: Columns
    peaks: Columns


@torch.no_grad()
def learn_neighbours(
    model: Model, pixels: Pixels, split: Split, folder: Path, *, budget: Budget | None, seed: int, progress: Progress
) -> CrossFitted | None:
    """What is done is kept in `folder`, for a call that repeats this one after a kill."""
    searches = {name: score for name, score in model.learned.items() if isinstance(score, Remembered)}
    if not searches:
        return None
    items = _choose(split, _affordable(model, list(searches.values()), budget), seed)
    files = {name: folder / f"{name}.safetensors" for name in searches}
    unlearned = {name: score for name, score in searches.items() if not files[name].exists()}
    described = _describe(model, unlearned, pixels, items, folder / "descriptors", progress) if unlearned else {}
    rng, patient = torch.Generator().manual_seed(seed), torch.from_numpy(split.patient[items])
    components, peaks = {}, {}
    for done, (name, score) in enumerate(searches.items()):
        progress("Comparing the normal patients", done, len(searches))
        if name in unlearned:
            differences = score.learn(described.pop(name), patient, rng)
            _keep(files[name], score.state_dict() | {"differences": differences, "rng": rng.get_state()})
        else:
            differences = _recall(files[name], score, rng)
        measure = score.measure(differences)
        components[name] = to_values(measure.values)
        if name in model.settings.maps:
            peaks[name] = model.map_peaks(name, measure)
    shutil.rmtree(folder / "descriptors", ignore_errors=True)
    model.settings = replace(model.settings, remembered=len(items))
    return CrossFitted(items, components, peaks)


@torch.no_grad()
def learn_residuals(model: Model, pixels: Pixels, split: Split) -> None:
    """Learn how far the trained GAN's drawings usually are from normal images, place by place."""
    for score in model.learned.values():
        if not isinstance(score, Remembered):
            sample = spread_sample(pixels, split.train if len(split.train) else split.held_out, _RESIDUAL_ITEMS)
            batches = np.array_split(sample, -(-len(sample) // model.batch_size))
            score.learn_scale(torch.cat([score.differences(model.compare(batch, "encoder")) for batch in batches]))


def _describe(
    model: Model, searches: Mapping[str, Remembered], pixels: Pixels, items: Indices, folder: Path, progress: Progress
) -> dict[str, Tensor]:
    described = {
        name: torch.empty(len(items), score.side, score.side, score.length, dtype=torch.float16)
        for name, score in searches.items()
    }
    size, backbone = model.batch_size, cast(Backbone, model.backbone)
    step = size * math.ceil(len(items) / size / _CHECKPOINTS)
    for first in range(0, len(items), step):
        last = min(first + step, len(items))
        part = {name: descriptors[first:last] for name, descriptors in described.items()}
        if (file := folder / f"{first}-{last}.safetensors").exists():
            kept = load_file(file)
            for name, descriptors in part.items():
                descriptors.copy_(kept[name])
            continue
        for start in range(first, last, size):
            progress("Describing the normal images", start, len(items))
            batch = slice(start, start + size)
            sight = Sight(to_images(pixels[items[batch]], model.device), backbone)
            for name, score in searches.items():
                described[name][batch] = score.describe(sight)
        _keep(file, part)
    return described


def _keep(file: Path, tensors: Mapping[str, Tensor]) -> None:
    with atomic(file) as partial:
        partial.write_bytes(save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}))


def _recall(file: Path, score: Remembered, rng: torch.Generator) -> Tensor:
    """Leave `score` and `rng` as `score.learn` did, and return what it returned."""
    kept, device = {name: tensor.clone() for name, tensor in load_file(file).items()}, score.centre.device
    for name in score.state_dict():
        setattr(score, name, kept[name].to(device))
    rng.set_state(kept["rng"])
    return kept["differences"].to(device)


def _affordable(model: Model, searches: list[Remembered], budget: Budget | None) -> int:
    count = min(MOST_ITEMS, _DESCRIPTOR_BYTES / sum(2 * score.side**2 * score.length for score in searches))
    if budget is not None and budget.seconds is not None:
        count = min(count, budget.seconds * _PIXELS_FOR_A_SECOND / model.preprocessing.size**2)
    return max(FEWEST_ITEMS, int(count))


def _choose(split: Split, count: int, seed: int) -> Indices:
    """Patients take turns, and the held-out ones get up to a third of the places."""
    held_out, train = (part[in_turns(split.patient[part], seed)] for part in (split.held_out, split.train))
    held_out = held_out[: max(count // 3, count - len(train))]
    return np.sort(np.concatenate([held_out, train[: count - len(held_out)]]))
