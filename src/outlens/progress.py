"""How long work tells its caller where it stands. Notes and warnings go to the `outlens` logger."""

from collections.abc import Callable

Progress = Callable[[str, float, float], None]
"""Called with the task in hand, how much of it is done, and its total."""


def silent(task: str, done: float, total: float) -> None:
    """The progress of a caller who does not watch."""
