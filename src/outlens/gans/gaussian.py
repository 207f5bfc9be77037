"""What the families whose latent is z ~ N(0, I) have in common."""

import math

import torch
from torch import Tensor

from outlens.errors import UsageError
from outlens.gans.base import Gan, GanConfig

RESOLUTIONS = (8, 16, 32, 64, 128, 256, 512, 1024)


class GaussianGan(Gan):
    def __init__(self, config: GanConfig) -> None:
        if config.resolution not in RESOLUTIONS:
            raise UsageError(f"The GAN's resolution must be a power of 2 from 8 to 1024, not {config.resolution}.")
        for name in ("channels", "channel_base", "max_channels", "latent_dim"):
            if not (value := getattr(config, name)) > 0:
                raise UsageError(f"The GAN's {name} must be above 0, not {value}.")
        super().__init__(config, config.latent_dim)
        self.latent_spread.fill_(math.sqrt(config.latent_dim))

    def sample_latents(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        return torch.randn(count, self.config.latent_dim, generator=rng).to(self.latent_mean)
