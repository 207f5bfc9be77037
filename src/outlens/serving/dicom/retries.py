"""When to try again: after a wait that doubles with each failure, and without end."""

import time

FIRST_SECONDS = 1.0
LONGEST_SECONDS = 300.0


class Retries:
    def __init__(self) -> None:
        self._failed: dict[str, tuple[float, float]] = {}

    def is_due(self, name: str) -> bool:
        return name not in self._failed or time.monotonic() >= sum(self._failed[name])

    def fail(self, name: str) -> float:
        """Returns the wait."""
        wait = min(2 * self._failed[name][1], LONGEST_SECONDS) if name in self._failed else FIRST_SECONDS
        self._failed[name] = (time.monotonic(), wait)
        return wait

    def succeed(self, name: str) -> None:
        self._failed.pop(name, None)
