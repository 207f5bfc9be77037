"""StyleGAN2 as the projectors and scores see it: one w serves every slot."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from outlens.gans.base import Gan, GanConfig
from outlens.gans.stylegan2.discriminator import Discriminator
from outlens.gans.stylegan2.encoder import Encoder
from outlens.gans.stylegan2.generator import Generator

SMALLEST_RESOLUTION = 16
_LATENT_SAMPLES = 10_000


class StyleGan2(Gan):
    """Tensors under `generator` (the average) and `discriminator` are named as in the official PyTorch files."""

    def __init__(self, config: GanConfig) -> None:
        config.check_doubling(smallest=SMALLEST_RESOLUTION)
        config.check_positive("mapping_layers", "conv_clamp")
        super().__init__(config, config.latent_dim)
        self.generator = Generator(config)
        self.discriminator = Discriminator(config)
        self.encoder = Encoder(config)

    @property
    def noise_sides(self) -> tuple[int, ...]:
        return self.generator.synthesis.noise_sides

    @property
    def latent_unit(self) -> Tensor:
        """The typical deviation of one coordinate of w."""
        return self.latent_spread / math.sqrt(self.config.latent_dim)

    def synthesize(self, latents: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        synthesis = self.generator.synthesis
        return synthesis(latents[:, None].expand(-1, synthesis.slots, -1), noise)

    def encode(self, images: Tensor) -> Tensor:
        return self.latent_mean + self.latent_unit * self.encoder(images)

    def features(self, images: Tensor) -> Tensor:
        return self.discriminator.features(images).flatten(1)

    def sample_latents(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        z = torch.randn(count, self.config.latent_dim, generator=rng)
        return self.generator.mapping(z.to(self.latent_mean))

    @torch.no_grad()
    def measure_latents(self) -> None:
        """Set μ and σ from the mapping network. Call it whenever the generator's weights have changed."""
        w = self.sample_latents(_LATENT_SAMPLES, torch.Generator().manual_seed(0))
        self.latent_mean.copy_(w.mean(0))
        self.latent_spread.copy_((w - self.latent_mean).square().sum(1).mean().sqrt())
