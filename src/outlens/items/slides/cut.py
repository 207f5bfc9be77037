"""A slide as a stream of tissue tiles at the model's microns per pixel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.items.base import Canvas, Cut, CutOptions, Item
from outlens.items.framing import frame_plane
from outlens.items.preprocessing import Preprocessing
from outlens.items.slides.grid import TileGrid
from outlens.items.slides.tissue import Tissue, find_tissue, on_white
from outlens.readers.cases import Case
from outlens.readers.slides import RegionError, Slide

MAX_GRID_TILES = 25_000_000
TILE_SIDE_RANGE = (4, 8192)
"""In level-0 pixels. Outside it, the slide's resolution or the model's is wrong."""

_STRIP_WIDTH = 2048


class SlideCut(Cut):
    """Tiles count along rows, from the top left.

    Attributes:
        corners: Each tile's x and y in level-0 pixels, [tiles, 2].
        side: The tiles' side in level-0 pixels.
        shape: The height and width of level 0.
    """

    def __init__(self, case: Case, preprocessing: Preprocessing, options: CutOptions) -> None:
        if preprocessing.mpp is None:
            lacking = "" if preprocessing.expected_modality else " without --mpp, which sets the size of its tiles"
            raise CaseError(f"This is a slide, and the model was fitted on {preprocessing.fitted_on}{lacking}.")
        self._path, self._preprocessing = case.path, replace(preprocessing, framing="field")
        self._slide = Slide(case.files[0])
        self.shape = (self._slide.height, self._slide.width)
        try:
            self.side = self._tile_side(preprocessing.mpp, options.mpp)
            self.corners = self._choose_tiles(case, options)
        except BaseException:
            self.close()
            raise
        self._level = self._slide.level_for(self.side / preprocessing.size)
        self._downsample = self._slide.levels[self._level].downsample

    def __len__(self) -> int:
        return len(self.corners)

    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Item]:
        for _, strip in groupby(range(len(self))[start:stop], self._strip_of):
            yield from self._read_strip(list(strip))

    def canvas(self) -> Canvas:
        from outlens.items.slides.canvas import SlideCanvas

        return SlideCanvas(self.corners, self.side, self.shape, finest=self.side / self._preprocessing.size)

    def overview(self) -> tuple[NDArray[np.uint8], float]:
        return self._tissue.overview, float(self._tissue.overview_scale)

    def close(self) -> None:
        self._slide.close()

    def _tile_side(self, model_mpp: float, given_mpp: float | None) -> int:
        mpp = self._slide.mpp or given_mpp
        if mpp is None:
            raise CaseError("The slide states no usable resolution: give its microns per pixel with --mpp.")
        if given_mpp is not None and not math.isclose(mpp, given_mpp, rel_tol=0.02):
            self.notes += (
                f"The slide's own {mpp:g} microns per pixel were used; --mpp is for slides that state none.",
            )
        microns = (self._preprocessing.tile or self._preprocessing.size) * model_mpp
        side = round(microns / mpp)
        if not TILE_SIDE_RANGE[0] <= side <= TILE_SIDE_RANGE[1]:
            raise CaseError(
                f"At {mpp:g} microns per pixel, the model's tile of {microns:g} microns would be {side} pixels wide, "
                f"outside the limits of {TILE_SIDE_RANGE[0]} to {TILE_SIDE_RANGE[1]}: check --mpp."
            )
        if mpp > 1.5 * model_mpp:
            self.notes += (f"At {mpp:g} microns per pixel, the slide is coarser than the model's {model_mpp:g}.",)
        return side

    def _choose_tiles(self, case: Case, options: CutOptions) -> NDArray[np.int64]:
        grid = TileGrid.covering(self._slide.bounds, self.side)
        if len(grid.lefts) * len(grid.tops) > MAX_GRID_TILES:
            raise CaseError(f"The slide would span more than the limit of {MAX_GRID_TILES:,} tiles: check --mpp.")
        if max(self.shape) < self.side:
            self.notes += ("The slide is smaller than one tile, and was padded with white.",)
        left, top = self._slide.bounds[:2]
        if left or top:
            self.notes += (f"Regions count from level 0's corner, not from the scanned area's at ({left}, {top}).",)
        selection = None
        if options.annotations is not None:
            from outlens.items.slides.regions import Selection

            selection = Selection.of(case, options, self.shape)
            self.notes += selection.notes
        stat = Path(self._slide.file).stat()
        self._tissue = _tissue(self._slide.file, (stat.st_ino, stat.st_size, stat.st_ctime_ns), self.side)
        # A slide of one tile has no glass to be told from, and is judged whatever it shows, as a loose image is.
        rows, columns = np.nonzero(self._tissue.mask | (self._tissue.mask.size == 1))
        corners = np.stack([grid.lefts[columns], grid.tops[rows]], axis=1)
        if not len(corners):
            raise CaseError("No tissue was found on the slide, so there is nothing to judge.")
        if glass := self._tissue.mask.size - len(corners):
            self.notes += (f"Taken for glass and not judged: {glass:,} of {self._tissue.mask.size:,} tiles.",)
        if selection is not None:
            kept = selection.keeps(corners, self.side)
            if not kept.all():
                self.notes += (f"Left out by the annotations: {(~kept).sum():,} of {len(kept):,} tissue tiles.",)
            corners = corners[kept]
            if not len(corners):
                raise CaseError("The annotations leave no tissue on the slide to judge.")
        return corners

    def _strip_of(self, index: int) -> tuple[int, ...]:
        """Neighbours in a row are read at once, where that cannot change their pixels.

        OpenSlide interpolates a level whose downsample is not whole by where the read begins. There each tile is
        read alone, so that it is the same in any range of tiles.
        """
        if not self._downsample.is_integer():
            return (index,)
        x, y = self.corners[index].tolist()
        return y, x - index * self.side, int(x / self._downsample) // _STRIP_WIDTH

    def _read_strip(self, indices: list[int]) -> Iterator[Item]:
        corners = self.corners[indices]
        side = max(1, round(self.side / self._downsample))
        level = self._slide.levels[self._level]
        last = np.maximum([level.width - side, level.height - side], 0)
        lefts, tops = np.minimum(np.rint(corners / self._downsample).astype(np.int64), last).T.tolist()
        strip, error = None, ""
        try:
            strip = on_white(self._slide.read(self._level, lefts[0], tops[0], lefts[-1] + side - lefts[0], side))
        except RegionError as failure:
            if len(indices) > 1:
                for index in indices:
                    yield from self._read_strip([index])
                return
            error = str(failure)
        for index, left, (x, y) in zip(indices, lefts, corners.tolist(), strict=True):
            tile = None if strip is None else strip[:, left - lefts[0] : left - lefts[0] + side]
            pixels = None if tile is None else frame_plane(tile, self._preprocessing)[0]
            yield Item(index=index, path=self._path, pixels=pixels, place=(x, y, self.side), error=error)


@lru_cache(maxsize=2)
def _tissue(file: str, version: tuple[int, ...], side: int) -> Tissue:
    """Remembered, since a worker opens the same slide again for each range of its tiles."""
    with Slide(file) as slide:
        return find_tissue(slide, TileGrid.covering(slide.bounds, side))
