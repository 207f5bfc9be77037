"""Dividing what the projector can do in a budget between steps and images."""

import math
import time
from dataclasses import replace

import torch

from outlens.model import Model
from outlens.projection.descent import cpu_group
from outlens.projection.registry import build_projector

_FEWEST_STEPS = 3
_IMAGES_A_STEP = 3
_GPU_GROUP = 128


def group_size(model: Model) -> int:
    """The fewest images that keep the gradient projector busy."""
    if model.device.type == "cpu":
        return cpu_group(model.preprocessing.size)
    return min(_GPU_GROUP, model.batch_size)


def seconds_an_image_step(model: Model) -> float:
    """Measured now, with the machine as busy as it is. The first step also warms up, and is not counted."""
    side, count, marks = model.preprocessing.size, group_size(model), []
    images = torch.zeros(count, model.preprocessing.channels, side, side, device=model.device)

    def mark(task: str, done: float, total: float) -> None:
        images.sum().item()  # Waits for a GPU.
        marks.append((time.monotonic(), done))

    steps = 3
    build_projector("paper", model.gan, replace(model.settings.projection, steps=steps), model.lpips)(images, mark)
    (began, first), (ended, last) = marks[0], marks[-1]
    return max((ended - began) / ((last - first) * steps), 1e-9)


def choose_steps(image_steps: float, *, images: int, most: int, fewest_images: int) -> int:
    """Steps for a budget of `image_steps`: about a third as many as the images that it then covers.

    Steps buy closer reconstructions and images buy narrower intervals, and neither is of use without the other.
    """
    balanced = min(math.sqrt(image_steps / _IMAGES_A_STEP), image_steps / fewest_images)
    return min(most, max(_FEWEST_STEPS, int(max(balanced, image_steps / images))))
