"""The one interface of the projectors."""

from dataclasses import dataclass
from typing import Literal, Protocol

from torch import Tensor

from outlens.progress import Progress, silent

ProjectorName = Literal["encoder", "refine", "paper"]


@dataclass(frozen=True)
class Projection:
    """Latents [batch, latent_size], and the images in [-1, 1] that the generator draws from them.

    A generator without a final tanh may overshoot that range a little.
    """

    latents: Tensor
    images: Tensor


class Projector(Protocol):
    def __call__(self, images: Tensor, progress: Progress = silent) -> Projection:
        """Project images in [-1, 1]. Each result depends on its own image alone, random draws included."""


def quantize(images: Tensor) -> Tensor:
    """What is left of images after saving them as the CT paper does: clipped, and truncated to 8 bits."""
    return ((images + 1) * 127.5).clamp(0, 255).floor() / 127.5 - 1
