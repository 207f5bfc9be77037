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

CPU_GROUP = 8
CPU_GROUP_PIXELS = CPU_GROUP * 64 * 64


class DescentProjector(ABC):
    """Projects a batch in groups that fit in memory, whatever gradient mode the caller is in.

    The images' losses are summed and Adam acts on each element alone, so no image affects another. Gradients are
    taken for the latents and noise only: the networks' weights get none, and are left as they are.

    Descent magnifies rounding errors until they show in the scores, and PyTorch's kernels round differently for
    different shapes. So on a CPU all groups have one size, and a short one is filled up with copies.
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

        on_cpu, parts = images.device.type == "cpu", []
        size = cpu_group(images.shape[2]) if on_cpu else images_per_pass(images)
        with torch.inference_mode(False), torch.enable_grad():
            for index, group in enumerate(images.detach().split(size)):
                filling = [group[-1:]] * (size - len(group) if on_cpu else 0)
                targets = torch.cat([group, *filling]).clone(memory_format=torch.contiguous_format)
                parts.append(self._descend(targets, steps(index * size, len(group))))
        latents = torch.cat([part.latents for part in parts])[: len(images)]
        drawn = torch.cat([part.images for part in parts])[: len(images)].float()
        return Projection(latents, quantize(drawn) if self.settings.quantize else drawn)

    @abstractmethod
    def _descend(self, targets: Tensor, steps: Iterator[int]) -> Projection:
        """Project one group."""


def cpu_group(side: int) -> int:
    """How many images of this side a CPU projects together. Larger ones keep it busy in smaller groups."""
    return max(1, min(CPU_GROUP, CPU_GROUP_PIXELS // side**2))


def ramp_down(t: float, length: float) -> float:
    """1 until the last `length` of the run, then half a cosine down to 0 at t = 1."""
    return (1 - math.cos(math.pi * min(1.0, (1 - t) / length))) / 2


def take_step(optimizer: torch.optim.Adam, loss: Tensor, rate: float) -> None:
    (group,) = optimizer.param_groups
    group["lr"] = rate
    optimizer.zero_grad()
    loss.sum().backward(inputs=group["params"])
    optimizer.step()
