"""The outline of the body in a windowed CT slice, whatever the couch and the field of view."""

import cv2
import numpy as np
from numpy.typing import NDArray

_SIDE = 128
"""The body is looked for at this size, where a couch's shell is under 3 pixels thick and muscle is over 5."""

_DARKEST_TISSUE = 24
_SMALLEST_PART = 0.03
_MARGIN = 0.06
_FULLEST_FIELD, _BLACK, _MOST_OUTSIDE = 0.8, 4, 0.1
_WHITE, _LEAST_BONE, _MOST_BONE = 250, 0.005, 0.3
_ARM_FILL, _LARGEST_ARM = 0.6, 0.15


def body_outline(plane: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """1 within a margin around the convex hull of the trunk's solid tissue, else 0. None if there is no tissue."""
    height, width = plane.shape
    small = cv2.resize(plane, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    solid = _without_arms(_opened((small > _DARKEST_TISSUE).astype(np.uint8), 3))
    # A narrow window turns fat black, so the body falls into pieces, which are joined across small gaps.
    count, parts = cv2.connectedComponents(cv2.dilate(solid, _disc(4)))
    bulk = np.bincount(parts[_opened(solid, 5) > 0], minlength=count)
    if not bulk.any():
        return None
    trunk = solid * (bulk >= _SMALLEST_PART * bulk.max())[parts]
    hull = cv2.convexHull(np.concatenate(cv2.findContours(trunk, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))
    outline = cv2.fillConvexPoly(np.zeros_like(solid), hull, 1)
    outline = cv2.dilate(outline, _disc(round(_MARGIN * cv2.boundingRect(hull)[2])))
    return cv2.resize(outline, (width, height), interpolation=cv2.INTER_NEAREST_EXACT).astype(np.uint8, copy=False)


def is_cross_section(plane: NDArray[np.uint8]) -> bool:
    """Whether it looks like CT in a soft-tissue window: one body on black, with a little bone clipped to white.

    Of anything else, such as a mammogram, what lies beside the body may matter and has to be judged.
    """
    if (outline := body_outline(plane)) is None or outline.mean() > _FULLEST_FIELD:
        return False
    outside, bone = plane[outline == 0], np.mean(plane[outline > 0] >= _WHITE)
    on_black = np.median(outside) <= _BLACK and outside.sum() <= _MOST_OUTSIDE * plane.sum()
    return bool(on_black and _LEAST_BONE <= bone <= _MOST_BONE)


def _without_arms(solid: NDArray) -> NDArray:
    """An arm is a small, round piece with little else above or below it."""
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(solid)
    for piece in np.unique(pieces[_opened(solid, 5) > 0]):
        left, _, across, down, area = boxes[piece]
        is_round = down < 2 * across and area > _ARM_FILL * across * down
        if is_round and area < _LARGEST_ARM * np.count_nonzero(pieces):
            columns = pieces[:, left : left + across]
            if ((columns != 0) & (columns != piece)).any(axis=0).mean() < 1 / 3:
                solid = solid * (pieces != piece)
    return solid


def _opened(mask: NDArray, side: int) -> NDArray:
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))


def _disc(radius: int) -> NDArray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
