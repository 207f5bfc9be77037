"""A mask file, the organ that is chosen from it, and that organ on any scan's grid."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.readers.geometry import Grid

LISTED_LABELS = 12

Inside = NDArray[np.bool_]


@dataclass(frozen=True)
class Organ:
    """The planes of `grid` that hold some of the organ, by index. Each stands for a slab `thickness` deep.

    Attributes:
        source: The name of the mask that it was chosen from.
    """

    grid: Grid
    planes: Mapping[int, Inside]
    thickness: float
    source: str = ""

    def held_by(self, target: Grid, axis: int = 0) -> Inside:
        """Which indices along one of the target's axes hold some of the organ."""
        holding = np.zeros(target.shape[axis], bool)
        for index in range(target.shape[0]):
            inside = self.on_plane(target, index)
            if axis == 0:
                holding[index] = inside.any()
            else:
                holding |= inside.any(axis=2 - axis)
        return holding

    def on_plane(self, target: Grid, index: int) -> Inside:
        """Which pixels of one of the target's planes have their centre in the organ."""
        inside = np.zeros((target.rows, target.columns), bool)
        origin, steps = np.array(target.origins[index]), np.array([target.across, target.down])
        slopes, depths = steps @ self.grid.normal, target.corners(index) @ self.grid.normal
        reach = self.thickness / 2 + 1e-3
        near = [k for k in self.planes if depths.min() - reach <= self.grid.depths[k] <= depths.max() + reach]
        if np.ptp(depths) < 0.1 * self.thickness:
            near = sorted(near, key=lambda k: abs(self.grid.depths[k] - depths.mean()))[:1]
            depth = None
        elif near:
            rows, columns = np.ogrid[: target.rows, : target.columns]
            depth = origin @ self.grid.normal + columns * slopes[0] + rows * slopes[1]
        for k in near:
            to_mask = self.grid.in_plane(np.vstack([steps, origin - self.grid.origins[k]])).T
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            hit = cv2.warpAffine(self.planes[k].view(np.uint8), to_mask, inside.shape[::-1], flags=flags) > 0
            inside |= hit if depth is None else hit & (np.abs(depth - self.grid.depths[k]) <= reach)
        return inside


@dataclass(frozen=True, kw_only=True)
class Mask(ABC):
    """What a mask's header says.

    Attributes:
        parts: Its path below `--masks`, ending in its stem.
        grid: Where it lies, if it is a volume.
        references: The UIDs of the series and images that it was drawn on.
        frames_of_reference: The UIDs of the coordinate systems that it is in.
    """

    file: str
    name: str
    parts: tuple[str, ...]
    grid: Grid | None = None
    references: frozenset[str] = field(default=frozenset(), repr=False)
    frames_of_reference: frozenset[str] = field(default=frozenset(), repr=False)

    @abstractmethod
    def label_names(self) -> dict[int, str]: ...

    @abstractmethod
    def organ(self, label: str | None, target: Grid) -> Organ: ...

    def choose(self, label: str | None, present: Collection[int]) -> set[int]:
        """The values that `label` means: values or names, with commas between. `present` are those in the mask."""
        names = self.label_names()
        if label is None or not present or (len(present) == 1 and self.is_named(label)):
            if len(present) > 1:
                raise CaseError(
                    f"The mask {self.name} holds several labels: choose with --label from {_list(present, names)}."
                )
            return set(present)
        chosen = set()
        for wanted in [label] if named(label, names) else label.split(","):
            values = {int(wanted)} if wanted.strip().isdecimal() else named(wanted, names)
            if not values:
                raise CaseError(
                    f"The mask {self.name} has no label named {wanted!r}: it holds {_list(present, names)}."
                )
            chosen |= values
        return chosen

    def is_named(self, label: str) -> bool:
        """Whether the file is called after the label, as where each organ has a file of its own."""
        return not label.isdecimal() and contains(words(self.parts[-1]), words(label))


def words(text: str) -> list[str]:
    """Runs of letters or of digits, without case or leading zeros."""
    return [word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", text.casefold())]


def contains(whole: list[str], part: list[str]) -> bool:
    return bool(part) and any(whole[start : start + len(part)] == part for start in range(len(whole)))


def named(label: str, names: Mapping[int, str]) -> set[int]:
    return {value for value, name in names.items() if words(name) == words(label)}


def _list(values: Collection[int], names: Mapping[int, str]) -> str:
    listed = [f"{value} ({names[value]})" if names.get(value) else str(value) for value in sorted(values)]
    more = f" and {len(listed) - LISTED_LABELS} more" if len(listed) > LISTED_LABELS else ""
    return ", ".join(listed[:LISTED_LABELS]) + more
