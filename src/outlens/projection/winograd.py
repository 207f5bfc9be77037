"""Frozen 3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray 2016, "Fast Algorithms for Convolutional
Neural Networks"): 36 multiplications for each 4×4 tile, in place of 144, with the same result up to rounding.

Y = Aᵀ·[(G·w·Gᵀ) ⊙ (Bᵀ·X·B)]·A, summed over the input channels, which makes 36 matrix products.
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

TILE = 4
PATCH = 6
MIN_CHANNELS = 64
"""With fewer, the transforms cost more than they save."""
MIN_TILES = 32
"""With fewer, reading the transformed weights, four times the size, costs more than it saves."""
TILES_PER_PASS = 256
"""So that the transformed tiles stay in the processor's cache."""

_B_T = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_G = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_A_T = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


class FrozenConvolution:
    """A 3×3 convolution with padding 1 and no bias, and its transpose, on maps [batch, height, width, channels]."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        self._into, self._out_of = self._both_axes(_B_T), self._both_axes(_A_T)

    def forward(self, maps: Tensor) -> Tensor:
        if not self._pays(maps):
            return F.conv2d(maps.permute(0, 3, 1, 2), self._direct, padding=1).permute(0, 2, 3, 1)
        return _by_tiles(maps, self._into, self._transformed, self._out_of)

    def backward(self, gradient: Tensor) -> Tensor:
        """The gradient at the input, from that at the output."""
        if not self._pays(gradient):
            return F.conv_transpose2d(gradient.permute(0, 3, 1, 2), self._direct, padding=1).permute(0, 2, 3, 1)
        # The transpose has the kernel turned by half a turn. Turning each tile instead lets both share the weights.
        return _by_tiles(gradient, self._into.flip(1), self._transformed.mT, self._out_of.flip(0))

    def _pays(self, maps: Tensor) -> bool:
        batch, height, width, _ = maps.shape
        whole_tiles = height % TILE == 0 and width % TILE == 0
        enough = batch * height * width >= MIN_TILES * TILE**2 and min(self._weight.shape[:2]) >= MIN_CHANNELS
        return whole_tiles and enough

    @cached_property
    def _direct(self) -> Tensor:
        return self._weight.contiguous(memory_format=torch.channels_last)

    @cached_property
    def _transformed(self) -> Tensor:
        """G·w·Gᵀ as [36, inputs, outputs]."""
        outputs, inputs = self._weight.shape[:2]
        return (self._both_axes(_G) @ self._weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)

    def _both_axes(self, rows: tuple[tuple[float, ...], ...]) -> Tensor:
        """X ↦ M·X·Mᵀ as one matrix, which acts on flattened tiles."""
        matrix = self._weight.new_tensor(rows)
        return torch.kron(matrix, matrix)


def _by_tiles(maps: Tensor, into: Tensor, weights: Tensor, out_of: Tensor) -> Tensor:
    batch, height, width, inputs = maps.shape
    rows, columns, outputs = height // TILE, width // TILE, weights.shape[2]
    result = maps.new_empty(batch, rows, TILE, columns, TILE, outputs)
    images, band = max(1, TILES_PER_PASS // (rows * columns)), max(1, TILES_PER_PASS // columns)
    for group, results in zip(maps.split(images), result.split(images), strict=True):
        patches = F.pad(group, (0, 0, 1, 1, 1, 1)).unfold(1, PATCH, TILE).unfold(2, PATCH, TILE)
        for part, tiles in zip(patches.split(band, dim=1), results.split(band, dim=1), strict=True):
            transformed = into @ part.permute(4, 5, 0, 1, 2, 3).reshape(PATCH**2, -1)
            products = torch.bmm(transformed.view(PATCH**2, -1, inputs), weights)
            drawn = (out_of @ products.view(PATCH**2, -1)).view(TILE, TILE, *part.shape[:3], outputs)
            tiles.copy_(drawn.permute(2, 3, 0, 4, 1, 5))
    return result.view(batch, height, width, outputs)
