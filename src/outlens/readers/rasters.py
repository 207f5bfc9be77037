"""A decoded image in one form, whatever the file's colour model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError

MAX_PIXELS = 100_000_000

# What each EXIF orientation asks for, in this order: swap the axes, flip the rows, flip the columns.
_ORIENTATIONS: dict[object, tuple[bool, int, int]] = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Orientation:
    """How the stored grid is turned for viewing."""

    swap: bool = False
    rows: int = 1
    columns: int = 1

    def upright(self, stored: NDArray) -> NDArray:
        return (stored.swapaxes(0, 1) if self.swap else stored)[:: self.rows, :: self.columns]

    def stored(self, upright: NDArray) -> NDArray:
        flipped = upright[:: self.rows, :: self.columns]
        return flipped.swapaxes(0, 1) if self.swap else flipped


@dataclass(frozen=True)
class Raster:
    """Finite values on the stored grid, [height, width] or [height, width, 3], where higher is brighter.

    Attributes:
        opacity: From 0 to 1 for each pixel, or None if all are opaque.
    """

    values: NDArray
    opacity: NDArray[np.float32] | None
    orientation: Orientation

    @classmethod
    def of(cls, samples: NDArray, *, orientation: object = None) -> Self:
        """From grey or RGB samples, with or without a last channel of alpha, and an EXIF orientation."""
        if samples.dtype.kind == "b":
            samples = samples.astype(np.uint8) * np.uint8(255)
        if samples.dtype.kind not in "uif":
            raise CaseError(f"The image holds values of type {samples.dtype}, which are not real numbers.")
        if samples.dtype.kind == "f" and not np.isfinite(samples).all():
            raise CaseError("The image holds NaN or infinite values.")
        samples = np.atleast_3d(samples.astype(samples.dtype.newbyteorder("="), copy=False))
        opacity = None
        if samples.shape[2] in (2, 4):
            samples, alpha = samples[..., :-1], samples[..., -1]
            opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind == "u" else 1 if alpha.max() <= 1 else 255
            if alpha.min() < opaque:
                opacity = np.clip(alpha / opaque, 0, 1).astype(np.float32)
        values = samples[..., 0] if samples.shape[2] == 1 else samples
        return cls(values, opacity, Orientation(*_ORIENTATIONS.get(orientation, ())))

    @property
    def is_grey(self) -> bool:
        """True also of grey that was saved as three equal channels."""
        return self.values.ndim == 2 or bool((self.values[..., 1:] == self.values[..., :1]).all())


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise CaseError(f"The image is {width} x {height} pixels, and an image may have 1 to {MAX_PIXELS:,}.")


def check_one_page(pages: int) -> None:
    if pages > 1:
        raise CaseError(f"The file holds {pages} pages or frames: save each as an image, or the stack as NIfTI.")
