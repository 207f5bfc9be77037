"""What the families whose latent is z ~ N(0, I) have in common."""

import math

import torch
from torch import Tensor

from outlens.gans.base import Gan, GanConfig


class GaussianGan(Gan):
    def __init__(self, config: GanConfig) -> None:
        config.check_doubling(smallest=8)
        super().__init__(config, config.latent_dim)
        self.latent_spread.fill_(math.sqrt(config.latent_dim))

    def sample_latents(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        return torch.randn(count, self.config.latent_dim, generator=rng).to(self.latent_mean)
