"""The generator: z → w by the mapping network, and w → image by modulated convolutions with image skips."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.gans.base import GanConfig
from outlens.gans.layers import ACTIVATION_GAIN, SLOPE, EqualisedLinear, clamped, pixel_norm
from outlens.gans.resampling import blur, upsample
from outlens.hardware import channels_last, full_precision

MAPPING_LR_MULTIPLIER = 0.01
_BF16_VECTOR = 32
"""Over fewer channels than this, a CPU broadcasts bf16 one value at a time."""


class Mapping(nn.Module):
    w_avg: Tensor

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        size = config.latent_dim
        for index in range(config.mapping_layers):
            self.add_module(
                f"fc{index}", EqualisedLinear(size, size, activate=True, lr_multiplier=MAPPING_LR_MULTIPLIER)
            )
        self.register_buffer("w_avg", torch.zeros(size))

    def forward(self, z: Tensor) -> Tensor:
        """[batch, latent_dim] → [batch, latent_dim]"""
        with full_precision(z.device):
            w = pixel_norm(z)
            for layer in self.children():
                w = layer(w)
        return w


class ModulatedConv(nn.Module):
    """act(d ⊙ conv(x ⊙ s, W) + strength·noise + bias), which is one plain convolution for the whole batch."""

    noise_const: Tensor

    def __init__(self, inputs: int, side: int, config: GanConfig, *, up: bool = False) -> None:
        super().__init__()
        outputs = config.width(side)
        self.affine = EqualisedLinear(config.latent_dim, inputs, bias_start=1.0)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise_const", torch.randn(side, side))
        self.up, self.limit = up, config.conv_clamp

    def forward(self, x: Tensor, w: Tensor, noise: Tensor | None) -> Tensor:
        with full_precision(w.device):
            style = self.affine(w)
            # d[o] = 1/√(Σ_i s[i]² Σ_k W[o,i,k]² + ε), with the activation's gain folded in.
            scale = ACTIVATION_GAIN * (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        x = x * style.to(x.dtype)[:, :, None, None]
        if self.up:
            x = blur(functional.conv_transpose2d(x, self.weight.transpose(0, 1), stride=2), padding=1, gain=4.0)
        else:
            x = functional.conv2d(x, self.weight, padding=1)
        x = x * scale.to(x.dtype)[:, :, None, None]
        noise = (self.noise_const[None, None] if noise is None else noise) * (self.noise_strength * ACTIVATION_GAIN)
        bias = self.bias * ACTIVATION_GAIN
        if len(bias) < _BF16_VECTOR:
            x += (noise.movedim(1, 3) + bias).movedim(3, 1).to(x.dtype)
        else:
            x += noise.to(x.dtype)
            x += bias.to(x.dtype)[:, None, None]
        return clamped(functional.leaky_relu_(x, SLOPE), self.limit)


class ToImage(nn.Module):
    """A modulated 1×1 convolution without demodulation, noise or activation."""

    def __init__(self, inputs: int, config: GanConfig) -> None:
        super().__init__()
        self.affine = EqualisedLinear(config.latent_dim, inputs, bias_start=1.0)
        self.weight = nn.Parameter(torch.randn(config.channels, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(config.channels))
        self.limit = config.conv_clamp

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        with full_precision(w.device):
            weights = self.affine(w)[:, :, None] * (self.weight.flatten(1).T / math.sqrt(x.shape[1]))
        # With so few outputs, a matrix for each sample is cheaper than modulating the maps.
        pixels = torch.bmm(x.permute(0, 2, 3, 1).flatten(1, 2), weights).to(w.dtype) + self.bias
        return clamped(pixels.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2), self.limit)


class FirstBlock(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        self.const = nn.Parameter(torch.randn(config.width(4), 4, 4))
        self.conv1 = ModulatedConv(config.width(4), 4, config)
        self.torgb = ToImage(config.width(4), config)

    def forward(self, ws: Sequence[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self.conv1(channels_last(self.const.expand(len(ws[0]), -1, -1, -1)), ws[0], noise)
        return x, self.torgb(x, ws[1])


class UpBlock(nn.Module):
    def __init__(self, side: int, config: GanConfig) -> None:
        super().__init__()
        self.conv0 = ModulatedConv(config.width(side // 2), side, config, up=True)
        self.conv1 = ModulatedConv(config.width(side), side, config)
        self.torgb = ToImage(config.width(side), config)

    def forward(
        self, x: Tensor, image: Tensor, ws: Sequence[Tensor], noise: Sequence[Tensor | None]
    ) -> tuple[Tensor, Tensor]:
        x = self.conv1(self.conv0(x, ws[0], noise[0]), ws[1], noise[1])
        with full_precision(image.device):
            image = upsample(image)
        return x, image + self.torgb(x, ws[2])


class Synthesis(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        later = config.sides[1:]
        self.b4 = FirstBlock(config)
        for side in later:
            self.add_module(f"b{side}", UpBlock(side, config))
        self.noise_sides = (4, *(side for side in later for _ in range(2)))
        self.slots = len(self.noise_sides) + 1

    def forward(self, ws: Tensor, noise: Sequence[Tensor] | None = None) -> Tensor:
        """Draw from [batch, slots, latent_dim]. Without noise maps [batch, 1, side, side], use the stored ones."""
        slots = ws.unbind(1)
        maps: Sequence[Tensor | None] = [None] * len(self.noise_sides) if noise is None else noise
        first, *later = self.children()
        x, image = first(slots[:2], maps[0])
        # Each block's toRGB shares its slot with the next block's first convolution.
        for block, start in zip(later, range(1, len(maps), 2), strict=True):
            x, image = block(x, image, slots[start : start + 3], maps[start : start + 2])
        return image.contiguous()

    def draw_noise(self, count: int, device: torch.device) -> list[Tensor]:
        return [torch.randn(count, 1, side, side, device=device) for side in self.noise_sides]


class Generator(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        self.mapping = Mapping(config)
        self.synthesis = Synthesis(config)
