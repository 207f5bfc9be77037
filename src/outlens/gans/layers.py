"""Layers with an equalised learning rate: weights are stored as N(0, 1) and scaled by 1/√fan_in on every use."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.gans.resampling import blur, downsample

SLOPE = 0.2
ACTIVATION_GAIN = math.sqrt(2)


def clamped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else x.clamp(-limit, limit)


class EqualisedLinear(nn.Module):
    """A dense layer, followed by √2·leaky_relu if `activate`. `lr_multiplier` slows its learning."""

    def __init__(
        self, inputs: int, outputs: int, *, activate: bool = False, bias_start: float = 0.0, lr_multiplier: float = 1.0
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / lr_multiplier)
        self.bias = nn.Parameter(torch.full((outputs,), bias_start / lr_multiplier))
        self.activate = activate
        self.gain = lr_multiplier * (ACTIVATION_GAIN if activate else 1.0)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, inputs] → [batch, outputs]"""
        y = torch.addmm(self.bias, x, self.weight.T, beta=self.gain, alpha=self.gain / math.sqrt(x.shape[1]))
        return functional.leaky_relu(y, SLOPE) if self.activate else y


class EqualisedConv(nn.Module):
    """A convolution that keeps the side, or filters and halves it if `down`; then √2·leaky_relu if `activate`.

    The result is clamped to ±`clamp` and then multiplied by `gain`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        activate: bool = False,
        bias: bool = True,
        down: bool = False,
        gain: float = 1.0,
        clamp: float | None = None,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.activate, self.down = activate, down
        # leaky_relu commutes with a positive gain, so the gains go on the weights and not on the far larger maps.
        self.gain = gain * (ACTIVATION_GAIN if activate else 1.0)
        self.limit = None if clamp is None else clamp * gain

    def forward(self, x: Tensor) -> Tensor:
        _, inputs, kernel, _ = self.weight.shape
        weight = self.weight * (self.gain / math.sqrt(inputs * kernel**2))
        bias = None if self.bias is None else self.bias * self.gain
        if not self.down:
            y = functional.conv2d(x, weight, bias, padding=kernel // 2)
        elif kernel == 1:
            y = functional.conv2d(downsample(x), weight, bias)
        else:
            y = functional.conv2d(blur(x, padding=kernel // 2 + 1), weight, bias, stride=2)
        return clamped(functional.leaky_relu_(y, SLOPE) if self.activate else y, self.limit)


def pixel_norm(x: Tensor) -> Tensor:
    """x / √(mean(x²) + ε) over axis 1."""
    return x * (x.square().mean(1, keepdim=True) + 1e-8).rsqrt()


def append_batch_std(x: Tensor, group: int = 4) -> Tensor:
    """Add one channel: the deviation within each group of samples j, j + B/g, …, averaged over the map.

    The group size g is the largest up to `group` that divides the batch.
    """
    batch, _, height, width = x.shape
    size = max(g for g in range(1, group + 1) if batch % g == 0)
    groups = x.float().unflatten(0, (size, -1))
    deviation = ((groups - groups.mean(0)).square().mean(0) + 1e-8).sqrt().mean((1, 2, 3))
    return torch.cat([x, deviation.to(x.dtype).repeat(size).view(-1, 1, 1, 1).expand(-1, 1, height, width)], 1)
