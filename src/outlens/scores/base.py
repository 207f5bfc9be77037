"""What a score is given, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, cast

from torch import Tensor, nn

from outlens.gans.base import Gan

T = TypeVar("T")


@dataclass(frozen=True)
class Measure:
    """A value for each image [batch], and, where the score has one, a map [batch, height, width] of any size."""

    values: Tensor
    maps: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A batch of images beside their reconstructions, both [batch, channels, size, size] in [-1, 1].

    Attributes:
        lpips: The LPIPS network, where the model holds one.
        backbone: The frozen feature network, where the model holds one.
        maps: Whether maps are wanted. Without them a score may spare itself the work.
    """

    real: Tensor
    fake: Tensor
    latents: Tensor
    gan: Gan
    lpips: nn.Module | None = None
    backbone: nn.Module | None = None
    maps: bool = True
    _shared: dict[object, object] = field(default_factory=dict, repr=False)

    def shared(self, compute: Callable[["Comparison"], T]) -> T:
        """`compute(self)`, worked out once however many scores ask for it."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return cast(T, self._shared[compute])


Score = Callable[[Comparison], Measure]
