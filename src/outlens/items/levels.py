"""Deep values to the 256 levels of an item, by one rule for images and scans."""

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError

FAT_HU = -50
BIT_DEPTHS = (8, 10, 12, 14, 16)

_CLIPPED_SHARE = 0.01

Range = tuple[float, float]
"""The values that become black and white."""


def to_levels(values: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    """round(255 · (v − low) / (high − low)), clipped."""
    scaled = (values.astype(np.result_type(values, np.float32), copy=False) - low) * (255 / (high - low))
    return np.rint(np.clip(scaled, 0, 255, out=scaled), out=scaled).astype(np.uint8)


def window_range(window: tuple[float, float]) -> Range:
    level, width = window
    return level - width / 2, level + width / 2


def deep_range(values: NDArray, stored: Range | None) -> tuple[Range, tuple[str, ...]]:
    """The range of values that are neither 8-bit nor windowed here, and any note. `stored` is the model's."""
    low, high = values.min().item(), values.max().item()
    span = f"The values run from {low:g} to {high:g}"
    if low >= 0 and high <= 1 and (stored is None or stored[1] >= 255):
        return (0, 1), ()
    if stored is not None:
        clipped = np.mean((values < stored[0]) | (values > stored[1]))
        known = "the {:g} to {:g} of the model's training images".format(*stored)
        if clipped > 0.5:
            raise CaseError(f"{span}, mostly outside {known}.")
        return stored, (f"{clipped:.0%} of its values lie outside {known}.",) if clipped > _CLIPPED_SHARE else ()
    whole = not (values % 1).any()
    if low >= 0 and high <= 255 and (whole or high > 127):
        return (0, 255), ()
    if low >= 0 and high < 2**16 and whole:
        bits = next(bits for bits in BIT_DEPTHS if high < 2**bits)
        return (0, 2**bits - 1), (f"Its values reach {high:g}, so it is read as {bits}-bit.",) if bits < 16 else ()
    if low <= FAT_HU:
        raise CaseError(f"{span}, like Hounsfield units, but the model was fitted without --window.")
    raise CaseError(f"{span}, so black and white are unknown: scale them to 0..1, or fit on input like this.")
