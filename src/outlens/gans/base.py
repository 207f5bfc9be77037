"""What every family of GAN offers, so that each projector and score works with each of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from outlens.errors import check

LARGEST_RESOLUTION = 1024


@dataclass(frozen=True, kw_only=True)
class GanConfig:
    """The shape of the networks. The width at side r is min(channel_base / r, max_channels)."""

    family: str
    resolution: int
    channels: int
    channel_base: int = 32768
    max_channels: int = 512
    latent_dim: int = 512
    mapping_layers: int = 8
    conv_clamp: float | None = None

    def width(self, side: int) -> int:
        return max(1, min(self.channel_base // side, self.max_channels))

    @property
    def sides(self) -> list[int]:
        """4, 8, …, resolution"""
        return [2**k for k in range(2, self.resolution.bit_length())]

    def check_doubling(self, *, smallest: int) -> None:
        """Refuse a shape that a family which doubles its side from 4×4 cannot have."""
        sound = self.resolution.bit_count() == 1 and smallest <= self.resolution <= LARGEST_RESOLUTION
        check("The GAN's resolution", self.resolution, sound, f"a power of 2 from {smallest} to {LARGEST_RESOLUTION}")
        self.check_positive("channels", "channel_base", "max_channels", "latent_dim")

    def check_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            check(f"The GAN's {name}", value, value is None or value > 0, "above 0")


class Gan(nn.Module, ABC):
    """The networks that scoring needs: the (averaged) generator, the discriminator and the encoder.

    Images are [batch, channels, resolution, resolution] in [-1, 1], and latents are [batch, latent_size].
    In evaluation mode no row of a result depends on another row.
    """

    latent_mean: Tensor
    latent_spread: Tensor

    def __init__(self, config: GanConfig, latent_size: int) -> None:
        super().__init__()
        self.config = config
        # μ, and σ = √(mean ‖w − μ‖²), of the latents of normal images. Training leaves them up to date.
        self.register_buffer("latent_mean", torch.zeros(latent_size))
        self.register_buffer("latent_spread", torch.ones(()))

    @property
    def noise_sides(self) -> tuple[int, ...]:
        """The side of each noise map that `synthesize` takes."""
        return ()

    @abstractmethod
    def synthesize(self, latents: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        """Draw images. Each noise map is [batch, 1, side, side]; without them the stored maps are used."""

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor:
        """Guess each image's latent in one pass."""

    @abstractmethod
    def features(self, images: Tensor) -> Tensor:
        """The discriminator's last map, before any statistic of the batch, as [batch, features]."""

    @abstractmethod
    def sample_latents(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        """Latents from the prior, on the networks' device. `rng` is a CPU generator."""
