"""NRRD, with its data attached or in a file beside it."""

import bz2
import gzip
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from outlens.errors import CaseError, require
from outlens.readers.base import Source, parsing, read_each
from outlens.readers.cases import Case
from outlens.readers.geometry import Floats, Grid
from outlens.readers.volume import Plane, VolumeCase, finite, range_of, three_axes

SUFFIXES = frozenset({".nrrd", ".nhdr"})

_SIGNS_TO_LPS = {
    "left-posterior-superior": (1, 1, 1),
    "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}


@dataclass(frozen=True, kw_only=True)
class NrrdCase(VolumeCase):
    def planes(self, *, display: bool = False) -> Iterator[Plane]:
        # pynrrd's own reader inflates a whole file without bound, so it parses only the header here.
        slices, rows, columns = self.grid.shape
        with _open(self.files[0]) as (header, stream), ExitStack() as stack:
            dtype = _dtype(header)
            if len(self.files) > 1:
                stream = stack.enter_context(Path(self.files[1]).open("rb"))
            if header["encoding"] != "raw":
                stream = stack.enter_context(_DECOMPRESSORS[header["encoding"]](stream))
            for _ in range(slices):
                yield finite(np.frombuffer(stream.read(rows * columns * dtype.itemsize), dtype).reshape(rows, columns))
            stream.read(1)  # gzip checks its checksum only on reaching the end.

    def label_names(self) -> dict[int, str]:
        """As 3D Slicer writes them in a `.seg.nrrd`."""
        with _open(self.files[0]) as (header, _):
            segments = [match[1] for key in header if (match := re.fullmatch(r"(Segment\d+)_LabelValue", key))]
            return {int(header[f"{segment}_LabelValue"]): header.get(f"{segment}_Name", "") for segment in segments}


def claims(source: Source) -> bool:
    return source.head.startswith(b"NRRD000")


def read(sources: Sequence[Source]) -> Iterator[Case]:
    return read_each(sources, _read_header)


def _read_header(source: Source) -> NrrdCase:
    if not claims(source):
        raise CaseError("The file is not NRRD." if source.head else "The file is empty.")
    with _open(source.file) as (header, _):
        if header["encoding"] != "raw" and header["encoding"] not in _DECOMPRESSORS:
            raise CaseError("Only NRRD in raw, gzip or bzip2 encoding is read.")
        if any(header.get(key) for key in ("byte skip", "byteskip", "line skip", "lineskip")):
            raise CaseError("NRRD that skips bytes or lines of its data is not read: save it as one .nrrd file.")
        sizes, affine, placed = _geometry(header)
        return source.case(
            NrrdCase,
            files=(source.file, *_data_file(source, header)),
            grid=Grid.from_affine(three_axes(sizes), affine, placed=placed),
            type_range=range_of(_dtype(header)),
        )


def _geometry(header: dict[str, Any]) -> tuple[tuple[int, ...], Floats, bool]:
    sizes = np.array(header["sizes"])
    affine = np.eye(4)
    if "space directions" not in header:
        steps = np.nan_to_num(header.get("spacings", np.ones(3))[:3], nan=1.0)
        affine[range(len(steps)), range(len(steps))] = steps
        return tuple(sizes), affine, False
    directions = np.array(header["space directions"], float)
    spatial = ~np.isnan(directions).any(axis=1)
    if (sizes[~spatial] != 1).any():
        raise CaseError("The NRRD file holds several volumes, channels or layers: save each in its own file.")
    directions = directions[spatial]
    dimensions = directions.shape[1]
    affine[:dimensions, : len(directions)] = directions.T
    affine[:dimensions, 3] = header.get("space origin", np.zeros(dimensions))
    if len(directions) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    signs = _SIGNS_TO_LPS.get(header.get("space", "").lower())
    return tuple(sizes[spatial]), np.diag([*(signs or (1, 1, 1)), 1.0]) @ affine, signs is not None


def _data_file(source: Source, header: dict[str, Any]) -> tuple[str, ...]:
    name = header.get("data file", header.get("datafile"))
    if name is None:
        return ()
    file = Path(source.file).parent / name
    # A header must not make the reader open files elsewhere on the machine.
    if len(Path(name).parts) != 1 or not file.is_file():
        raise CaseError("The NRRD header's data file is not beside it, or is in a zip: save it as one .nrrd file.")
    return (str(file),)


def _dtype(header: dict[str, Any]) -> np.dtype:
    return require("nrrd.reader", extra="volumes")._determine_datatype(header)


@contextmanager
def _open(file: str) -> Iterator[tuple[dict[str, Any], Any]]:
    """The header, and the file at the byte after it."""
    with parsing("The NRRD file"), Path(file).open("rb") as stream:
        yield require("nrrd", extra="volumes").read_header(stream), stream
