"""Fitting the learned scores. Those that search the normals are cross-fitted, so every patient calibrates them."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from outlens.fitting.inputs import spread_sample
from outlens.fitting.split import Indices, Split, in_turns
from outlens.items.base import Pixels
from outlens.model import Columns, Model, to_images, to_values
from outlens.progress import Progress
from outlens.scores.learned.descriptors import Sight
from outlens.scores.learned.neighbours import Neighbours
from outlens.training.budget import Budget

FEWEST_ITEMS, MOST_ITEMS = 200, 8192
_DESCRIPTOR_BYTES = 800e6
_PIXELS_FOR_A_SECOND = 150_000
"""Of a time budget. Reckoned, so that the same command always learns from the same items."""

_RESIDUAL_ITEMS = 256


@dataclass(frozen=True)
class CrossFitted:
    """Some items' components and the peaks of their maps, each found among the other patients alone."""

    items: Indices
    components: Columns
    peaks: Columns


@torch.no_grad()
def learn_neighbours(
    model: Model, pixels: Pixels, split: Split, *, budget: Budget | None, seed: int, progress: Progress
) -> CrossFitted | None:
    searches = {name: score for name, score in model.learned.items() if isinstance(score, Neighbours)}
    if not searches or model.backbone is None:
        return None
    items = _choose(split, _affordable(model, list(searches.values()), budget), seed)
    described = {
        name: torch.empty(len(items), score.side, score.side, len(score.mean), dtype=torch.float16)
        for name, score in searches.items()
    }
    for start in range(0, len(items), model.batch_size):
        progress("Describing the normal images", start, len(items))
        batch = slice(start, start + model.batch_size)
        sight = Sight(to_images(pixels[items[batch]], model.device), model.backbone)
        for name, score in searches.items():
            described[name][batch] = score.describe(sight)
    rng, patient = torch.Generator().manual_seed(seed), torch.from_numpy(split.patient[items])
    components, peaks = {}, {}
    for done, (name, score) in enumerate(searches.items()):
        progress("Comparing the normal patients", done, len(searches))
        measure = score.measure(score.learn(described.pop(name), patient, rng))
        components[name] = to_values(measure.values)
        if name in model.settings.maps:
            peaks[name] = model.map_peaks(name, measure)
    model.settings = replace(model.settings, remembered=len(items))
    return CrossFitted(items, components, peaks)


@torch.no_grad()
def learn_residuals(model: Model, pixels: Pixels, split: Split) -> None:
    """Learn how far the trained GAN's drawings usually are from normal images, place by place."""
    for score in model.learned.values():
        if not isinstance(score, Neighbours):
            sample = spread_sample(pixels, split.train if len(split.train) else split.held_out, _RESIDUAL_ITEMS)
            batches = np.array_split(sample, -(-len(sample) // model.batch_size))
            score.learn_scale(torch.cat([score.differences(model.compare(batch, "encoder")) for batch in batches]))


def _affordable(model: Model, searches: list[Neighbours], budget: Budget | None) -> int:
    count = min(MOST_ITEMS, _DESCRIPTOR_BYTES / sum(2 * score.side**2 * len(score.mean) for score in searches))
    if budget is not None and budget.seconds is not None:
        count = min(count, budget.seconds * _PIXELS_FOR_A_SECOND / model.preprocessing.size**2)
    return max(FEWEST_ITEMS, int(count))


def _choose(split: Split, count: int, seed: int) -> Indices:
    """Patients take turns, and the held-out ones get up to a third of the places."""
    held_out, train = (part[in_turns(split.patient[part], seed)] for part in (split.held_out, split.train))
    held_out = held_out[: max(count // 3, count - len(train))]
    return np.sort(np.concatenate([held_out, train[: count - len(held_out)]]))
