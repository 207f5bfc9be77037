"""How fast the device trains, projects and scores, after a first run that pays for allocation and compiling."""

import time
from collections.abc import Callable
from itertools import count

import torch

from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan, training_stages
from outlens.gpu_check.agreement import Figures
from outlens.gpu_check.workload import Scale, blobs, random_gan, random_model
from outlens.hardware import BatchLimit
from outlens.model import to_pixels
from outlens.projection.registry import build_projector
from outlens.projection.settings import ProjectorSettings
from outlens.scores.lpips import Lpips, images_per_pass
from outlens.settings import Settings
from outlens.training.recipe import Recipe
from outlens.training.stage import Position


def training(device: torch.device, scale: Scale, *, compiled: bool) -> Figures:
    """Whole rounds of the lazy penalties, with ADA. Reading images and saving checkpoints are not in the time."""
    recipe = Recipe(batch=scale.batch, r1_interval=scale.steps, ada="sym6", encoder_share=0, compile=compiled)
    (stage,) = training_stages(build_gan(scale.trained), recipe)
    stage.to(device)
    real, steps, numbers = blobs(recipe.batch, scale.trained).to(device), count(), {}

    def one_round() -> None:
        for _ in range(recipe.r1_interval):
            step = next(steps)
            numbers.update(stage.step(real, Position(step=step, images=step * recipe.batch, fraction=0.0)))

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        seconds = _seconds(one_round, device, scale)
    return {
        "passed": all(bool(number.isfinite()) for number in numbers.values()),
        "seconds_per_kimg": 1000 * seconds / (recipe.r1_interval * recipe.batch),
        "resolution": scale.trained.resolution,
        "batch": recipe.batch,
    }


def projection(config: GanConfig, device: torch.device, scale: Scale) -> Figures:
    gan, lpips = random_gan(config).to(device), Lpips.random(scale.lpips).to(device)
    project = build_projector("paper", gan, ProjectorSettings(steps=scale.steps), lpips)
    images = blobs(2 * scale.batch, config).to(device)
    limit = BatchLimit(min(len(images), images_per_pass(images)))
    batched = limit.run(lambda size: _seconds(lambda: project(images[:size]), device, scale) / size)
    return {
        "passed": bool(project(images[:1]).images.isfinite().all()),
        "image_steps_per_second": scale.steps / batched,
        "image_steps_per_second_alone": scale.steps / _seconds(lambda: project(images[:1]), device, scale),
        "batch": limit.size,
    }


def scoring(settings: Settings, device: torch.device, scale: Scale) -> Figures:
    """From 8-bit items in memory to component scores in memory, without maps."""
    model = random_model(settings, scale).to(device)
    pixels = to_pixels(blobs(min(model.batch_size, scale.batch**2), model.settings.gan))
    return {
        "passed": all(torch.tensor(values).isfinite().all() for values in model.measure(pixels).components.values()),
        "patches_per_second": len(pixels) / _seconds(lambda: model.measure(pixels), device, scale),
        "preset": settings.preset,
        "size": model.preprocessing.size,
        "batch": model.batch_size,
    }


def _seconds(work: Callable[[], object], device: torch.device, scale: Scale) -> float:
    """The mean time of a call."""

    def call() -> float:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    started, calls = call(), 1
    while (elapsed := call() - started) < scale.seconds:
        calls += 1
    return elapsed / calls
