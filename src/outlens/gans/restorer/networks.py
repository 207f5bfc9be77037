"""The restorer's networks. They are cheap because they work mostly at a quarter of the image's side and below."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.errors import UsageError
from outlens.gans.base import Gan, GanConfig
from outlens.gans.layers import SLOPE

STRIDE = 16
"""The pixels along the side of a latent's cell."""

PRIOR_RANK = 64


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2)
    nn.init.kaiming_normal_(conv.weight, SLOPE)
    return nn.Sequential(conv, nn.LeakyReLU(SLOPE, inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_conv(width, width), nn.Conv2d(width, width, 3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class Restorer(Gan):
    """The latent has `latent_dim` numbers for each cell of 16×16 pixels: enough for anatomy, too few to copy."""

    prior: Tensor

    def __init__(self, config: GanConfig) -> None:
        if config.resolution % STRIDE:
            raise UsageError(f"The restorer's resolution must be a multiple of {STRIDE}, not {config.resolution}.")
        self.cells = config.resolution // STRIDE
        super().__init__(config, config.latent_dim * self.cells**2)
        channels, deep = config.channels, config.max_channels
        middle, shallow, top = (max(4, deep * eighths // 8) for eighths in (6, 4, 2))
        self.encoder = nn.Sequential(
            _conv(channels, shallow, 8, 4),
            _conv(shallow, middle, 4, 2),
            _conv(middle, deep, 4, 2),
            _Residual(deep),
            nn.Conv2d(deep, config.latent_dim, 1),
            nn.Tanh(),
        )
        self.generator = nn.Sequential(
            _conv(config.latent_dim, deep),
            _Residual(deep),
            nn.Upsample(scale_factor=2),
            _conv(deep, middle),
            nn.Upsample(scale_factor=2),
            _conv(middle, shallow),
            _conv(shallow, top),
            # A transposed convolution would be cheaper here, but draws a checkerboard in a short run.
            nn.Upsample(scale_factor=2, mode="bilinear"),
            _conv(top, top),
            _conv(top, max(4, top // 2), 1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Conv2d(max(4, top // 2), channels, 3, 1, 1),
        )
        self.place = nn.Parameter(torch.zeros(config.latent_dim, self.cells, self.cells))
        self.discriminator = nn.ModuleList(
            [_conv(channels, top, 4, 2), _conv(top, shallow, 4, 2), _conv(shallow, middle, 4, 2)]
        )
        self.verdict = nn.Conv2d(middle, 1, 3, 1, 1)
        # The latents' covariance is about priorᵀ·prior.
        self.register_buffer("prior", torch.randn(PRIOR_RANK, len(self.latent_mean)) / math.sqrt(PRIOR_RANK))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def synthesize(self, latents: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        return self.generator(latents.view(-1, *self.place.shape) + self.place).contiguous()

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images).flatten(1)

    def layers(self, images: Tensor) -> list[Tensor]:
        """The discriminator's maps, from the finest."""
        maps = [images]
        for layer in self.discriminator:
            maps.append(layer(maps[-1]))
        return maps[1:]

    def features(self, images: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(self.layers(images)[-1], 4).flatten(1)

    def sample_latents(self, count: int, rng: torch.Generator | None = None) -> Tensor:
        return self.latent_mean + torch.randn(count, PRIOR_RANK, generator=rng).to(self.prior.device) @ self.prior
