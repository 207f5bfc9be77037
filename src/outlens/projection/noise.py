"""The noise maps that the papers' projector optimises, and the penalty that keeps the image out of them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

SMALLEST_SCALE = 8


class NoiseMaps:
    """Every image's own maps. Those of one side share a tensor [batch, maps, side, side], to save on operations."""

    def __init__(self, sides: Sequence[int], images: Tensor, rng: torch.Generator) -> None:
        self._sides = tuple(sides)
        drawn: dict[int, list[Tensor]] = {}
        for side in sides:
            drawn.setdefault(side, []).append(torch.randn(side, side, generator=rng))
        self._stacks = {
            side: torch.stack(planes).to(images).repeat(len(images), 1, 1, 1).requires_grad_()
            for side, planes in drawn.items()
        }

    @property
    def stacks(self) -> list[Tensor]:
        return list(self._stacks.values())

    def maps(self) -> list[Tensor] | None:
        """As `Gan.synthesize` takes them."""
        planes = {side: iter(stack.split(1, dim=1)) for side, stack in self._stacks.items()}
        return [next(planes[side]) for side in self._sides] or None

    def correlation(self) -> Tensor | float:
        """reg = Σ_maps Σ_scales mean(n·roll(n, columns))² + mean(n·roll(n, rows))², for each image."""
        total: Tensor | float = 0.0
        for scale in self.stacks:
            while True:
                for axis in (2, 3):
                    total = total + (scale * scale.roll(1, axis)).mean((2, 3)).square().sum(1)
                if scale.shape[2] <= SMALLEST_SCALE:
                    break
                scale = F.avg_pool2d(scale, 2)
        return total

    @torch.no_grad()
    def standardise(self) -> None:
        """Bring each map back to mean 0 and variance 1."""
        for stack in self.stacks:
            stack -= stack.mean((2, 3), keepdim=True)
            stack *= stack.square().mean((2, 3), keepdim=True).rsqrt()
