"""DICOM files to series. pydicom is imported only once there is such a file."""

from collections.abc import Iterable, Sequence

from outlens.errors import require
from outlens.readers.base import Source
from outlens.readers.cases import Case, Skipped

SUFFIXES = frozenset({".dcm", ".dicom", ".dic", ".ima"})


def claims(source: Source) -> bool:
    head = source.head
    # With no preamble, a file starts at an early element of group 0002 or 0008, and a VR or a short length follows.
    starts_well = head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\0" and head[2] <= 0x20
    return head[128:132] == b"DICM" or (starts_well and (head[4:6].isupper() or head[5:8] == b"\0\0\0"))


def read(sources: Sequence[Source]) -> Iterable[Case | Skipped]:
    require("pydicom", extra="volumes")
    from outlens.readers.dicom.series import find_series

    return find_series(sources)
