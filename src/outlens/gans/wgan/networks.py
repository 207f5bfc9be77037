"""The residual networks. With `channel_base` 4096 and at most 512 channels, they are the paper's at 64 pixels."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from outlens.gans.base import GanConfig
from outlens.gans.gaussian import GaussianGan
from outlens.hardware import channels_last

Norm = Callable[[int], nn.Module]
_layer_norm: Norm = partial(nn.GroupNorm, 1)


def _conv(inputs: int, outputs: int, kernel: int, *, after_relu: bool, bias: bool = True) -> nn.Conv2d:
    """Uniform weights of variance 4/(fan_in + fan_out) after a ReLU, and half of that elsewhere."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
    nn.init.xavier_uniform_(conv.weight, gain=math.sqrt(2) if after_relu else 1.0)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
    return conv


def _dense(inputs: int, outputs: int) -> nn.Linear:
    dense = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(dense.weight)
    nn.init.zeros_(dense.bias)
    return dense


class UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(nn.BatchNorm2d(inputs), nn.ReLU(), nn.Upsample(scale_factor=2)),
            _conv(inputs, outputs, 3, after_relu=True, bias=False),
            *(nn.BatchNorm2d(outputs), nn.ReLU()),
            _conv(outputs, outputs, 3, after_relu=True),
        )
        # A 1×1 convolution commutes with nearest-neighbour enlargement, and costs a quarter before it.
        self.shortcut = nn.Sequential(_conv(inputs, outputs, 1, after_relu=False), nn.Upsample(scale_factor=2))

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


class DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *(norm(inputs), nn.ReLU(), _conv(inputs, inputs, 3, after_relu=True, bias=False)),
            *(norm(inputs), nn.ReLU(), _conv(inputs, outputs, 3, after_relu=True), nn.AvgPool2d(2)),
        )
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), _conv(inputs, outputs, 1, after_relu=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


class Generator(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width, last = config.width, config.width(config.resolution)
        self.dense = _dense(config.latent_dim, width(4) * 16)
        self.blocks = nn.Sequential(
            *(UpBlock(width(side // 2), width(side)) for side in config.sides[1:]),
            *(nn.BatchNorm2d(last), nn.ReLU(), _conv(last, config.channels, 3, after_relu=True), nn.Tanh()),
        )

    def forward(self, z: Tensor) -> Tensor:
        return self.blocks(channels_last(self.dense(z).unflatten(1, (-1, 4, 4)))).contiguous()


class Descender(nn.Module):
    """The layout of both the critic and the encoder: down to 4×4, then one dense layer."""

    def __init__(self, config: GanConfig, outputs: int, norm: Norm) -> None:
        super().__init__()
        width, sides = config.width, config.sides[:0:-1]
        self.blocks = nn.Sequential(
            _conv(config.channels, width(config.resolution), 3, after_relu=False),
            *(DownBlock(width(side), width(side // 2), norm) for side in sides),
        )
        self.dense = _dense(width(4) * 16, outputs)

    def features(self, images: Tensor) -> Tensor:
        return self.blocks(images).flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(self.features(images))


class FAnoGan(GaussianGan):
    def __init__(self, config: GanConfig) -> None:
        super().__init__(config)
        self.generator = Generator(config)
        self.critic = Descender(config, 1, _layer_norm)
        self.encoder = Descender(config, config.latent_dim, nn.BatchNorm2d)

    def synthesize(self, latents: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        return self.generator(latents)

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images).tanh()

    def features(self, images: Tensor) -> Tensor:
        return self.critic.features(images)
