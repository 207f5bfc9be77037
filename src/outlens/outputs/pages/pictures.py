"""Arrays to pictures inside a page."""

import base64
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from outlens.items.base import Maps, Pixels
from outlens.items.framing import resize

Image = NDArray[np.uint8]
"""[height, width] if grey, [height, width, 3] if RGB."""

JPEG_QUALITY = 85


def data_uri(image: Image) -> str:
    encoded = cv2.imencode(
        ".jpg",
        image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR),
        # Colour at full resolution, as a map's colours are its values.
        [
            cv2.IMWRITE_JPEG_QUALITY,
            JPEG_QUALITY,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
        ],
    )[1]
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


def as_image(pixels: Pixels, longest: int) -> Image:
    return shrunk(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0), longest)


def shrunk(image: Image, longest: int) -> Image:
    """Always a copy, so that keeping it does not keep the batch that it came from."""
    scale = longest / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return image.copy() if scale >= 1 else resize(np.ascontiguousarray(image), height, width)


def grey(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.uint8, copy=False)


def map_levels(item_map: Maps, side: int) -> Image:
    """A map as steps of the colour scale, v / (1 + v): the top of normal is half-way, and no peak is cut flat."""
    levels = np.nan_to_num(255 - 255 / (1 + item_map.clip(0)), nan=255).round().astype(np.uint8)
    return resize(levels, side, side)


def coloured_map(levels: Image, image: Image) -> Image:
    """The input shows faintly through low values, to place the map. From 1 up the colours are the legend's."""
    through = 0.3 * np.clip(1 - levels * np.float32(2 / 255), 0, 1)[..., None]
    return (_colours()[levels] * (1 - through) + grey(image)[..., None] * through).astype(np.uint8)


def legend_gradient() -> str:
    stops = _colours()[np.linspace(0, 255, 17).round().astype(int)]
    return f"linear-gradient(90deg,{','.join('#' + stop.tobytes().hex() for stop in stops)})"


@cache
def _colours() -> Image:
    """Inferno, whose lightness rises evenly, so it reads the same with any colour vision and in grey print."""
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)[:, 0, ::-1].astype(np.uint8)
