"""Whole slides through OpenSlide: telling them from images, their resolution, and their regions."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError, require
from outlens.readers.base import Source
from outlens.readers.cases import Case, Skipped
from outlens.readers.rasters import MAX_PIXELS
from outlens.readers.tiff import TIFF_SIGNATURES

SUFFIXES = frozenset({".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide"})
MAX_SIDE = 1_000_000
MAX_PATCH_SIDE = 512
"""A tiled TIFF of up to this side, with no pyramid and no resolution, is a loose image."""
MPP_RANGE = (0.02, 10.0)
"""What a microscope can give. Image writers' defaults, such as 72 dpi (353 µm), lie outside it."""

_CACHE_BYTES = 128 << 20
_MICRONS = {"inch": 25_400, "centimeter": 10_000}
_OME_SIZE = re.compile(r'\bPhysicalSize([XY](?:Unit)?)="([^"]*)"')


@dataclass(frozen=True, kw_only=True)
class SlideCase(Case):
    """OpenSlide opens the first of `files`, and itself finds the others: MRXS data, or a DICOM slide's levels."""

    kind = "slide"

    def describe(self) -> dict[str, object]:
        with Slide(self.files[0]) as slide:
            return {"shape": [slide.height, slide.width], "mpp": slide.mpp, "levels": len(slide.levels)}


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float


@dataclass(frozen=True)
class StoredTiles:
    """Where a TIFF level keeps each of its compressed tiles, as [rows, columns] tables."""

    width: int
    height: int
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]


class RegionError(CaseError):
    """One region cannot be read. The rest of the slide still can."""


def claims(source: Source) -> bool:
    # An MRXS file is itself a JPEG, of the slide's preview.
    if source.suffix == ".mrxs" or _is_mrxs_data(source):
        return True
    return source.head.startswith(TIFF_SIGNATURES) and (source.suffix in SUFFIXES or _is_tiled_slide(source.file))


def read(sources: Sequence[Source]) -> Iterator[Case | Skipped]:
    for source in sources:
        folder = Path(source.file).with_suffix("")
        if _is_mrxs_data(source):
            yield Skipped(source.path, "part of an MRXS slide")
        elif source.suffix != ".mrxs":
            yield source.case(SlideCase)
        elif folder.is_dir():
            yield source.case(SlideCase, files=(source.file, *sorted(map(str, folder.glob("*.dat")))))
        else:
            yield source.broken("An MRXS slide needs its data folder, of the same name, beside it and not in a zip.")


def _is_mrxs_data(source: Source) -> bool:
    return source.suffix in (".dat", ".ini") and Path(f"{Path(source.file).absolute().parent}.mrxs").is_file()


def _is_tiled_slide(file: str) -> bool:
    import tifffile

    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            if page.is_ndpi:
                return True
            if not page.is_tiled or page.dtype != np.uint8:
                return False
            if page.is_svs or page.is_philips or page.is_scn or page.is_bif or page.size > 3 * MAX_PIXELS:
                return True
            shapes = [each.aspage().shape for each in tiff.pages]
            if shapes.count(page.shape) > 1:  # OpenSlide would show one plane of the stack and hide the rest.
                return False
            unit = _MICRONS.get(getattr(page.tags.valueof("ResolutionUnit"), "name", "").lower(), 0)
            if page.resolution[0] > 0 and _plausible(unit / page.resolution[0]):
                return True
            pyramid = len(shapes) > 1 or bool(page.subifds)
            return page.samplesperpixel >= 3 and (pyramid or max(page.imagewidth, page.imagelength) > MAX_PATCH_SIDE)
    except Exception:  # The image reader reports what is wrong with the file.
        return False


