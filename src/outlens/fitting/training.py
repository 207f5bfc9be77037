"""Building the networks and training them. Under torchrun, this is the part that every process runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from outlens.fitting.plan import Plan
from outlens.fitting.split import Indices
from outlens.gans.base import Gan
from outlens.gans.registry import build_gan, training_stages
from outlens.gans.transfer.start import starting_gan
from outlens.items.base import Pixels
from outlens.model import Model
from outlens.progress import Progress
from outlens.scores.backbone import Backbone
from outlens.scores.lpips import Lpips
from outlens.settings import FitOptions
from outlens.storage.model_folder import load_model
from outlens.training import processes
from outlens.training.budget import Budget
from outlens.training.fid import snapshot_judge
from outlens.training.history import History
from outlens.training.loop import Judge, train
from outlens.training.stage import Stage


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the first process tells the others.

    Attributes:
        pixels_file: The item store's raw pixels.
        chosen: The items to train on.
        samples: How many generated images rate a snapshot.
    """

    plan: Plan
    budget: Budget
    pixels_file: Path
    chosen: Indices
    samples: int
    folder: Path


class _Subset:
    """Some items of a store, indexed as an array, without a copy of them in memory."""

    def __init__(self, pixels: Pixels, chosen: Indices) -> None:
        self._pixels, self._chosen = pixels, chosen

    def __len__(self) -> int:
        return len(self._chosen)

    def __getitem__(self, index: int | Indices) -> Pixels:
        return np.array(self._pixels[self._chosen[index]])


def load_start(options: FitOptions, channels: int) -> Gan | None:
    """The networks of `--start-from`, if it was given."""
    if (source := options.start_from) is None:
        return None
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        return starting_gan(source if source.is_file() else load_model(source, "cpu").gan, channels=channels)


def build_model(plan: Plan, start: Gan | None, seed: int) -> Model:
    """Untrained, but for `start` and the pretrained networks."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        gan = start or build_gan(plan.settings.gan)
    lpips = None if plan.settings.lpips is None else Lpips.pretrained()
    name = plan.settings.backbone
    backbone = None if name is None else Backbone.pretrained(name, plan.preprocessing.size)
    settings = replace(plan.settings, backbone=None if backbone is None else backbone.name)
    return Model(settings, plan.preprocessing, gan=gan, lpips=lpips, backbone=backbone).eval()


def build_stages(model: Model, seed: int) -> Sequence[Stage]:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return training_stages(model.gan, model.settings.recipe, lpips=model.lpips)


def train_model(model: Model, stages: Sequence[Stage], job: Job, options: FitOptions, progress: Progress) -> History:
    size, channels = model.preprocessing.size, model.preprocessing.channels
    pixels = np.memmap(job.pixels_file, np.uint8, "r").reshape(-1, channels, size, size)
    images = cast(Pixels, _Subset(pixels, job.chosen))
    history = train(
        model.gan,
        stages,
        images,
        budget=job.budget,
        folder=job.folder,
        seed=options.seed,
        device=model.device,
        progress=progress,
        judge=_judge(model, images, job, options),
    )
    model.eval().requires_grad_(False)
    return history


def _judge(model: Model, images: Pixels, job: Job, options: FitOptions) -> Judge | None:
    if not job.plan.snapshots or model.lpips is None:
        return None
    if processes.rank() > 0:
        return lambda gan: 0.0  # The loop takes the first process's rating.
    return snapshot_judge(
        images, inception=options.inception, lpips=model.lpips, samples=job.samples, seed=options.seed
    )
