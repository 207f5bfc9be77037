"""A loose image as exactly one item, and its map on the file's own grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.files import atomic
from outlens.items.base import Canvas, Cut, Item, Maps
from outlens.items.framing import Frame, frame_plane
from outlens.items.levels import apply_window, to_levels
from outlens.items.preprocessing import Preprocessing
from outlens.readers.images import ImageCase, read_image
from outlens.readers.rasters import Orientation, Raster

_FAT_HU = -50
_MOST_OF_12_BITS = 4095
_CLIPPED_SHARE = 0.01


class ImageCut(Cut):
    def __init__(self, case: ImageCase, preprocessing: Preprocessing) -> None:
        raster = read_image(case)
        plane = self._to_eight_bits(raster.values, preprocessing)
        if raster.opacity is not None:
            plane = _on_background(plane, raster, preprocessing)
        self._orientation = raster.orientation
        pixels, self._frame = frame_plane(np.ascontiguousarray(raster.orientation.upright(plane)), preprocessing)
        self._item = Item(index=0, path=case.path, pixels=pixels)

    def __len__(self) -> int:
        return 1

    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Item]:
        return iter([self._item][start:stop])

    def canvas(self) -> Canvas:
        return ImageCanvas(self._frame, self._orientation)

    def _to_eight_bits(self, values: NDArray, preprocessing: Preprocessing) -> NDArray[np.uint8]:
        if (plane := exact_eight_bits(values)) is not None:
            return plane
        low, high = values.min().item(), values.max().item()
        if preprocessing.window is not None and low <= _FAT_HU:
            return apply_window(values, preprocessing.window)
        if preprocessing.value_range is None:
            return to_levels(values, *_evident_range(values, low, high))
        bottom, top = preprocessing.value_range
        clipped = np.mean((values < bottom) | (values > top)) if low < bottom or high > top else 0.0
        if clipped > 0.5:
            raise CaseError(
                f"The image's values run from {low:g} to {high:g}, mostly outside the {bottom:g} to {top:g} "
                "of the model's training images."
            )
        if clipped > _CLIPPED_SHARE:
            self.notes = (f"{clipped:.0%} of its values lie outside the model's range, {bottom:g} to {top:g}.",)
        return to_levels(values, bottom, top)


class ImageCanvas(Canvas):
    def __init__(self, frame: Frame, orientation: Orientation) -> None:
        self._frame, self._orientation = frame, orientation
        self._map: Maps = np.zeros((1, 1), np.float32)

    def paint(self, index: int, item_map: Maps) -> None:
        self._map = item_map

    def save(self, stem: Path, flagged: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[Path, ...]:
        path = stem.with_name(stem.name + ".npy")
        with atomic(path, durable=False) as partial:
            np.save(partial, np.ascontiguousarray(self._orientation.stored(self._frame.restore(self._map))))
        return (path,)


def exact_eight_bits(values: NDArray) -> NDArray[np.uint8] | None:
    """An 8-bit image, or the one that a 16-bit image was stretched from (v · 257). None for any other."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.uint16 and not (values % 257).any():
        return (values // 257).astype(np.uint8)
    return None


def _evident_range(values: NDArray, low: float, high: float) -> tuple[float, float]:
    """Black and white for a model that stores none, where only one reading makes sense."""
    if values.dtype == np.uint16:
        if high > _MOST_OF_12_BITS:
            return 0, 65535
        raise CaseError(
            f"The image is 16-bit but its values reach only {high:g}, so it may hold 8, 10 or 12 bits: "
            "save it as 8-bit or stretched over 16 bits, or fit on images like it."
        )
    if values.dtype.kind == "f" and low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high <= 255 and not (values % 1).any():
        return 0, 255
    if low <= _FAT_HU:
        raise CaseError(
            f"The image's values ({low:g} to {high:g}) look like Hounsfield units, "
            "but the model was fitted without --window."
        )
    raise CaseError(
        f"The image's {values.dtype} values run from {low:g} to {high:g}, so its black and white are unknown: "
        "give it as 8-bit, or as floats from 0 to 1."
    )


def _on_background(plane: NDArray[np.uint8], raster: Raster, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """Transparent is background: white glass in microscopy and colour images, and black air in grey ones."""
    assert raster.opacity is not None
    glass = preprocessing.channels == 3 or preprocessing.mpp is not None or not raster.is_grey
    opacity = raster.opacity if plane.ndim == 2 else raster.opacity[..., None]
    return np.rint(plane * opacity + (255 if glass else 0) * (1 - opacity)).astype(np.uint8)
