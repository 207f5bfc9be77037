"""What the projectors that take gradient steps share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from outlens.gans.base import Gan
from outlens.progress import Progress, silent
from outlens.projection.base import Projection, quantize
from outlens.projection.objective import Objective
from outlens.projection.settings import ProjectorSettings
from outlens.scores.lpips import images_per_pass


class DescentProjector(ABC):
    """Projects a batch in groups that fit in memory, whatever gradient mode the caller is in.

    The images' losses are summed and Adam acts on each element alone, so no image affects another. Gradients are
    taken for the latents and noise only: the networks' weights get none, and are left as they are.
    """

    def __init__(self, gan: Gan, settings: ProjectorSettings, objective: Objective, steps: int) -> None:
        self.gan = gan
        self.settings = settings
        self.objective = objective
        self.steps = steps

    def __call__(self, images: Tensor, progress: Progress = silent) -> Projection:
        def steps(done: int, count: int) -> Iterator[int]:
            for step in range(self.steps):
                yield step
                progress("Projecting", done + count * (step + 1) / self.steps, len(images))

        size = images_per_pass(images)
        with torch.inference_mode(False), torch.enable_grad():
            groups = enumerate(images.detach().clone().split(size))
            parts = [self._descend(group, steps(index * size, len(group))) for index, group in groups]
        drawn = torch.cat([part.images for part in parts]).float()
        return Projection(
            torch.cat([part.latents for part in parts]), quantize(drawn) if self.settings.quantize else drawn
        )

    @abstractmethod
    def _descend(self, targets: Tensor, steps: Iterator[int]) -> Projection:
        """Project one group."""


def ramp_down(t: float, length: float) -> float:
    """1 until the last `length` of the run, then half a cosine down to 0 at t = 1."""
    return (1 - math.cos(math.pi * min(1.0, (1 - t) / length))) / 2


def take_step(optimizer: torch.optim.Adam, loss: Tensor, rate: float) -> None:
    (group,) = optimizer.param_groups
    group["lr"] = rate
    optimizer.zero_grad()
    loss.sum().backward(inputs=group["params"])
    optimizer.step()
