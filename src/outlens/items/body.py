"""Where the body is in a windowed CT slice."""

import cv2
import numpy as np
from numpy.typing import NDArray


def body_mask(plane: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The largest 8-connected region that is not black, with all that it cuts off from the image's corners.

    Lungs and bowel gas are thus inside, and a couch that does not touch the body is outside. A plane with nothing
    bright gives the whole image.
    """
    count, regions, statistics, _ = cv2.connectedComponentsWithStats((plane > 0).view(np.uint8), connectivity=8)
    if count == 1:
        return np.ones(plane.shape, np.bool_)
    canvas = (regions == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()).view(np.uint8)
    bottom, right = plane.shape[0] - 1, plane.shape[1] - 1
    outside = 2
    for row, column in ((0, 0), (0, right), (bottom, 0), (bottom, right)):
        if canvas[row, column] == 0:
            cv2.floodFill(canvas, None, (column, row), (outside,), flags=4)
    return canvas != outside
