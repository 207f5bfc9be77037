"""The values of DICOM slices: decoded, rescaled, and made ready for display."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.readers.dicom.codecs import decode_frame
from outlens.readers.dicom.files import open_dataset
from outlens.readers.volume import PADDING, Plane, finite


@dataclass(frozen=True, kw_only=True)
class Storage:
    """How a file holds its pixels.

    Attributes:
        inverted: MONOCHROME1, where the lowest value is white.
        padding: The lowest and highest stored value that mean "outside the field".
        offset: Where the pixels start, if they are plain little-endian integers that need no decoder.
    """

    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    floating: bool
    inverted: bool
    padding: tuple[int, int] | None
    offset: int | None

    @property
    def plane_bytes(self) -> int:
        return self.rows * self.columns * self.bits_allocated // 8


@dataclass(frozen=True, kw_only=True)
class Slice:
    """One frame, counted from 0, of one file."""

    file: str
    path: str
    frame: int
    instance_uid: str = field(repr=False)
    storage: Storage
    slope: float
    intercept: float

    @property
    def type_range(self) -> tuple[float, float]:
        count = 2**self.storage.bits_stored
        lowest = -count // 2 if self.storage.signed else 0
        ends = [stored * self.slope + self.intercept for stored in (lowest, lowest + count - 1)]
        return min(ends), max(ends)


def read_planes(slices: Sequence[Slice], *, padding: bool = False, invert: bool = False) -> Iterator[Plane]:
    """`padding` marks what lies outside the field, and `invert` turns MONOCHROME1 slices over."""
    dataset_of = lru_cache(maxsize=1)(open_dataset)
    for one in slices:
        try:
            plain = one.storage.offset is not None
            stored = _read_plain(one) if plain else decode_frame(dataset_of(one.file), one.frame)
            stored = stored.reshape(one.storage.rows, one.storage.columns)
        except Exception as error:  # Each decoder has errors of its own.
            fault = error if isinstance(error, CaseError) else "has truncated or damaged pixel data"
            raise CaseError(f"The file {Path(one.path).name} {fault}.") from error
        yield _values(stored, one, padding=padding, invert=invert)


def _read_plain(one: Slice) -> NDArray:
    """Straight from the file, which spares parsing its header a second time."""
    storage = one.storage
    dtype = np.dtype(f"<{'i' if storage.signed else 'u'}{storage.bits_allocated // 8}")
    offset = (storage.offset or 0) + one.frame * storage.plane_bytes
    stored = np.fromfile(one.file, dtype, count=storage.rows * storage.columns, offset=offset)
    # The bits above BitsStored may hold anything, such as an overlay.
    if unused := storage.bits_allocated - storage.bits_stored:
        stored <<= unused
        stored >>= unused
    return stored


def _values(stored: NDArray, one: Slice, *, padding: bool, invert: bool) -> Plane:
    if not np.isfinite([one.slope, one.intercept]).all():
        raise CaseError(f"The file {Path(one.path).name} has a rescale slope or intercept that is not a number.")
    values = finite(stored).copy() if one.storage.floating else finite(stored)
    if one.slope != 1:
        values *= one.slope
    values += one.intercept
    if invert and one.storage.inverted:
        values = np.float32(sum(one.type_range)) - values
    if padding and one.storage.padding:
        padded = (stored >= one.storage.padding[0]) & (stored <= one.storage.padding[1])
        # True padding reaches a corner. Some files name a value, such as 0, that only tissue has.
        if padded[[0, 0, -1, -1], [0, -1, 0, -1]].any():
            values[padded] = PADDING
    return values
