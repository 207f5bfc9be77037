"""A private folder for uploads and unpacked zips. It goes when its server stops or, after a kill, when one starts."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from outlens.errors import UsageError
from outlens.outputs.folder import STATE, locked

PREFIX = "outlens-serve-"
_IN_USE = "files"


@contextmanager
def private_temporary_files() -> Iterator[None]:
    """Inside the block, all of this process's temporary files go to that folder."""
    parent = tempfile.gettempdir()
    for earlier in Path(parent).glob(f"{PREFIX}*"):
        _remove_if_orphaned(earlier)
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name, locked(Path(name)):
        files = Path(name, _IN_USE)
        files.mkdir()
        tempfile.tempdir = str(files)
        try:
            yield
        finally:
            tempfile.tempdir = parent


def _remove_if_orphaned(folder: Path) -> None:
    with suppress(UsageError, OSError):
        # A server makes `_IN_USE` only once it holds the lock, so one that is just starting is left alone.
        if not folder.is_symlink() and (folder / STATE).is_dir() and (folder / _IN_USE).is_dir():
            with locked(folder):
                shutil.rmtree(folder)