class Slide:
    """An open slide.

    Attributes:
        mpp: Microns per pixel at level 0, or None if the file states none that a microscope could give.
        bounds: Left, top, right and bottom of the scanned area, in level-0 pixels.
    """

    def __init__(self, file: str) -> None:
        self.file = file
        self._openslide = require("openslide", extra="slides")
        self._handle = self._open()
        self._properties = dict(self._handle.properties)
        self._properties |= _ome_resolution(self._properties.get("openslide.comment", ""))
        self.width, self.height = self._handle.dimensions
        if max(self.width, self.height) > MAX_SIDE:
            raise CaseError(f"The slide is {self.width} x {self.height} pixels, over the limit of {MAX_SIDE:,} a side.")
        self.levels = [
            Level(width, height, downsample)
            for (width, height), downsample in zip(
                self._handle.level_dimensions, self._handle.level_downsamples, strict=True
            )
        ]
        self.mpp = self._stated_mpp()
        self.bounds = self._scanned_area()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._handle.close()

    def level_for(self, downsample: float) -> int:
        """The coarsest level that is at least as fine, allowing for levels' rounded sizes."""
        return max((i for i, level in enumerate(self.levels) if level.downsample <= downsample * 1.01), default=0)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> NDArray[np.uint8]:
        """RGBA [height, width, 4] of a box that is given in the level's own pixels."""
        downsample = self.levels[level].downsample
        try:
            region = self._handle.read_region((round(x * downsample), round(y * downsample)), level, (width, height))
        except self._openslide.OpenSlideError as error:
            # After one error, an OpenSlide handle fails every later call.
            self._handle.close()
            self._handle = self._open()
            raise RegionError(f"The tile cannot be read ({error}).") from error
        return np.asarray(region)

    def stored_tiles(self, level: int) -> StoredTiles | None:
        """A level's tile table, in the formats where a tile's pixels follow from its own bytes alone."""
        if self._properties.get("openslide.vendor") not in ("generic-tiff", "aperio"):
            return None
        import tifffile

        size = (self.levels[level].width, self.levels[level].height)
        try:
            with tifffile.TiffFile(self.file) as tiff:
                pages = [each.aspage() for each in tiff.pages]
                (page,) = [each for each in pages if each.is_tiled and (each.imagewidth, each.imagelength) == size]
                shape = (math.ceil(size[1] / page.tilelength), math.ceil(size[0] / page.tilewidth))
                offsets, sizes = np.array([page.dataoffsets, page.databytecounts], np.int64).reshape(2, *shape)
                return StoredTiles(page.tilewidth, page.tilelength, offsets, sizes)
        except ValueError:  # No one page with one table, as when each colour has its own plane.
            return None

    def _open(self) -> Any:
        try:
            handle = self._openslide.OpenSlide(self.file)
        except self._openslide.OpenSlideError as error:
            raise CaseError(
                f"The slide is damaged, incomplete or in a format that OpenSlide lacks ({error})."
            ) from error
        handle.set_cache(self._openslide.OpenSlideCache(_CACHE_BYTES))
        return handle

    def _number(self, name: str) -> float:
        try:
            number = float(self._properties[name])
        except (KeyError, ValueError):
            return 0.0
        return number if math.isfinite(number) else 0.0

    def _stated_mpp(self) -> float | None:
        source = "openslide" if _plausible(self._number("openslide.mpp-x")) else "ome"
        across, down = self._number(f"{source}.mpp-x"), self._number(f"{source}.mpp-y")
        if not _plausible(across):
            return None
        if _plausible(down) and not math.isclose(across, down, rel_tol=0.05):
            raise CaseError(f"The slide's pixels are not square ({across:g} by {down:g} microns).")
        return round(across, 6)

    def _scanned_area(self) -> tuple[int, int, int, int]:
        x, y, width, height = (int(self._number(f"openslide.bounds-{key}")) for key in ("x", "y", "width", "height"))
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, self.width), min(y + height, self.height)
        return (left, top, right, bottom) if left < right and top < bottom else (0, 0, self.width, self.height)


def _ome_resolution(description: str) -> dict[str, str]:
    """That of an OME-TIFF's first image, if in microns. OpenSlide reads only TIFF's own tags."""
    stated = dict(reversed(_OME_SIZE.findall(description)))
    in_microns = (axis for axis in "XY" if axis in stated and stated.get(f"{axis}Unit", "µm") in ("µm", "&#181;m"))
    return {f"ome.mpp-{axis.lower()}": stated[axis] for axis in in_microns}


def _plausible(mpp: float) -> bool:
    return MPP_RANGE[0] <= mpp <= MPP_RANGE[1]
