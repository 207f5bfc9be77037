"""The time that a run has spent and the choices that it has made, kept so that a resume goes on with both."""

import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from outlens.files import atomic
from outlens.progress import Progress

_SECONDS_UNSAVED = 2.0
_FINISHING_SHARE, _MOST_FINISHING_SECONDS = 0.12, 25.0


class MethodRecord(BaseModel):
    """`scoring_until` is on the run's own clock. `facts` is set once the method is done."""

    fit_seconds: float | None = None
    scoring_until: float | None = None
    steps: int | None = None
    seconds_an_image_step: float | None = None
    facts: dict[str, Any] | None = None


class _Book(BaseModel):
    spent: float = 0.0
    methods: dict[str, MethodRecord] = {}


class Ledger:
    def __init__(self, path: Path, *, seconds: float | None, started: float) -> None:
        self._path, self._seconds = path, seconds
        self._book = _Book.model_validate_json(path.read_bytes()) if path.exists() else _Book()
        self._origin = started - self._book.spent

    @property
    def spent(self) -> float:
        """Over all resumes."""
        return time.monotonic() - self._origin

    def record(self, preset: str) -> MethodRecord:
        return self._book.methods.setdefault(preset, MethodRecord())

    def allowance(self, share: float, shares_left: float) -> float | None:
        """Seconds for the next part, out of those that remain, so that an overrun comes out of the later parts."""
        if self._seconds is None:
            return None
        left = self._seconds - min(_FINISHING_SHARE * self._seconds, _MOST_FINISHING_SECONDS) - self.spent
        return max(1.0, round(left * share / shares_left, 1))

    def save(self) -> None:
        self._book.spent = self.spent
        with atomic(self._path) as partial:
            partial.write_text(self._book.model_dump_json(), encoding="utf-8")

    def watching(self, progress: Progress, name: str) -> Progress:
        """`progress` under a method's name. It also notes the time spent, so that a kill does not refund it."""

        def watch(task: str, done: float, total: float) -> None:
            if self.spent - self._book.spent > _SECONDS_UNSAVED:
                self.save()
            progress(f"{name}: {task}", done, total)

        return watch
