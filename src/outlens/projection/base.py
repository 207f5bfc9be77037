"""The one interface of the projectors."""

from dataclasses import dataclass
from typing import Literal, Protocol

from torch import Tensor

ProjectorName = Literal["encoder", "refine", "paper"]


@dataclass(frozen=True)
class Projection:
    """Latents [batch, latent_size], and the images in [-1, 1] that the generator draws from them."""

    latents: Tensor
    images: Tensor


class Projector(Protocol):
    def __call__(self, images: Tensor) -> Projection:
        """Project images in [-1, 1]. Each result depends on its own image alone, random draws included."""
