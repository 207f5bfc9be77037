"""Received images on disk, a folder a series, and which series are complete. The disk alone holds what matters."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from outlens.errors import OutlensError
from outlens.readers.dicom.files import text
from outlens.readers.geometry import MAX_SLICES
from outlens.serving.dicom.disk import sync_folder
from outlens.serving.dicom.records import Records

MAX_WAITING_SERIES = 1000
MAX_IMAGES_A_SERIES = MAX_SLICES
RESERVED_BYTES = 256 * 2**20
"""Left free, up to a tenth of the disk, so that what was accepted can still get its result."""


class NoRoomError(OutlensError):
    """An image is past a limit, and its sender should try again later."""


@dataclass(frozen=True)
class Series:
    """A series as it stood at one moment. `broken_off` says that its last transfer did not end in order."""

    key: str
    folder: Path
    files: tuple[Path, ...]
    broken_off: bool
    signature: str


@dataclass
class _Waiting:
    since: float
    images: int
    senders: set[Hashable] = field(default_factory=set)


def series_key(header: Dataset) -> str:
    """A hash, so that no tag chooses a path or shows in one. Two patients never share a key, whatever their UIDs."""
    series = text(header, "SeriesInstanceUID") or f"number {text(header, 'SeriesNumber')}"
    return _digest(text(header, "PatientID"), text(header, "StudyInstanceUID"), series)[:16]


def image_name(header: Dataset, instance: str) -> str:
    """With the position, since some anonymisers give all slices one UID."""
    return f"{_digest(instance, text(header, 'ImagePositionPatient'))[:32]}.dcm"


class Inbox:
    def __init__(self, folder: Path, records: Records, quiet_seconds: float) -> None:
        self._images, self._unended, self._arriving = folder / "images", folder / "unended", folder / "arriving"
        self._quiet_seconds = quiet_seconds
        self._lock = threading.RLock()
        self._waiting: dict[str, _Waiting] = {}
        shutil.rmtree(self._arriving, ignore_errors=True)
        for part in (self._images, self._unended, self._arriving):
            part.mkdir(exist_ok=True)
        sync_folder(folder)
        for path in sorted(self._images.iterdir(), key=lambda path: path.stat().st_mtime):
            series = self.series(path.name)
            if series.files and series.signature != records[series.key].signature:
                self._waiting[series.key] = _Waiting(time.monotonic(), len(series.files))

    def __len__(self) -> int:
        return len(self._waiting)

    def begin(self, key: str, sender: Hashable) -> None:
        """`sender` is now sending this series. Until it ends in order, the series is marked as broken off."""
        with self._lock:
            if key not in self._waiting:
                if len(self._waiting) >= MAX_WAITING_SERIES:
                    raise NoRoomError(f"Busy: {MAX_WAITING_SERIES} series are waiting.")
                self._waiting[key] = _Waiting(time.monotonic(), len(self._files(key)))
            (self._unended / key).touch()
            sync_folder(self._unended)
            self._waiting[key].senders.add(sender)

    def store(self, key: str, name: str, content: bytes) -> None:
        """Between `begin` and `end`. Once this returns, the image outlives a kill or a power cut."""
        file, waiting = self._images / key / name, self._waiting[key]
        known = file.exists()
        if known and file.read_bytes() == content:
            return
        if not known and waiting.images >= MAX_IMAGES_A_SERIES:
            raise NoRoomError(f"The series has more than {MAX_IMAGES_A_SERIES} images.")
        disk = shutil.disk_usage(self._images)
        if disk.free - len(content) < min(RESERVED_BYTES, disk.total // 10):
            raise NoRoomError("The disk is full.")
        # Not written beside its series, which may be being scored.
        with tempfile.TemporaryDirectory(dir=self._arriving) as folder:
            with (partial := Path(folder, name)).open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            with self._lock:
                if not file.parent.exists():
                    file.parent.mkdir()
                    sync_folder(self._images)
                partial.replace(file)
                waiting.images += not known
        sync_folder(file.parent)

    def end(self, key: str, sender: Hashable, *, in_order: bool) -> None:
        with self._lock:
            if (waiting := self._waiting.get(key)) is None:
                return
            waiting.senders.discard(sender)
            waiting.since = time.monotonic()
            if not in_order:
                (self._unended / key).touch()
            elif not waiting.senders:
                (self._unended / key).unlink(missing_ok=True)

    def complete(self) -> list[str]:
        """The series that nobody is sending and that have been quiet for long enough, the oldest first."""
        with self._lock:
            return [key for key in self._waiting if self._is_complete(key)]

    def series(self, key: str) -> Series:
        with self._lock:
            files, broken_off = self._files(key), (self._unended / key).exists()
            stamps = (f"{file.name} {(status := file.stat()).st_size} {status.st_mtime_ns}" for file in files)
            return Series(key, self._images / key, files, broken_off, _digest(str(broken_off), *stamps))

    def is_current(self, series: Series) -> bool:
        with self._lock:
            return self._is_complete(series.key) and self.series(series.key).signature == series.signature

    def finish(self, series: Series) -> None:
        """The series waits no more, unless something has arrived meanwhile."""
        with self._lock:
            if self.is_current(series):
                del self._waiting[series.key]

    def expire(self, seconds: float) -> None:
        """Delete the images of finished series to which nothing has been added for this long."""
        for folder in list(self._images.iterdir()):
            with self._lock:
                if folder.name in self._waiting or time.time() - folder.stat().st_mtime < seconds:
                    continue
                # Moved first, since a half-deleted series would look like a changed one after a kill.
                expired = folder.replace(self._arriving / folder.name)
                (self._unended / folder.name).unlink(missing_ok=True)
            shutil.rmtree(expired)

    def _is_complete(self, key: str) -> bool:
        waiting = self._waiting[key]
        return not waiting.senders and time.monotonic() - waiting.since >= self._quiet_seconds

    def _files(self, key: str) -> tuple[Path, ...]:
        return tuple(sorted((self._images / key).glob("*.dcm")))


def _digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
