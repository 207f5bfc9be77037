"""Which tiles of a slide hold anything but glass, found in one streaming pass over a coarse level."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.items.framing import resize
from outlens.items.slides.glass import TRANSPARENT, find_glass
from outlens.items.slides.grid import Indices, TileGrid, pool
from outlens.readers.slides import RegionError, Slide

MAX_UNREADABLE_BLOCKS = 1000
OVERVIEW_SIDE = 1024

_SAMPLES_A_TILE = (12, 24)
"""A tile's side is seen as at least the first and, to average noise away, about the second many pixels."""
_BLOCK_SIDE = 1024
_FLAT = 4
_SECONDS_BETWEEN_NOTES = 15.0
_MOST_REMEMBERED_BYTES = 32 << 20


@dataclass(frozen=True)
class Tissue:
    """A verdict for each tile of a grid [rows, columns], and an RGB overview with its level-0 pixels a pixel."""

    mask: NDArray[np.bool_]
    overview: NDArray[np.uint8]
    overview_scale: int


def find_tissue(slide: Slide, grid: TileGrid) -> Tissue:
    scan = _Scan(slide, grid)
    darkest = scan.run()
    return Tissue(~find_glass(darkest, scan.overview), scan.overview, scan.overview_scale)


def on_white(rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """RGB in which what is transparent is white, like glass."""
    rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    alpha = cv2.extractChannel(rgba, 3)
    if alpha.min() < 255:
        rgb = 255 - cv2.multiply(255 - rgb, cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    return np.asarray(rgb, np.uint8)


class _Scan:
    """Gathers each channel's darkest value in each tile, a block at a time.

    A blank block is only a colour. Where a TIFF stores the same bytes again, that colour is known without decoding
    them, which is what makes a large, sparse slide quick even with no pyramid.
    """

    def __init__(self, slide: Slide, grid: TileGrid) -> None:
        self._slide, self._grid = slide, grid
        self._level = slide.level_for(grid.side / _SAMPLES_A_TILE[0])
        self._size = slide.levels[self._level]
        self._shrink = max(1, round(grid.side / _SAMPLES_A_TILE[1] / self._size.downsample))
        stored = slide.stored_tiles(self._level)
        self._stored = stored if stored and 64 <= stored.width <= 4096 and 64 <= stored.height <= 4096 else None
        self._block = (self._stored.height, self._stored.width) if self._stored else (_BLOCK_SIDE, _BLOCK_SIDE)
        self._darkest = np.full((len(grid.tops), len(grid.lefts), 3), TRANSPARENT, np.uint8)
        self.overview_scale = math.ceil(max(slide.width, slide.height) / OVERVIEW_SIDE)
        shape = (math.ceil(slide.height / self.overview_scale), math.ceil(slide.width / self.overview_scale))
        self.overview = np.full((*shape, 3), 255, np.uint8)
        self._unreadable = 0

    def run(self) -> NDArray[np.uint8]:
        shape = (math.ceil(self._size.height / self._block[0]), math.ceil(self._size.width / self._block[1]))
        blanks = np.full((*shape, 3), TRANSPARENT, np.uint8)
        known: dict[bytes, NDArray[np.uint8]] = {}
        remembered, due = 0, time.monotonic() + _SECONDS_BETWEEN_NOTES
        for row, column, content in self._blocks():
            colour = None if content is None else known.get(content)
            if colour is None:
                if time.monotonic() > due:
                    due = time.monotonic() + _SECONDS_BETWEEN_NOTES
                    logging.getLogger("outlens").info("Finding the slide's tissue: %d%%", 100 * row // shape[0])
                colour = self._look(row, column)
                # A block at the slide's edge shows only a part of its bytes, so it says nothing of their twins.
                whole = row < shape[0] - 1 and column < shape[1] - 1
                if colour is not None and content is not None and whole and remembered < _MOST_REMEMBERED_BYTES:
                    known[content] = colour
                    remembered += len(content)
            if colour is not None:
                blanks[row, column] = colour
        down, across = (side * self._size.downsample for side in self._block)
        grid, scale = self._grid, self.overview_scale
        tiles = _spans(grid.tops, grid.side, down), _spans(grid.lefts, grid.side, across)
        rows, columns = ((np.arange(count) + 0.5) * scale for count in self.overview.shape[:2])
        centres = _spans(rows, 0, down), _spans(columns, 0, across)
        self.overview = np.minimum(self.overview, pool(np.minimum, blanks, *centres))
        return np.minimum(self._darkest, pool(np.minimum, blanks, *tiles))

    def _blocks(self) -> Iterator[tuple[int, int, bytes | None]]:
        """The row and column of each block in the scanned area, and its stored bytes where they are known."""
        left, top, right, bottom = (edge / self._size.downsample for edge in self._slide.bounds)
        rows = range(int(top / self._block[0]), math.ceil(min(bottom, self._size.height) / self._block[0]))
        columns = range(int(left / self._block[1]), math.ceil(min(right, self._size.width) / self._block[1]))
        if self._stored is None:
            yield from ((row, column, None) for row in rows for column in columns)
            return
        most_bytes = 4 * self._block[0] * self._block[1]
        with Path(self._slide.file).open("rb") as stream:
            for row in rows:
                offsets, sizes = self._stored.offsets[row].tolist(), self._stored.sizes[row].tolist()
                for column in columns:
                    stream.seek(max(offsets[column], 0))
                    content = stream.read(min(max(sizes[column], 0), most_bytes))
                    yield row, column, content if len(content) == sizes[column] else None

    def _look(self, row: int, column: int) -> NDArray[np.uint8] | None:
        """Return a blank block's colour, or enter any other block in the tiles and the overview."""
        y, x = row * self._block[0], column * self._block[1]
        height, width = min(self._block[0], self._size.height - y), min(self._block[1], self._size.width - x)
        try:
            rgba = self._slide.read(self._level, x, y, width, height)
        except RegionError as error:
            self._unreadable += 1
            if self._unreadable > MAX_UNREADABLE_BLOCKS:
                raise CaseError(
                    f"The slide is truncated or damaged in more than {MAX_UNREADABLE_BLOCKS:,} places."
                ) from error
            return np.zeros(3, np.uint8)  # It may hold tissue, so its tiles are tried.
        if not rgba[..., 3].any():
            return np.full(3, TRANSPARENT, np.uint8)
        size = (math.ceil(width / self._shrink), math.ceil(height / self._shrink))
        rgb = on_white(rgba)
        small = np.minimum(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), TRANSPARENT - 1)
        channels = np.ascontiguousarray(small.reshape(-1, 3).T)
        if np.ptp(channels, axis=1).max() <= _FLAT:
            return channels.min(axis=1)
        top, left, down, across = (length * self._size.downsample for length in (y, x, height, width))
        self._enter(rgb, small, top, left, down, across)
        return None

    def _enter(
        self, rgb: NDArray[np.uint8], small: NDArray[np.uint8], top: float, left: float, down: float, across: float
    ) -> None:
        rows, row_spans = self._touched(self._grid.tops, top, down, small.shape[0])
        columns, column_spans = self._touched(self._grid.lefts, left, across, small.shape[1])
        if (tiles := self._darkest[rows, columns]).size:
            np.minimum(tiles, pool(np.minimum, small, row_spans, column_spans), out=tiles)
        y0, y1, x0, x1 = (round(edge / self.overview_scale) for edge in (top, top + down, left, left + across))
        if (patch := self.overview[y0:y1, x0:x1]).size:
            patch[:] = resize(rgb, *patch.shape[:2])

    def _touched(
        self, edges: Indices, start: float, length: float, count: int
    ) -> tuple[slice, tuple[Indices, Indices]]:
        """The tiles along one axis that a block touches, and which of its `count` pixels each of them sees.

        A tile also sees one pixel beyond itself, where a sliver of tissue may have been averaged away.
        """
        pixel, side = length / count, self._grid.side
        touched = slice(
            np.searchsorted(edges, start - pixel - side, "right"), np.searchsorted(edges, start + length + pixel)
        )
        return touched, _spans(edges[touched] - start - pixel, side + 2 * pixel, pixel)


def _spans(starts: NDArray, length: float, unit: float) -> tuple[Indices, Indices]:
    """The first and past-the-last cells of side `unit` that each interval overlaps."""
    return np.floor(starts / unit).astype(np.int64), np.ceil((starts + length) / unit).astype(np.int64)
