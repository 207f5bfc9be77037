"""Bringing one plane to the model's size, and its map back. Shared by loose images and slices."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from outlens.items.base import Maps, Pixels
from outlens.items.outline import body_outline
from outlens.items.preprocessing import Preprocessing


@dataclass(frozen=True)
class Frame:
    """The box of a plane that became an item, and the plane's own height and width."""

    top: int
    left: int
    height: int
    width: int
    plane_shape: tuple[int, int]

    def restore(self, item_map: Maps) -> Maps:
        """An item's map on the plane's grid, with 0 outside the box."""
        plane = np.zeros(self.plane_shape, np.float32)
        plane[self.top : self.top + self.height, self.left : self.left + self.width] = resize(
            item_map.astype(np.float32), self.height, self.width
        )
        return plane


def resize(plane: NDArray, height: int, width: int) -> NDArray:
    """Average when shrinking, so that every source pixel counts; interpolate when enlarging."""
    shrinking = height < plane.shape[0] or width < plane.shape[1]
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def frame_plane(plane: NDArray, preprocessing: Preprocessing) -> tuple[Pixels, Frame]:
    """Make an item of an 8-bit plane with square pixels: [height, width] if grey, [height, width, 3] if RGB."""
    height, width = plane.shape[:2]
    if plane.ndim == 3 and preprocessing.channels == 1:
        plane = cv2.cvtColor(plane, cv2.COLOR_RGB2GRAY)
    frame = Frame(0, 0, height, width, (height, width))
    if preprocessing.framing == "body" and (outline := body_outline(plane)) is not None:
        left, top, across, down = cv2.boundingRect(outline)
        frame = Frame(top, left, down, across, (height, width))
        plane = cv2.bitwise_and(plane, plane, mask=outline)[top : top + down, left : left + across]
    item = np.atleast_3d(resize(plane, preprocessing.size, preprocessing.size)).transpose(2, 0, 1)
    return np.broadcast_to(item, (preprocessing.channels, *item.shape[1:])).copy(), frame
