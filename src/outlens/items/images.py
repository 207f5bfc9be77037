"""A loose image as exactly one item, and its map on the file's own grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.files import atomic
from outlens.items.base import Canvas, Cut, Item, Maps
from outlens.items.framing import Frame, frame_plane
from outlens.items.levels import FAT_HU, deep_range, to_levels, window_range
from outlens.items.preprocessing import Preprocessing
from outlens.readers.images import ImageCase, read_image
from outlens.readers.rasters import Orientation, Raster

_NOTED_SHRINKING = 2


class ImageCut(Cut):
    def __init__(self, case: ImageCase, preprocessing: Preprocessing) -> None:
        raster = read_image(case)
        plane = self._to_eight_bits(raster.values, preprocessing)
        if raster.opacity is not None:
            plane = _on_background(plane, raster, preprocessing)
        self._orientation = raster.orientation
        pixels, self._frame = frame_plane(np.ascontiguousarray(raster.orientation.upright(plane)), preprocessing)
        self._item = Item(index=0, path=case.path, pixels=pixels)
        side = max(plane.shape[:2])
        if preprocessing.tile is not None and side > _NOTED_SHRINKING * preprocessing.tile:
            self.notes += (
                f"The image of {side} pixels was shrunk to one patch of {preprocessing.tile}: "
                "to have it tiled, save it as a tiled 8-bit TIFF.",
            )

    def __len__(self) -> int:
        return 1

    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Item]:
        return iter([self._item][start:stop])

    def canvas(self) -> Canvas:
        return ImageCanvas(self._frame, self._orientation)

    def _to_eight_bits(self, values: NDArray, preprocessing: Preprocessing) -> NDArray[np.uint8]:
        if (plane := exact_eight_bits(values)) is not None:
            return plane
        if preprocessing.window is not None and values.min() <= FAT_HU:
            return to_levels(values, *window_range(preprocessing.window))
        span, self.notes = deep_range(values, preprocessing.value_range)
        if preprocessing.window is not None and preprocessing.value_range is None and 255 < span[1] < 65535:
            raise CaseError(
                f"The image's values run from {values.min():g} to {values.max():g}, as if a CT's were shifted by an "
                "unknown amount: give it in Hounsfield units, or windowed to 8 bits."
            )
        return to_levels(values, *span)


class ImageCanvas(Canvas):
    def __init__(self, frame: Frame, orientation: Orientation) -> None:
        self._frame, self._orientation = frame, orientation
        self._map: Maps = np.zeros((1, 1), np.float32)

    def paint(self, index: int, item_map: Maps) -> None:
        self._map = item_map

    def save(self, stem: Path, flagged: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[Path, ...]:
        return (save_array(stem, self._orientation.stored(self._frame.restore(self._map))),)


def save_array(stem: Path, values: NDArray) -> Path:
    path = stem.with_name(stem.name + ".npy")
    with atomic(path, durable=False) as partial:
        np.save(partial, np.ascontiguousarray(values))
    return path


def exact_eight_bits(values: NDArray) -> NDArray[np.uint8] | None:
    """An 8-bit image, or the one that a 16-bit image was stretched from (v · 257). None for any other."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.uint16 and not (values % 257).any():
        return (values // 257).astype(np.uint8)
    return None


def _on_background(plane: NDArray[np.uint8], raster: Raster, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """Transparent is background: white glass in microscopy and colour images, and black air in grey ones."""
    assert raster.opacity is not None
    glass = preprocessing.channels == 3 or preprocessing.mpp is not None or not raster.is_grey
    opacity = raster.opacity if plane.ndim == 2 else raster.opacity[..., None]
    return np.rint(plane * opacity + (255 if glass else 0) * (1 - opacity)).astype(np.uint8)
