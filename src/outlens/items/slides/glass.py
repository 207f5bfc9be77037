"""Which tiles are glass. All else is judged, be it tissue, ink, dirt or a blank: to drop it would be to pass it."""

import numpy as np
from numpy.typing import NDArray

TRANSPARENT = 255
"""The level of a tile that holds no pixel. Any that does is darker."""

_GLASS_DARKEST, _GLASS_BRIGHTEST, _GLASS_TINT = 180, 246, 15
_DARKER_THAN_GLASS, _MORE_COLOURED_THAN_GLASS = 14, 10
_PADDING = 250


def find_glass(darkest: NDArray[np.uint8], overview: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """From each channel's darkest value in each tile [rows, columns, 3], and the slide's RGB overview."""
    colour = _glass_colour(darkest, overview)
    tinted = np.ptp(np.maximum(colour - darkest, 0), axis=2) > _MORE_COLOURED_THAN_GLASS
    glass = ~tinted & ~_is_darker(darkest, colour)
    # Glass surrounds tissue. Where there is none around it, nothing shows that a blank inside it is glass.
    surrounds = glass[[0, -1]].any() or glass[:, [0, -1]].any() or glass.mean() > 0.5
    return glass if surrounds else darkest.min(axis=2) == TRANSPARENT


def _glass_colour(darkest: NDArray[np.uint8], overview: NDArray[np.uint8]) -> NDArray[np.int16]:
    """The slide's own, or white if it shows none."""
    lowest, tint = darkest.min(axis=2), np.ptp(darkest, axis=2)
    clear = darkest[(lowest >= _GLASS_DARKEST) & (lowest < TRANSPARENT) & (tint <= _GLASS_TINT)]
    if len(clear):
        # The brightest of the clear tiles, so that much pale tissue is not taken for the glass itself.
        colour = np.percentile(clear, 90, axis=0).astype(np.int16)
        # A specimen only takes light away, so a grey that is darker than the gaps in the tissue is not glass.
        light = overview.min(axis=2)
        light = light[light < _PADDING]
        if not light.size or not _is_darker(colour, np.percentile(light, 99)):
            return colour
    return np.full(3, 255, np.int16)


def _is_darker(colours: NDArray, glass: NDArray | np.floating) -> NDArray[np.bool_]:
    # Scanners pad with pure white, against which their own glass would look like tissue.
    return (np.minimum(glass, _GLASS_BRIGHTEST) - colours).max(axis=-1) > _DARKER_THAN_GLASS
