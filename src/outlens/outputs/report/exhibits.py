"""What there is to look at in one case: its pictures, and its scores along a scan or over a slide."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from outlens.outputs.pages import charts
from outlens.outputs.pages.pictures import Image, as_image, coloured_map, data_uri, grey, map_levels, shrunk
from outlens.outputs.signals import meaning
from outlens.results import CaseResult, ItemResult, Picture, Values
from outlens.wording import number

PICTURE_SIDE = 256
OVERVIEW_SIDE = 640
TRACE_BARS = 400
MOST_TILES = 12
_FLAGGED_TILE, _UNREAD_TILE = (217, 105, 15), (75, 46, 131)


@dataclass(frozen=True)
class Frame:
    """One item's pictures. They are encoded only once it is certain that the page has room for them."""

    item: ItemResult
    image: Image
    reconstruction: Image
    levels: Image

    @classmethod
    def of(cls, item: ItemResult, picture: Picture) -> Self:
        image = as_image(picture.pixels, PICTURE_SIDE)
        return cls(item, image, as_image(picture.reconstruction, PICTURE_SIDE), map_levels(picture.map, len(image)))

    def encode(self) -> list[str]:
        return [data_uri(image) for image in (self.image, self.reconstruction, coloured_map(self.levels, self.image))]

    @property
    def state(self) -> str:
        """The item's score and what came of it."""
        item = self.item
        raised = f" · flagged for {meaning(item.signal).name.lower()}"
        verdict = {True: raised, False: " · not flagged", None: ""}[item.flagged]
        return f"score {number(item.score)}" + (verdict if item.counted else " · beyond the organ, does not count")


@dataclass(frozen=True)
class Trace:
    """The highest score of each stretch of a scan, by its kind of slice. NaN where a stretch has none of a kind."""

    passed: Values
    flagged: Values
    beyond: Values

    @classmethod
    def of(cls, items: Sequence[ItemResult]) -> Self:
        count = min(len(items), TRACE_BARS)
        highest = np.full((3, count), np.nan)
        kinds = np.array([int(bool(item.flagged)) if item.counted else 2 for item in items])
        scores = np.array([item.score for item in items], float)
        np.fmax.at(highest, (kinds, np.arange(len(items)) * count // len(items)), scores)
        return cls(*highest)

    def draw(self, threshold: float | None) -> dict[str, object]:
        # Slices beyond the organ can score so high as to flatten the ones that count, so they do not set the scale.
        counted = np.concatenate([self.passed, self.flagged, [np.nan if threshold is None else threshold]])
        scale = charts.Scale.around(counted[np.isfinite(counted)], below=0.1, above=0.15)
        gap = 0.15 if len(self.passed) <= 120 else 0.0
        paths = {name: charts.bars(np.maximum(scale(scores), 0.02), gap=gap) for name, scores in vars(self).items()}
        return paths | {
            "threshold": None if threshold is None else round(charts.HEIGHT * (1 - float(scale(threshold))))
        }


@dataclass(frozen=True)
class Overview:
    """A slide's thumbnail, the same with its flagged tiles painted, and its width and height in level-0 pixels."""

    image: str
    flags: str
    extent: tuple[float, float]

    @classmethod
    def of(cls, thumbnail: Image, span: float, items: Sequence[ItemResult]) -> Self:
        image = shrunk(thumbnail, OVERVIEW_SIDE)
        scale = image.shape[1] / (thumbnail.shape[1] * span)
        faded = np.dstack([grey(image) // 2 + 127] * 3)
        painted = faded.copy()
        for item in items:
            if item.flagged or item.score is None:
                x, y, side = (value * scale for value in item.place)
                corner = max(int(x), int(x + side) - 1), max(int(y), int(y + side) - 1)
                cv2.rectangle(painted, (int(x), int(y)), corner, _FLAGGED_TILE if item.flagged else _UNREAD_TILE, -1)
        flags = cv2.addWeighted(painted, 0.85, faded, 0.15, 0).astype(np.uint8)
        return cls(data_uri(image), data_uri(flags), (thumbnail.shape[1] * span, thumbnail.shape[0] * span))

    def centre(self, item: ItemResult) -> tuple[float, float]:
        """In percent of the width and height. A tile can be larger than its slide."""
        (x, y, side), (width, height) = item.place, self.extent
        return round(50 * (x + min(x + side, width)) / width, 2), round(50 * (y + min(y + side, height)) / height, 2)


@dataclass(frozen=True)
class Exhibit:
    """`frames` is in order of worth, so that it can be cut short at any length."""

    frames: list[Frame]
    trace: Trace | None
    overview: Overview | None

    @classmethod
    def of(cls, case: CaseResult, most_frames: int) -> Self:
        pictures = {picture.item: picture for picture in case.pictures}
        items = [item for item in case.items if item.item in pictures]
        worst = sorted(items, key=lambda item: (not item.counted, -(item.score or 0.0)))
        is_scan = case.kind == "volume" and len(case.items) > 1
        chosen = _worst_and_spread(worst, items) if is_scan else worst[:MOST_TILES]
        return cls(
            [Frame.of(item, pictures[item.item]) for item in chosen[:most_frames]],
            Trace.of(case.items) if is_scan else None,
            Overview.of(*case.overview, case.items) if case.overview else None,
        )


def _worst_and_spread(worst: list[ItemResult], items: list[ItemResult]) -> list[ItemResult]:
    """By turns, the next worst slice, and one that halves a gap, so that any first few span the scan."""
    spread = [items[place] for place in _halving_order(len(items))]
    return list({item.item: item for item in chain(*zip(worst, spread, strict=True))}.values())


def _halving_order(count: int) -> NDArray[np.intp]:
    places = np.arange(1, count + 1)
    return np.argsort(-(places & -places), kind="stable")
