"""Items, and the cut that makes them from a case and carries their maps back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import UsageError, check

Pixels = NDArray[np.uint8]
"""[channels, size, size] for one item, and [items, channels, size, size] for many."""

Maps = NDArray[np.float32]
"""[size, size] for one item, and [items, size, size] for many. One scale serves all of a model's maps."""


@dataclass(frozen=True, kw_only=True)
class CutOptions:
    """What the user says about the input of one run.

    Attributes:
        masks: A file or folder of organ masks for volumes.
        label: The value or name of the organ in those masks.
        mpp: Microns per pixel of slides that do not state their own.
        annotations: A file or folder of ASAP XML or QuPath GeoJSON for slides.
        include: The annotation classes to keep; with none named here or in `exclude`, all annotated regions.
        exclude: The annotation classes to leave out.
    """

    masks: Path | None = None
    label: str | None = None
    mpp: float | None = None
    annotations: Path | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, path in (("--masks", self.masks), ("--annotations", self.annotations)):
            if path is not None and not path.exists():
                raise UsageError(f"{name} names {path}, which does not exist.")
        check("--mpp", self.mpp, self.mpp is None or 0 < self.mpp < math.inf, "a positive number")
        if self.label is not None and self.masks is None:
            raise UsageError("--label chooses an organ in --masks, which was not given.")
        if (self.include or self.exclude) and self.annotations is None:
            raise UsageError("--include and --exclude choose classes in --annotations, which was not given.")


@dataclass(frozen=True, kw_only=True)
class Item:
    """One slice, tile or image, ready for the model.

    Attributes:
        index: Counts from 0 within the case. Slices count from the feet to the head.
        path: The source file.
        pixels: None where this one item could not be read; `error` then says why.
        place: A tile's (x, y, side) in level-0 pixels; a slice's (position along the body in mm,); else ().
        in_mask: Whether the slice holds the organ, where a mask was given.
    """

    index: int
    path: str
    pixels: Pixels | None
    place: tuple[float, ...] = ()
    in_mask: bool | None = None
    error: str = ""


class Canvas(ABC):
    """Gathers a case's item maps on the source's own grid. Its memory does not grow with a slide's size."""

    @abstractmethod
    def paint(self, index: int, item_map: Maps) -> None:
        """Place one item's map, which may be of any square size."""

    @abstractmethod
    def save(self, stem: Path, flagged: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[Path, ...]:
        """Write the map's files, each named `stem` plus a suffix. The arrays have an entry an item."""


class Cut(ABC):
    """One opened case as a sequence of items. Opening raises `CaseError` for what the model cannot judge."""

    notes: tuple[str, ...] = ()
    """What the user should know of how the case was read, such as a gap between slices."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Item]:
        """Stream a range of the items, in order."""

    def items_at(self, indices: NDArray[np.int64]) -> Iterator[Item]:
        """Stream the items at some rising indices."""
        for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1) if len(indices) else ():
            yield from self.items(int(run[0]), int(run[-1]) + 1)

    @abstractmethod
    def canvas(self) -> Canvas: ...

    def overview(self) -> tuple[NDArray[np.uint8], float] | None:
        """A slide's RGB thumbnail [height, width, 3], and the level-0 pixels that each of its pixels spans."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of open files."""
