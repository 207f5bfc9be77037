"""The time that a fit has taken, over all its attempts."""

import json
import time
from pathlib import Path

from outlens.files import write_json
from outlens.progress import Progress

_SECONDS_UNSAVED = 1.0


class Clock:
    """It notes its reading in each step, and an attempt that comes to that step again goes on from there.

    So the work that was kept counts against a time budget, and the start-up that a resume repeats does not.

    Attributes:
        started: When the fit began, on `time.monotonic`'s clock, had it never been stopped.
    """

    def __init__(self, file: Path, started: float) -> None:
        self.started, self._file = started, file
        self._readings: dict[str, float] = json.loads(file.read_bytes()) if file.exists() else {}

    def enter(self, step: str) -> None:
        if step in self._readings:
            self.started = time.monotonic() - self._readings[step]
        self._note(step)

    def follow(self, step: str, progress: Progress) -> Progress:
        """Enter a step, and go on noting the time whenever the returned progress is called."""
        self.enter(step)

        def noting(task: str, done: float, total: float) -> None:
            if time.monotonic() - self.started - self._readings[step] >= _SECONDS_UNSAVED:
                self._note(step)
            progress(task, done, total)

        return noting

    def count_training(self, seconds: float) -> None:
        """The loop's checkpoint keeps the `seconds` of every attempt since the step `training` was entered."""
        self.started = min(self.started, time.monotonic() - self._readings["training"] - seconds)

    def _note(self, step: str) -> None:
        self._readings[step] = time.monotonic() - self.started
        write_json(self._file, self._readings)
