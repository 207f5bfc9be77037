"""Where a slide's tiles lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class TileGrid:
    """The left edge of each column of tiles, the top edge of each row, and their side, in level-0 pixels."""

    lefts: Indices
    tops: Indices
    side: int

    @classmethod
    def covering(cls, bounds: tuple[int, int, int, int], side: int) -> Self:
        """The last row and column move inward rather than overhang, as padding would make them look abnormal."""
        left, top, right, bottom = bounds
        return cls(_edges(left, right, side), _edges(top, bottom, side), side)


def pool(reduce: np.ufunc, values: NDArray, rows: tuple[Indices, Indices], columns: tuple[Indices, Indices]) -> NDArray:
    """Reduce `values` over boxes, given as the starts and stops of their rows and of their columns.

    The boxes may overlap. Each is cut to the array, and keeps at least its nearest row and column.
    """
    for starts, stops in (rows, columns):
        starts = starts.clip(0, len(values) - 1)
        lasts = (stops - 1).clip(starts, len(values) - 1)
        pooled = values[starts]
        for step in range(1, int((lasts - starts).max()) + 1):
            reduce(pooled, values[np.minimum(starts + step, lasts)], out=pooled)
        values = pooled.swapaxes(0, 1)
    return values


def _edges(start: int, stop: int, side: int) -> Indices:
    return np.minimum(np.arange(start, stop, side, dtype=np.int64), max(start, stop - side))
