"""What a run has done so far, so that it can go on after a kill, Ctrl-C or a full disk.

Each file is a row of records: a length, a checksum and a pickle. A torn last record is dropped. The unpickler
builds only the types listed here, so a journal that someone has tampered with cannot run code.
"""

import io
import pickle
import struct
import zlib
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

from outlens.results import CaseResult, Picture
from outlens.scoring.jobs import Job
from outlens.scoring.measuring import Measured
from outlens.scoring.rows import ItemRows

_HEADER = struct.Struct("<QI")
_RECORDS = (CaseResult, ItemRows, Measured, Picture)
LAYOUT = [field.name for kind in _RECORDS for field in fields(kind)]
_ALLOWED = {
    *((kind.__module__, kind.__name__) for kind in _RECORDS),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class Journal:
    """The finished cases in order, and the measured items of the scan or slide in hand."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cases: BinaryIO | None = None
        # Read now, since the thread that reads ahead asks while new items are being recorded.
        self._items_done = {
            int(file.stem): max((measured.stop for measured in _read(file)), default=0)
            for file in folder.glob("*.items")
        }

    def cases(self) -> Iterator[CaseResult]:
        return _read(self._folder / "cases")

    def add_case(self, number: int, result: CaseResult) -> None:
        self._cases = self._cases or (self._folder / "cases").open("ab")
        _append(self._cases, result)
        if result.kind != "image":
            self._items_file(number).unlink(missing_ok=True)

    def items_done(self, job: Job) -> int:
        return self._items_done.get(job.number, 0)

    def items(self, job: Job) -> Iterator[Measured]:
        return _read(self._items_file(job.number)) if self.items_done(job) else iter(())

    def add_items(self, job: Job, measured: Measured) -> None:
        with self._items_file(job.number).open("ab") as stream:
            _append(stream, measured)

    def close(self) -> None:
        if self._cases is not None:
            self._cases.close()

    def _items_file(self, number: int) -> Path:
        return self._folder / f"{number}.items"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a journal")
        return super().find_class(module, name)


def _append(stream: BinaryIO, record: object) -> None:
    payload = pickle.dumps(record, protocol=5)
    stream.write(_HEADER.pack(len(payload), zlib.crc32(payload)))
    stream.write(payload)
    stream.flush()


def _read(file: Path) -> Iterator[Any]:
    """Yield the whole records, then cut off whatever follows them."""
    if not file.exists():
        return
    size, whole = file.stat().st_size, 0
    with file.open("rb+") as stream:
        while whole + _HEADER.size <= size:
            length, checksum = _HEADER.unpack(stream.read(_HEADER.size))
            if whole + _HEADER.size + length > size or zlib.crc32(payload := stream.read(length)) != checksum:
                break
            try:
                record = _Unpickler(io.BytesIO(payload)).load()
            except (pickle.UnpicklingError, EOFError):
                break
            whole = stream.tell()
            yield record
        stream.truncate(whole)
