"""Argument parsing and progress only."""

import gc
import importlib
import io
import sys
import time

_began: float | None = None


def main() -> None:
    global _began
    _began = time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name need not fit the console's encoding.
    from outlens.cli.app import app

    try:
        app(prog_name="outlens")
    finally:
        gc.freeze()  # Or Python would search all of PyTorch's objects for garbage as it exits.


def import_torch() -> None:
    """A sixth of its import is the collector's, looking for garbage among objects that all stay."""
    if "torch" not in sys.modules:
        gc.disable()
        try:
            importlib.import_module("torch")
        finally:
            gc.freeze()
            gc.enable()


def start_time() -> float:
    """When the command began, on `time.monotonic`'s clock: before its imports, or now if `main` did not start it."""
    return time.monotonic() if _began is None else _began
