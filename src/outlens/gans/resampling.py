"""Resampling, on each channel apart. K is the outer product of [1, 3, 3, 1] with itself, over 64."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Operator = Callable[[Tensor], Tensor]


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, operator: Operator, adjoint: Operator) -> Tensor:
        ctx.reverse = (adjoint, operator)
        return operator(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _LinearMap.apply(gradient, *ctx.reverse), None, None


def linear_map(x: Tensor, operator: Operator, adjoint: Operator) -> Tensor:
    """Apply a fixed linear operator, whose derivatives of every order are itself and its adjoint.

    This keeps no input for the backward pass, and avoids PyTorch's second derivative of a grouped
    convolution, which loops over the groups.
    """
    return operator(x) if torch.compiler.is_compiling() else _LinearMap.apply(x, operator, adjoint)


def _filter(x: Tensor, *, gain: float, padding: int, stride: int = 1) -> Tensor:
    taps = 4 - (2 * torch.arange(4, device=x.device, dtype=x.dtype) - 3).abs()
    kernel = (taps.outer(taps) * (gain / 64)).expand(x.shape[1], 1, 4, 4)
    return functional.conv2d(x, kernel, stride=stride, padding=padding, groups=x.shape[1])


def _enlarge(x: Tensor, *, gain: float) -> Tensor:
    """The adjoint of gain·K at stride 2, which a transposed convolution is many times slower at.

    It is bilinear enlargement, but for the zeros beyond the border, which leave 3/4 in the outermost pixels.
    """
    large = functional.interpolate(x * (gain / 4), scale_factor=2, mode="bilinear").to(x.dtype)
    large[..., :: large.shape[2] - 1, :] *= 0.75
    large[..., :: large.shape[3] - 1] *= 0.75
    return large


def blur(x: Tensor, *, padding: int, gain: float = 1.0) -> Tensor:
    """Pad with zeros and filter with gain·K: side H → H + 2·padding − 3."""
    return linear_map(x, partial(_filter, gain=gain, padding=padding), partial(_filter, gain=gain, padding=3 - padding))


def downsample(x: Tensor) -> Tensor:
    """Pad (1, 1) and filter with K at stride 2: an even side H → H/2."""
    return linear_map(x, partial(_filter, gain=1.0, padding=1, stride=2), partial(_enlarge, gain=1.0))


def upsample(x: Tensor) -> Tensor:
    """Put a zero after every pixel, pad (2, 1) and filter with 4K: side H → 2H."""
    return linear_map(x, partial(_enlarge, gain=4.0), partial(_filter, gain=4.0, padding=1, stride=2))


def resize(images: Tensor, side: int) -> Tensor:
    """Bring square images to a GAN's resolution. Training and scoring must do this alike."""
    if images.shape[-1] == side:
        return images
    return functional.interpolate(images, (side, side), mode="area" if images.shape[-1] > side else "bilinear")
