"""What the commands print. Results go to standard output; progress, notes and errors go to standard error.

rich is imported only when it draws, so that `--help` stays quick.
"""

import functools
import logging
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, ParamSpec

import typer

from outlens.errors import OutlensError, UsageError
from outlens.files import is_disk_full
from outlens.progress import Progress

P = ParamSpec("P")

SECONDS_BETWEEN_LINES = 10.0
# Control characters, marks that reorder text, and the stand-ins for a file name's undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Text that a terminal shows and does not obey."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(text: object = "") -> None:
    """Print a result."""
    print(plain(text), flush=True)


def note(text: object) -> None:
    """Print a remark, above the progress bar if there is one."""
    print(plain(text), file=sys.stderr, flush=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(plain(title)) if title else None, title_justify="left", box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(Text(plain(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal, and a plain line now and then anywhere else."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    ) as display:
        bar, shown = display.add_task("Starting", total=None), ""

        def update(task: str, done: float, total: float) -> None:
            nonlocal bar, shown
            if task != shown:
                display.remove_task(bar)
                bar, shown = display.add_task(plain(task), total=total or None), task
            display.update(bar, completed=done, total=total or None)

        yield update


class _ProgressLines:
    def __init__(self) -> None:
        self._due = time.monotonic() + SECONDS_BETWEEN_LINES / 5

    def __call__(self, task: str, done: float, total: float) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + SECONDS_BETWEEN_LINES
            note(f"{task}: {min(done / total, 1):.0%}" if total else task)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """Show the `outlens` logger while a command runs, and end each failure with one sentence and its exit status."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        logger, handler = logging.getLogger("outlens"), _Notes()
        level = logger.level
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            command(*args, **kwargs)
        except (typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            note("Interrupted. Repeat the command to go on.")
            raise typer.Exit(130) from None
        except Exception as error:
            _fail(error)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    return run


def _fail(error: Exception) -> NoReturn:
    if os.environ.get("OUTLENS_TRACEBACK"):
        note("".join(traceback.format_exception(error)))
    note(f"Error: {_explain(error)}")
    raise typer.Exit(2 if isinstance(error, UsageError) else 1) from error


def _explain(error: Exception) -> str:
    if isinstance(error, OutlensError):
        return str(error)
    if is_disk_full(error):
        return "The disk is full: make room, then repeat the command to go on."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    return f"An unexpected {type(error).__name__} ({error}); set OUTLENS_TRACEBACK=1 to see where it arose."
