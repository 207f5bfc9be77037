"""What scoring says of items and cases. Never imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from outlens.items.base import Maps, Pixels
from outlens.readers.cases import Kind

Values = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What a model measures of a batch of items.

    Attributes:
        components: Each component score, an entry an item, in the order of the table's columns.
        maps: [items, size, size], where asked for. About 1 is the most that a normal item reaches.
        reconstructions: As the items, where asked for.
    """

    components: dict[str, Values]
    maps: Maps | None = None
    reconstructions: Pixels | None = None


@dataclass(frozen=True, kw_only=True)
class ItemResult:
    """A row of `scores.csv`. `p_value` and `flagged` are None without a calibration; all three if unreadable.

    Attributes:
        signal: The component that gave the score.
        counted: Whether the item counts toward its case's verdict. Slices beyond the organ do not.
        error: Why the item has no score.
    """

    path: str
    item: int
    score: float | None
    p_value: float | None
    flagged: bool | None
    components: dict[str, float]
    signal: str = ""
    counted: bool = True
    place: tuple[float, ...] = ()
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Picture:
    """One item to look at: the input, its normal version and its map, all at the model's size."""

    item: int
    pixels: Pixels
    reconstruction: Pixels
    map: Maps


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """A row of `cases.csv`, with its items. A case that could not be judged has no `flagged`, never False.

    Attributes:
        signal: The component that raised the case's score.
        pictures: Where a report was asked for: an image's item, a volume's slices, or a slide's worst tiles.
        overview: A slide's thumbnail, and the level-0 pixels that each of its pixels spans.
        map_files: What was written under `maps/`.
    """

    case: str
    path: str
    kind: Kind
    status: Literal["ok", "error"]
    items: Sequence[ItemResult] = ()
    score: float | None = None
    p_value: float | None = None
    flagged: bool | None = None
    message: str = ""
    signal: str = ""
    pictures: tuple[Picture, ...] = field(default=(), repr=False)
    overview: tuple[NDArray[np.uint8], float] | None = field(default=None, repr=False)
    map_files: tuple[str, ...] = ()

    @property
    def flagged_items(self) -> int:
        return sum(bool(item.flagged) and item.counted for item in self.items)
