"""A GAN and an LPIPS network small enough for any test."""

import torch
import torch.nn.functional as F
from torch import nn

from outlens.gans.base import Gan, GanConfig
from outlens.scores.lpips import Lpips


class ToyGan(Gan):
    """An untrained, smooth generator with optional noise maps. Its weights follow from `seed` alone."""

    def __init__(self, resolution=32, channels=1, *, latent_size=8, noise=True, seed=0):
        super().__init__(
            GanConfig(family="toy", resolution=resolution, channels=channels, latent_dim=latent_size), latent_size
        )
        self.sides = (4, resolution // 2, resolution // 2, resolution) if noise else ()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.generator = nn.Linear(latent_size, channels * 16)
            self.encoder = nn.Linear(channels * 16, latent_size)
            self.discriminator = nn.Conv2d(channels, 4, 3, padding=1)
            for index, side in enumerate(self.sides):
                self.register_buffer(f"noise{index}", torch.randn(1, 1, side, side))
        self.latent_spread.fill_(latent_size**0.5)
        self.eval()

    @property
    def noise_sides(self):
        return self.sides

    def synthesize(self, latents, noise=None):
        size = self.config.resolution
        images = F.interpolate(self.generator(latents).unflatten(1, (-1, 4, 4)), size, mode="bilinear")
        for index in range(len(self.sides)):
            plane = getattr(self, f"noise{index}") if noise is None else noise[index]
            images = images + 0.03 * F.interpolate(plane, size)
        return images.tanh()

    def encode(self, images):
        return self.encoder(F.adaptive_avg_pool2d(images, 4).flatten(1))

    def features(self, images):
        return F.adaptive_avg_pool2d(self.discriminator(images).relu(), 4).flatten(1)

    def sample_latents(self, count, rng=None):
        return torch.randn(count, len(self.latent_mean), generator=rng).to(self.latent_mean)


def toy_lpips():
    """VGG16's layout at a few channels, with random weights."""
    return Lpips.random((8, 8, 12, 12, 12))
