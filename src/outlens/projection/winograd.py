"""Frozen 3×3 convolutions by Winograd's method, which gives the same result up to rounding.

For a tile Y of the output and the patch X around it, Y = Aᵀ·[(G·w·Gᵀ) ⊙ (Bᵀ·X·B)]·A, summed over the input channels
(Lavin and Gray 2016, "Fast Algorithms for Convolutional Neural Networks"). A 4×4 tile then takes 36 multiplications
in place of 144, and a 2×2 tile 16 in place of 36.
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

# With AVX-512 the direct convolution is the faster.
PAYS = torch.backends.cpu.get_cpu_capability() != "AVX512"
# With fewer channels, the transforms cost more than they save. With fewer tiles, reading the larger weights does.
MIN_CHANNELS = 64
MIN_TILES = 24
# So that the transformed tiles stay in the processor's cache.
TILES_PER_PASS = 128

# Bᵀ, G and Aᵀ for each side of a tile.
_MATRICES: dict[int, tuple[list[list[float]], ...]] = {
    4: (
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
    2: (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
}


class FrozenConvolution:
    """A 3×3 convolution with padding 1 and no bias, and its transpose, on maps [batch, height, width, channels]."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        self._tilings: dict[int, _Tiling] = {}

    def forward(self, maps: Tensor) -> Tensor:
        if tiling := self._tiling(maps):
            return tiling.forward(maps)
        return F.conv2d(maps.permute(0, 3, 1, 2), self._direct, padding=1).permute(0, 2, 3, 1)

    def backward(self, gradient: Tensor) -> Tensor:
        """The gradient at the input, from that at the output."""
        if tiling := self._tiling(gradient):
            return tiling.backward(gradient)
        return F.conv_transpose2d(gradient.permute(0, 3, 1, 2), self._direct, padding=1).permute(0, 2, 3, 1)

    def _tiling(self, maps: Tensor) -> "_Tiling | None":
        """The largest tile that pays, if any does."""
        batch, height, width, _ = maps.shape
        if not PAYS or min(self._weight.shape[:2]) < MIN_CHANNELS:
            return None
        for tile in _MATRICES:
            if height % tile == 0 and width % tile == 0 and batch * height * width >= MIN_TILES * tile**2:
                if tile not in self._tilings:
                    self._tilings[tile] = _Tiling(self._weight, tile)
                return self._tilings[tile]
        return None

    @cached_property
    def _direct(self) -> Tensor:
        return self._weight.contiguous(memory_format=torch.channels_last)


class _Tiling:
    def __init__(self, weight: Tensor, tile: int) -> None:
        # X ↦ M·X·Mᵀ is the one matrix M ⊗ M on flattened tiles.
        into, kernel, out_of = (torch.kron(matrix, matrix) for matrix in map(weight.new_tensor, _MATRICES[tile]))
        outputs, inputs = weight.shape[:2]
        self._tile, self._into, self._out_of = tile, into, out_of
        self._weights = (kernel @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self._convolve(maps, self._into, self._weights, self._out_of)

    def backward(self, gradient: Tensor) -> Tensor:
        # The transpose has the kernel turned by half a turn. Turning each tile instead lets both share the weights.
        return self._convolve(gradient, self._into.flip(1), self._weights.mT, self._out_of.flip(0))

    def _convolve(self, maps: Tensor, into: Tensor, weights: Tensor, out_of: Tensor) -> Tensor:
        batch, height, width, _ = maps.shape
        points, inputs, outputs = weights.shape
        tile = self._tile
        rows, columns = height // tile, width // tile
        result = maps.new_empty(batch, rows, tile, columns, tile, outputs)
        images, band = max(1, TILES_PER_PASS // (rows * columns)), max(1, TILES_PER_PASS // columns)
        for group, results in zip(maps.split(images), result.split(images), strict=True):
            patches = F.pad(group, (0, 0, 1, 1, 1, 1)).unfold(1, tile + 2, tile).unfold(2, tile + 2, tile)
            for part, tiles in zip(patches.split(band, dim=1), results.split(band, dim=1), strict=True):
                transformed = into @ part.permute(4, 5, 0, 1, 2, 3).reshape(points, -1)
                products = torch.bmm(transformed.view(points, -1, inputs), weights)
                drawn = (out_of @ products.view(points, -1)).view(tile, tile, *part.shape[:3], outputs)
                tiles.copy_(drawn.permute(2, 3, 0, 4, 1, 5))
        return result.view(batch, height, width, outputs)
