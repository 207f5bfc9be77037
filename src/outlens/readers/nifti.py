"""NIfTI-1 and NIfTI-2, in one file, with or without gzip."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from outlens.errors import CaseError, require
from outlens.readers.base import Source, parsing, read_each
from outlens.readers.cases import Case
from outlens.readers.geometry import LPS_TO_RAS, Grid
from outlens.readers.volume import Plane, VolumeCase, finite, range_of, three_axes

SUFFIXES = frozenset({".nii", ".nii.gz"})
MAX_HEADER_BYTES = 64 * 2**20

_GZIP = b"\x1f\x8b"
_HEADER_BYTES = 540
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # By NIfTI's codes for metres and microns.
# The label table of Connectome Workbench, which TotalSegmentator writes too.
_LABEL = re.compile(rb'<Label Key="(\d{1,9})"[^<>]*>(?:<!\[CDATA\[)?([^<\]]*)')


@dataclass(frozen=True, kw_only=True)
class NiftiCase(VolumeCase):
    def header(self) -> Any:
        """The file's nibabel header, without its extensions."""
        with _open(self.files[0]) as stream:
            return _parse_header(stream.read(_HEADER_BYTES))

    def planes(self, *, display: bool = False) -> Iterator[Plane]:
        header = self.header()
        slices, rows, columns = self.grid.shape
        dtype = header.get_data_dtype()
        with _open(self.files[0]) as stream:
            slope, intercept = header.get_slope_inter()
            stream.seek(_data_offset(header))
            for _ in range(slices):
                plane = np.frombuffer(stream.read(rows * columns * dtype.itemsize), dtype).reshape(rows, columns)
                yield finite(plane if slope is None else plane * slope + intercept)
            stream.read(1)  # gzip checks its checksum only on reaching the end.

    def label_names(self) -> dict[int, str]:
        with _open(self.files[0]) as stream:
            extensions = stream.read(_data_offset(self.header()))
        return {int(value): name.decode(errors="replace") for value, name in _LABEL.findall(extensions)}


def claims(source: Source) -> bool:
    head = source.head
    if head.startswith(_GZIP):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, _HEADER_BYTES)
        except zlib.error:
            return False
    return _version(head) is not None


def read(sources: Sequence[Source]) -> Iterator[Case]:
    return read_each(sources, _read_header)


def _read_header(source: Source) -> NiftiCase:
    with _open(source.file) as stream:
        header = _parse_header(stream.read(_HEADER_BYTES))
        placed = bool(header["sform_code"] or header["qform_code"])
        affine = LPS_TO_RAS @ header.get_best_affine() if placed else np.diag([*header["pixdim"][1:4], 1.0])
        affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
        grid = Grid.from_affine(three_axes(header.get_data_shape()), affine, placed=placed)
        type_range = range_of(header.get_data_dtype())
        scaled = header.get_slope_inter() not in ((None, None), (1.0, 0.0))
    return source.case(NiftiCase, grid=grid, type_range=None if scaled else type_range)


def _version(head: bytes) -> int | None:
    return 1 if head[344:348] == b"n+1\0" else 2 if head[4:8] == b"n+2\0" else None


def _parse_header(head: bytes) -> Any:
    nibabel = require("nibabel", extra="volumes")
    if _version(head) is None:
        raise CaseError("The file is not NIfTI, or is cut off within its header." if head else "The file is empty.")
    kind = nibabel.Nifti1Header if _version(head) == 1 else nibabel.Nifti2Header
    header = kind(head[: kind.sizeof_hdr], check=False)
    # As the standard reads them: qfac is -1 or else 1, and an unused axis may have a step of 0.
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.where(header["pixdim"][1:4] == 0, 1, np.abs(header["pixdim"][1:4]))
    return header


def _data_offset(header: Any) -> int:
    offset = max(header.get_data_offset(), header.single_vox_offset)
    if offset > MAX_HEADER_BYTES:
        raise CaseError(f"The NIfTI header is past the limit of {MAX_HEADER_BYTES // 2**20} MiB.")
    return offset


@contextmanager
def _open(file: str) -> Iterator[Any]:
    with parsing("The NIfTI file"), Path(file).open("rb") as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP else raw
