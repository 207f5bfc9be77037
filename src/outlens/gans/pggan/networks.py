"""The growing networks. With `channel_base` 16384 and at most 512 channels, they are the paper's.

`depth` counts doublings from 4×4. At 2.25 the networks work at 32×32, and that level has faded in by a quarter.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from outlens.gans.base import GanConfig
from outlens.gans.gaussian import GaussianGan
from outlens.gans.layers import ACTIVATION_GAIN, SLOPE, EqualisedConv, EqualisedLinear, append_batch_std, pixel_norm
from outlens.hardware import channels_last


def _enlarge(x: Tensor) -> Tensor:
    # CUDA's autocast enlarges in fp32, and `lerp` refuses to blend that with bf16.
    return F.interpolate(x, scale_factor=2, mode="nearest").to(x.dtype)


def fade_images(images: Tensor, depth: float) -> Tensor:
    """Real images as the networks at `depth` would draw them: reduced, and blended with their half-size copy."""
    images = F.adaptive_avg_pool2d(images, 4 * 2 ** math.ceil(depth))
    return torch.lerp(_enlarge(F.avg_pool2d(images, 2)), images, depth % 1) if depth % 1 else images


class FirstBlock(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width = config.width(4)
        self.weight = nn.Parameter(torch.randn(width * 16, config.latent_dim))
        self.bias = nn.Parameter(torch.zeros(width, 1, 1))
        self.conv = EqualisedConv(width, width, 3, activate=True)

    def forward(self, z: Tensor) -> Tensor:
        x = F.linear(pixel_norm(z), self.weight) * (ACTIVATION_GAIN / 4 / math.sqrt(z.shape[1]))
        x = pixel_norm(F.leaky_relu(x.unflatten(1, (-1, 4, 4)) + self.bias, SLOPE))
        return pixel_norm(self.conv(channels_last(x)))


class UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv0 = EqualisedConv(inputs, outputs, 3, activate=True)
        self.conv1 = EqualisedConv(outputs, outputs, 3, activate=True)

    def forward(self, x: Tensor) -> Tensor:
        return pixel_norm(self.conv1(pixel_norm(self.conv0(_enlarge(x)))))


class DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv0 = EqualisedConv(inputs, inputs, 3, activate=True)
        self.conv1 = EqualisedConv(inputs, outputs, 3, gain=ACTIVATION_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(F.avg_pool2d(self.conv1(self.conv0(x)), 2), SLOPE)


class Generator(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width, sides = config.width, config.sides
        self.blocks = nn.ModuleList([FirstBlock(config), *(UpBlock(width(s // 2), width(s)) for s in sides[1:])])
        self.to_image = nn.ModuleList(EqualisedConv(width(side), config.channels, 1) for side in sides)

    def forward(self, z: Tensor, depth: float) -> Tensor:
        top, x = math.ceil(depth), z
        for level in range(top):
            x = self.blocks[level](x)
        image = self.to_image[top](self.blocks[top](x))
        return torch.lerp(_enlarge(self.to_image[top - 1](x)), image, depth % 1) if depth % 1 else image


class Trunk(nn.Module):
    """Images to a 4×4 map, in both the critic and the encoder."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width, sides = config.width, config.sides
        self.from_image = nn.ModuleList(EqualisedConv(config.channels, width(s), 1, activate=True) for s in sides)
        self.blocks = nn.ModuleList(DownBlock(width(side), width(side // 2)) for side in sides[1:])

    def forward(self, images: Tensor, depth: float) -> Tensor:
        top = math.ceil(depth)
        x = channels_last(self.from_image[top](images))
        for level in reversed(range(top)):
            x = self.blocks[level](x)
            if level == top - 1 and depth % 1:
                x = torch.lerp(self.from_image[level](F.avg_pool2d(images, 2)), x, depth % 1)
        return x


class Critic(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width = config.width(4)
        self.trunk = Trunk(config)
        self.conv = EqualisedConv(width + 1, width, 3, activate=True)
        self.dense = EqualisedLinear(width * 16, width, activate=True)
        self.out = EqualisedLinear(width, 1)

    def forward(self, images: Tensor, depth: float) -> Tensor:
        return self.out(self.dense(self.conv(append_batch_std(self.trunk(images, depth))).flatten(1)))


class Encoder(nn.Module):
    """The critic without its last layer, and without the batch's deviation, which would tie a score to its batch."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width = config.width(4)
        self.trunk = Trunk(config)
        self.conv = EqualisedConv(width, width, 3, activate=True)
        self.dense = EqualisedLinear(width * 16, config.latent_dim, activate=True)

    def forward(self, images: Tensor, depth: float) -> Tensor:
        return self.dense(self.conv(self.trunk(images, depth)).flatten(1))


class PgAnoGan(GaussianGan):
    """Takes and draws images at the full resolution, however far it has grown."""

    depth: Tensor

    def __init__(self, config: GanConfig) -> None:
        super().__init__(config)
        self.generator = Generator(config)
        self.critic = Critic(config)
        self.encoder = Encoder(config)
        self.register_buffer("depth", torch.zeros(()))

    def synthesize(self, latents: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        images = self.generator(latents, float(self.depth))
        return F.interpolate(images, self.config.resolution, mode="nearest").contiguous()

    def encode(self, images: Tensor) -> Tensor:
        depth = float(self.depth)
        return self.encoder(fade_images(images, depth), depth)

    def features(self, images: Tensor) -> Tensor:
        depth = float(self.depth)
        return self.critic.trunk(fade_images(images, depth), depth).flatten(1)
