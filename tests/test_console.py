import errno
import logging
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from outlens.cli import console
from outlens.cli.app import COMMANDS, app
from outlens.errors import CaseError, UsageError


def run(function):
    single = typer.Typer()
    single.command()(console.guarded(function))
    return CliRunner().invoke(single, [])


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (UsageError("No such model."), 2, "Error: No such model.\n"),
        (CaseError("Truncated."), 1, "Error: Truncated.\n"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "The disk is full"),
        (PermissionError(errno.EACCES, "Permission denied", "out"), 1, "Permission denied: out."),
        (KeyboardInterrupt(), 130, "Interrupted."),
        (KeyError("oops"), 1, "unexpected KeyError"),
    ],
)
def test_a_failure_is_one_line_and_a_status(error, status, said):
    def command():
        raise error

    result = run(command)
    assert (result.exit_code, result.stderr.count("\n")) == (status, 1)
    assert said in result.stderr


def test_users_text_is_neither_markup_nor_an_escape(monkeypatch):
    # Kept from pytest's own log, whose workers cannot send an undecodable name.
    monkeypatch.setattr(logging.getLogger("outlens"), "propagate", False)
    name = "[bold]a[/b]:smile:\x1b[2J\udcff"

    def command():
        logging.getLogger("outlens.readers").warning(name)
        console.say(name)
        console.show_table([name], [[name]])

    output = run(command).output
    assert output.count(r"[bold]a[/b]:smile:\x1b[2J\udcff") == 4


def test_piped_progress_is_a_line_now_and_then(monkeypatch, capsys):
    clock = iter(range(100))
    monkeypatch.setattr(console, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with console.show_progress() as progress:
        for done in range(1, 26):
            progress("Scoring", done, 25)
    assert capsys.readouterr().err.splitlines() == ["Scoring: 8%", "Scoring: 48%", "Scoring: 88%"]


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "outlens", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pydantic", "matplotlib"}
    assert all(name.replace("_", "-") in result.stdout for name in COMMANDS)


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output.startswith("outlens 0.")
