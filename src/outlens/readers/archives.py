"""Unpacking a zip within stated limits. Files are written under numbers: a member's name never chooses a place."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from outlens.errors import CaseError
from outlens.readers.base import split_suffix

MAX_MEMBERS = 500_000
MAX_EXPANDED_BYTES = 64 * 2**30
MAX_EXPANSION_RATIO = 200
SMALL_BYTES = 256 * 2**20
"""Up to this size any ratio is allowed, since masks and phantoms shrink a thousandfold."""
MAX_NESTING = 2


@dataclass(frozen=True)
class Member:
    """A file of an archive: its name there, where it was put, and why it could not be unpacked, if so."""

    parts: tuple[str, ...]
    file: Path
    error: str = ""


@dataclass
class Allowance:
    """What an archive may still expand to. The archives inside it draw on the same allowance."""

    size: int
    members: int

    @classmethod
    def of(cls, archive: Path) -> "Allowance":
        by_ratio = max(SMALL_BYTES, MAX_EXPANSION_RATIO * archive.stat().st_size)
        return cls(min(MAX_EXPANDED_BYTES, by_ratio), MAX_MEMBERS)

    def spend(self, size: int, members: int) -> None:
        if members > self.members:
            raise CaseError(f"The zip holds more than the limit of {MAX_MEMBERS:,} files: unpack it first.")
        if size > self.size:
            raise CaseError(
                f"The zip expands to {size / 2**20:,.0f} MiB, past its limit of {self.size / 2**20:,.0f} MiB: "
                "unpack it first."
            )
        self.size -= size
        self.members -= members


def unpack(archive: Path, scratch: Path, allowance: Allowance) -> Iterator[Member]:
    """Unpack into a new folder under `scratch`. Members of one folder stay together, and keep their suffixes."""
    try:
        opened = zipfile.ZipFile(archive)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise CaseError("The zip is truncated or damaged.") from error
    with opened:
        entries = [(parts, info) for info in opened.infolist() if (parts := _parts(info))]
        # zipfile stops at a member's declared size, so the declared sizes bound what is written.
        size = sum(info.file_size for _, info in entries)
        allowance.spend(size, len(entries))
        if size > shutil.disk_usage(scratch).free:
            raise CaseError("There is no room to unpack the zip: set TMPDIR to a larger disk.")
        target = Path(tempfile.mkdtemp(dir=scratch))
        folders: dict[tuple[str, ...], int] = {}
        for number, (parts, info) in enumerate(sorted(entries, key=lambda entry: entry[0])):
            folder = target / str(folders.setdefault(parts[:-1], len(folders)))
            file = folder / f"{number}{split_suffix(parts[-1])[1]}"
            yield Member(parts, file, _extract(opened, info, file))


def _parts(info: zipfile.ZipInfo) -> tuple[str, ...]:
    name = info.filename.replace("\\", "/")
    return () if name.endswith("/") else tuple(part for part in name.split("/") if part not in ("", ".", ".."))


def _extract(archive: zipfile.ZipFile, info: zipfile.ZipInfo, file: Path) -> str:
    if info.flag_bits & 1:
        return "The zip is encrypted: unpack it first."
    try:
        file.parent.mkdir(exist_ok=True)
        with archive.open(info) as member, file.open("wb") as written:
            shutil.copyfileobj(member, written)
    except Exception as error:  # Each decompressor has errors of its own.
        return f"The file cannot be unpacked from its zip ({getattr(error, 'strerror', None) or error})."
    return ""
