"""Opening one DICOM file, however it was saved, and finding a frame's attributes in it."""

import logging
import warnings
import zlib
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info

from outlens.errors import CaseError

MAX_INFLATED_BYTES = 2 * 2**30

# pydicom quotes the values that it finds irregular, and those can identify a patient.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

_DEFLATED = uid.DeflatedExplicitVRLittleEndian
_SYNTAX_OF_ENCODING: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def open_dataset(file: str, **options: Any) -> Dataset:
    """`dcmread` with these options, with a transfer syntax inferred where the file states none."""
    with Path(file).open("rb") as stream:
        if _DEFLATED.encode() in stream.read(1024):
            _check_inflation(file)
        stream.seek(0)
        dataset = pydicom.dcmread(stream, force=True, **options)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[dataset.original_encoding]
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def sop_class(dataset: Dataset) -> uid.UID:
    return uid.UID(text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID"))


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """An attribute's values, or None if it is absent, empty or has another count."""
    value = dataset.get(keyword)
    values = [value] if isinstance(value, int | float | str) else list(value or ())
    return tuple(map(float, values)) if len(values) == count and "" not in values else None


def number(dataset: Dataset, keyword: str) -> float | None:
    value = dataset.get(keyword)
    return float(value) if isinstance(value, int | float) else None


class FrameGroups:
    """The functional groups of one frame. A classic image has none, and keeps the same attributes at its top level."""

    def __init__(self, dataset: Dataset, frame: int) -> None:
        self._dataset = dataset
        own = dataset.get("PerFrameFunctionalGroupsSequence")
        self._groups = ([own[frame]] if own else []) + list(dataset.get("SharedFunctionalGroupsSequence") or ())

    def __getitem__(self, sequence: str) -> Dataset:
        return next((items[0] for group in self._groups if (items := group.get(sequence))), self._dataset)


def _check_inflation(file: str) -> None:
    """pydicom inflates a deflated file whole, so its size is measured first."""
    meta = read_file_meta_info(file)
    if meta.get("TransferSyntaxUID") != _DEFLATED:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    with Path(file).open("rb") as stream:
        stream.seek(144 + meta.FileMetaInformationGroupLength)
        while chunk := stream.read(2**14):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise CaseError(f"inflates past the limit of {MAX_INFLATED_BYTES // 2**30} GiB")
