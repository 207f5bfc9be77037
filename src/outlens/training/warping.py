"""Affine warps of images with reflected borders, differentiable to any order."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from outlens.gans.resampling import linear_map

# The low-pass filter of the sym6 wavelet. It sums to √2 and is orthogonal to its own even shifts.
SYM6 = (
    *(0.015404109327027373, 0.0034907120842174702, -0.11799011114819057, -0.048311742585633),
    *(0.4910559419267466, 0.787641141030194, 0.3379294217276218, -0.07263752278646252),
    *(-0.021060292512300564, 0.04472490177066578, 0.0017677118642428036, -0.007800708325034148),
)
_OVERHANG = len(SYM6) // 2 - 1
_MARGIN = len(SYM6) // 2


def warp_bilinear(images: Tensor, matrices: Tensor) -> Tensor:
    """Each of `matrices` [batch, 3, 3] takes an output pixel to its source, in pixels from the centre."""
    side = images.shape[-1]
    return _sample(images, _reflect(_sources(matrices, side, 1.0), side) * (2 / side))


def warp_sym6(images: Tensor, matrices: Tensor) -> Tensor:
    """As `warp_bilinear`, but sampled at twice the resolution between sym6 filters, which keeps it sharp."""
    batch, channels, side, _ = images.shape
    taps = images.new_tensor(SYM6).view(1, 1, 1, -1)
    planes = functional.pad(images, (_MARGIN,) * 4, mode="reflect").flatten(0, 1)[:, None]
    planes = functional.conv_transpose2d(planes, taps * math.sqrt(2), stride=(1, 2), padding=(0, _OVERHANG))
    planes = functional.conv_transpose2d(planes, taps.mT * math.sqrt(2), stride=(2, 1), padding=(_OVERHANG, 0))

    sources = _sources(matrices, 2 * (side + _OVERHANG), 0.5)
    # The filter is not quite symmetric, so near the border only the padded pixels give the identity back exactly.
    sources = torch.where(sources.abs() <= (side + _OVERHANG) / 2, sources, _reflect(sources, side))
    planes = _sample(planes.unflatten(0, (batch, channels))[:, :, 0], sources * (2 / (side + 2 * _MARGIN)))

    planes = functional.conv2d(planes.flatten(0, 1)[:, None], taps / math.sqrt(2), stride=(1, 2))
    return functional.conv2d(planes, taps.mT / math.sqrt(2), stride=(2, 1)).reshape(images.shape)


def _sources(matrices: Tensor, count: int, spacing: float) -> Tensor:
    """Where each point of a centred count × count grid comes from: [batch, count, count, (x, y)]."""
    line = (torch.arange(count, device=matrices.device, dtype=matrices.dtype) - (count - 1) / 2) * spacing
    along_x, along_y, offset = matrices[:, None, None, :2].unbind(-1)
    return along_x * line[:, None] + (along_y * line[:, None, None] + offset)


def _reflect(points: Tensor, side: int) -> Tensor:
    """Fold coordinates into the image, about the centres of its outermost pixels."""
    reach = (side - 1) / 2
    return ((points - reach).remainder(4 * reach) - 2 * reach).abs() - reach


def _sample(images: Tensor, grid: Tensor) -> Tensor:
    """Bilinear `grid_sample`, with the second derivative that R1 needs and not every PyTorch has."""
    like = images.detach()

    def scatter(gradient: Tensor) -> Tensor:
        return torch.ops.aten.grid_sampler_2d_backward(gradient, like, grid, 0, 0, False, (True, False))[0]

    return linear_map(images, lambda x: functional.grid_sample(x, grid, align_corners=False), scatter)
