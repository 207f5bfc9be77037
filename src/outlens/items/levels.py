"""Deep values to the 256 levels of an item."""

import numpy as np
from numpy.typing import NDArray


def to_levels(values: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    """round(255 · (v − low) / (high − low)), clipped."""
    scaled = (values.astype(np.result_type(values, np.float32), copy=False) - low) * (255 / (high - low))
    return np.rint(np.clip(scaled, 0, 255, out=scaled), out=scaled).astype(np.uint8)


def apply_window(hounsfield: NDArray, window: tuple[float, float]) -> NDArray[np.uint8]:
    level, width = window
    return to_levels(hounsfield, level - width / 2, level + width / 2)
