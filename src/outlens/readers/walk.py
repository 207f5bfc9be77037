"""Every file under the inputs, once each, in an order that does not depend on the file system."""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from outlens.errors import CaseError, UsageError
from outlens.readers.archives import MAX_NESTING, Allowance, unpack
from outlens.readers.base import HEAD_BYTES, Source, split_suffix
from outlens.readers.cases import BrokenCase, Skipped

CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information"})

Found = Source | BrokenCase | Skipped


def printable(path: str) -> str:
    """The path with any bytes that are not UTF-8 written as escapes, so that it can go into a table."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def walk(inputs: Sequence[str | Path], scratch: Path | None, exclude: Collection[Path] = ()) -> Iterator[Found]:
    """Zips are unpacked under `scratch`, or left closed if there is none."""
    for path in inputs:
        if not os.path.lexists(path):
            raise UsageError(f"There is no file or folder {printable(str(path))!r}.")
    seen: set[str] = set()
    excluded = {os.path.realpath(path) for path in exclude}
    for root, path in enumerate(inputs):
        name = printable(Path(os.path.abspath(path)).name)  # noqa: PTH100
        for found in _visit(str(Path(path)), os.path.realpath(path), (name,), root, seen, excluded):
            yield from _expand(found, scratch) if isinstance(found, Source) and scratch else (found,)


def _visit(
    file: str, real: str, parts: tuple[str, ...], root: int, seen: set[str], excluded: set[str]
) -> Iterator[Found]:
    path = printable(file)
    if real in seen:
        yield Skipped(path, "already read under another path")
        return
    seen.add(real)
    source = Source(file=file, path=path, parts=parts, head=b"", root=root)
    try:
        mode = os.stat(file).st_mode  # noqa: PTH116
    except OSError as error:
        yield replace(source, error=f"The file or its link's target cannot be opened ({error.strerror}).")
        return
    if stat.S_ISREG(mode):
        yield _with_head(source)
        return
    if not stat.S_ISDIR(mode):
        yield Skipped(path, "not a regular file")
        return
    try:
        with os.scandir(file) as listing:
            # Links come last, so that a file is known by its own name where it has one.
            entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        yield source.broken(f"The folder cannot be read ({error.strerror}).")
        return
    for entry in entries:
        target = os.path.realpath(entry.path) if entry.is_symlink() else f"{real}{os.sep}{entry.name}"
        if target in excluded:
            continue
        if _is_clutter(entry.name):
            yield Skipped(printable(entry.path), "hidden or system file")
        elif real.startswith(target.rstrip(os.sep) + os.sep):
            yield Skipped(printable(entry.path), "link to a folder above it")
        else:
            yield from _visit(entry.path, target, (*parts, printable(entry.name)), root, seen, excluded)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _with_head(source: Source) -> Source:
    try:
        with open(source.file, "rb", buffering=0) as opened:  # noqa: PTH123
            return replace(source, head=opened.read(HEAD_BYTES))
    except OSError as error:
        return replace(source, error=f"The file cannot be opened ({error.strerror}).")


def _is_zip(source: Source) -> bool:
    # Spreadsheets and the like are zips too, so the content decides only where there is no suffix.
    return not source.error and (source.suffix == ".zip" or (not source.suffix and source.head[:4] == b"PK\x03\x04"))


def _expand(source: Source, scratch: Path, allowance: Allowance | None = None, depth: int = 0) -> Iterator[Found]:
    if not _is_zip(source):
        yield source
        return
    if depth >= MAX_NESTING:
        yield source.broken(f"Zips are opened only {MAX_NESTING} deep: unpack this one first.")
        return
    allowance = allowance or Allowance.of(Path(source.file))
    folder = (*source.parts[:-1], split_suffix(source.parts[-1])[0])
    try:
        for member in unpack(Path(source.file), scratch, allowance):
            path = "/".join((source.path, *member.parts))
            if any(_is_clutter(part) for part in member.parts):
                yield Skipped(path, "hidden or system file")
                continue
            inner = replace(
                source, file=str(member.file), path=path, parts=(*folder, *member.parts), head=b"", error=member.error
            )
            yield from _expand(inner if inner.error else _with_head(inner), scratch, allowance, depth + 1)
    except CaseError as error:
        yield source.broken(str(error))
