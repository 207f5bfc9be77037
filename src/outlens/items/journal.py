"""A training set's items on disk as they are cut, so that a stopped fit goes on from the item it had reached."""

import os
import time
from pathlib import Path

import numpy as np

from outlens.files import atomic
from outlens.items.base import Item

UNSAVED_SHARE = 0.05
"""Of the time since the journal was opened, which a whole fit can only exceed."""
UNSAVED_SECONDS = (0.1, 5.0)


class Journal:
    """Pixels are only appended. The index, replaced atomically, says how many of them are whole.

    Attributes:
        rows: Each item's case, and its index within that case.
        done: How many cases are finished. The last rows may be of the next one.
    """

    def __init__(self, folder: Path, key: str, item_bytes: int) -> None:
        """What was left in `folder` under another `key` is dropped."""
        folder.mkdir(parents=True, exist_ok=True)
        self.pixels, self._index, self._key = folder / "pixels.u8", folder / "index.npz", key
        self._opened_at = self._saved_at = self._case_saved_at = time.monotonic()
        self.done = 0
        self.rows: list[list[int]] = []
        if self._index.exists() and self.pixels.exists():
            with np.load(self._index) as index:
                if index["key"] == key and self.pixels.stat().st_size >= len(index["rows"]) * item_bytes:
                    self.done, self.rows = int(index["done"]), index["rows"].tolist()
        if not self.rows:
            self._index.unlink(missing_ok=True)
            self.pixels.unlink(missing_ok=True)
        self._stream = self.pixels.open("ab")
        self._stream.truncate(len(self.rows) * item_bytes)

    @property
    def next_item(self) -> int:
        """The index at which the unfinished case goes on."""
        return self.rows[-1][1] + 1 if self.rows and self.rows[-1][0] == self.done else 0

    def append(self, item: Item) -> None:
        self._stream.write(np.asarray(item.pixels).tobytes())
        self.rows.append([self.done, item.index])
        if self._is_due(self._saved_at):
            self.save()

    def finish_case(self) -> None:
        self.done += 1
        # A case that was saved only in part must be opened again, which can be most of its cost.
        if self._is_due(self._case_saved_at):
            self.save()
            self._case_saved_at = self._saved_at

    def save(self) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
        with atomic(self._index) as partial:
            np.savez(partial, key=self._key, done=self.done, rows=np.array(self.rows, np.int64))
        self._saved_at = time.monotonic()

    def close(self) -> None:
        self._stream.close()

    def _is_due(self, since: float) -> bool:
        now, (shortest, longest) = time.monotonic(), UNSAVED_SECONDS
        return now - since >= min(max(UNSAVED_SHARE * (now - self._opened_at), shortest), longest)
