"""Choosing a slide's tiles by its annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.items.base import CutOptions
from outlens.readers.annotations import Region, annotation_files, names_slide, read_annotations
from outlens.readers.cases import Case

EVERY_CLASS = "*"
_CHUNK = 50_000


@dataclass(frozen=True)
class Selection:
    """A tile is kept if it overlaps `included` (None is the whole slide) and does not overlap `excluded`."""

    included: shapely.Geometry | None
    excluded: shapely.Geometry
    notes: tuple[str, ...]

    @classmethod
    def of(cls, case: Case, options: CutOptions, shape: tuple[int, int]) -> Self:
        """Read the annotations of a slide of this height and width."""
        assert options.annotations is not None
        include = options.include or (() if options.exclude else (EVERY_CLASS,))
        file = find_annotations(case, options.annotations)
        regions = [] if file is None else read_annotations(file)
        check_classes((*include, *options.exclude), regions, options.annotations)
        if file is None:
            if include:
                raise CaseError(f"No annotation file in {options.annotations.name} is named after the slide.")
            return cls(None, shapely.Polygon(), ("No annotation file is named after it, so nothing was excluded.",))
        if regions and not area_of(regions, [EVERY_CLASS]).intersects(shapely.box(0, 0, shape[1], shape[0])):
            raise CaseError(f"The regions of {file.name} all lie outside the slide, so they belong to another.")
        notes = () if names_slide(file, Path(case.path)) else (f"The regions of {file.name} were applied to it.",)
        return cls(area_of(regions, include) if include else None, area_of(regions, options.exclude), notes)

    def keeps(self, corners: NDArray[np.int64], side: int) -> NDArray[np.bool_]:
        kept = ~overlaps(self.excluded, corners, side)
        return kept if self.included is None else kept & overlaps(self.included, corners, side)


def find_annotations(case: Case, source: Path) -> Path | None:
    """The file that was given, or the one in a folder that is named after the slide."""
    if source.is_file():
        return source
    slide = Path(case.path).absolute()
    matches = [file for file in annotation_files(source) if names_slide(file, slide)]
    # The regions p2/he.xml are not those of the slide p1/he.svs, if there is a slide p2/he.svs.
    matches = [
        file
        for file in matches
        if file.absolute().parent.name == slide.parent.name
        or not (slide.parent.parent / file.absolute().parent.name / slide.name).exists()
    ]
    if len(matches) > 1:
        raise CaseError(f"Both {matches[0]} and {matches[1]} are named after the slide: keep one.")
    return matches[0] if matches else None


def check_classes(classes: Sequence[str], regions: Sequence[Region], source: Path) -> None:
    """Refuse a class that no file has. A misspelt one would let its regions into a fit."""
    missing = {name.casefold() for name in classes} - {EVERY_CLASS} - {n for region in regions for n in region.names}
    seen: set[str] = set()
    for file in annotation_files(source) if missing else ():
        seen |= _names_in(file, file.stat().st_ctime_ns)
        if missing <= seen:
            return
    if missing:
        known = ", ".join(sorted(seen, key=lambda name: (name.startswith("annotation"), name))[:12]) or "none"
        raise CaseError(f"No annotation has the class or name '{min(missing - seen)}' (there are: {known}).")


def area_of(regions: Sequence[Region], classes: Sequence[str]) -> shapely.Geometry:
    wanted = {name.casefold() for name in classes}
    area = shapely.union_all([region.area for region in regions if EVERY_CLASS in wanted or wanted & region.names])
    shapely.prepare(area)
    return area


def tile_boxes(corners: NDArray, side: float) -> NDArray:
    return shapely.box(*corners.T, *(corners + side).T)


def overlaps(area: shapely.Geometry, corners: NDArray[np.int64], side: int) -> NDArray[np.bool_]:
    """Whether each tile shares more than an edge with the area."""
    chunks = (corners[start : start + _CHUNK] for start in range(0, len(corners), _CHUNK))
    return np.concatenate([shapely.intersects(area, tile_boxes(chunk + 0.01, side - 0.02)) for chunk in chunks])


def covered_shares(area: shapely.Geometry, corners: NDArray[np.int64], side: int) -> NDArray[np.float64]:
    """The part of each tile that lies in the area."""
    boxes = tile_boxes(corners, side)
    shares = shapely.covers(area, boxes).astype(np.float64)
    for index in np.flatnonzero(shares == 0):
        shares[index] = shapely.clip_by_rect(area, *boxes[index].bounds).area / side**2
    return shares


@lru_cache(maxsize=4096)
def _names_in(file: Path, version: int) -> frozenset[str]:
    try:
        return frozenset(name for region in read_annotations(file) for name in region.names)
    except CaseError:  # It is reported with its own slide.
        return frozenset()
