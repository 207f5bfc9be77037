"""A slide's heat map, and its flagged regions as GeoJSON for QuPath."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from outlens.files import atomic
from outlens.items.base import Canvas, Maps
from outlens.items.slides.grid import pool
from outlens.items.slides.regions import tile_boxes

HEAT_MAP_SIDE = 4096
HOTTEST = 2.0
"""The map's value at the top of the colour scale, on every slide. About 1 is the most that normal tissue reaches."""

_FLAGGED = {"name": "Flagged", "color": [213, 94, 0]}
_UNREADABLE = {"name": "Unreadable", "color": [0, 114, 178]}


class SlideCanvas(Canvas):
    """The heat map spans all of level 0, at a whole downsample. Each pixel is the highest value that it covers.

    Args:
        finest: The level-0 pixels that a pixel of an item spans.
    """

    def __init__(self, corners: NDArray[np.int64], side: int, shape: tuple[int, int], *, finest: float) -> None:
        self._corners, self._side, self._shape = corners, side, shape
        self._downsample = max(round(finest), math.ceil(max(shape) / HEAT_MAP_SIDE))
        self._heat = np.full([math.ceil(length / self._downsample) for length in shape], np.nan, np.float32)

    def paint(self, index: int, item_map: Maps) -> None:
        x, y = self._corners[index].tolist()
        rows, row_spans = self._covered(y, 0, len(item_map))
        columns, column_spans = self._covered(x, 1, len(item_map))
        patch = self._heat[rows, columns]
        np.fmax(patch, pool(np.maximum, item_map, row_spans, column_spans), out=patch)

    def save(self, stem: Path, flagged: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[Path, ...]:
        picture, raw, regions = (stem.with_name(stem.name + suffix) for suffix in (".png", ".npy", ".geojson"))
        text = PngImagePlugin.PngInfo()
        text.add_text("downsample", str(self._downsample))
        with atomic(picture) as partial:
            self._picture().save(partial, pnginfo=text, compress_level=2)
        with atomic(raw) as partial:
            np.save(partial, np.where(np.isnan(self._heat), 0, self._heat))
        unread = np.isnan(scores)
        features = [*self._regions(flagged & ~unread, scores, _FLAGGED), *self._regions(unread, scores, _UNREADABLE)]
        with atomic(regions) as partial:
            partial.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
        return picture, raw, regions

    def _picture(self) -> Image.Image:
        """On a colour-blind-safe scale, and transparent where no tile was judged."""
        levels = cv2.convertScaleAbs(np.clip(np.fmax(self._heat, 0), None, HOTTEST), alpha=255 / HOTTEST)
        rgba = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGBA)
        np.copyto(rgba, 0, where=np.isnan(self._heat)[..., None])
        return Image.fromarray(rgba)

    def _covered(self, start: int, axis: int, count: int) -> tuple[slice, tuple[NDArray, NDArray]]:
        """The heat map's pixels under a tile along one axis, and which of the item's `count` pixels each covers."""
        first = start // self._downsample
        stop = min(-(-(start + self._side) // self._downsample), self._heat.shape[axis])
        edges = (np.arange(first, stop + 1) * self._downsample - start) * count // self._side
        return slice(first, stop), (edges[:-1], edges[1:])

    def _regions(self, chosen: NDArray[np.bool_], scores: NDArray[np.float64], classification: dict) -> Iterator[dict]:
        """A feature for each connected group of the chosen tiles."""
        if not chosen.any():
            return
        boxes = tile_boxes(self._corners[chosen], self._side)
        whole = shapely.box(0, 0, self._shape[1], self._shape[0])
        regions = shapely.get_parts(shapely.simplify(shapely.union_all(boxes) & whole, 0))
        tiles, scores = shapely.STRtree(shapely.points(self._corners[chosen] + 0.5)), scores[chosen]
        for region in regions:
            inside = scores[tiles.query(region, predicate="contains")]
            measurements: dict[str, float] = {"Tiles": len(inside)}
            if np.isfinite(inside).all():
                measurements["Score"] = float(inside.max())
            yield {
                "type": "Feature",
                "geometry": shapely.geometry.mapping(region),
                "properties": {
                    "objectType": "annotation",
                    "classification": classification,
                    "measurements": measurements,
                },
            }
