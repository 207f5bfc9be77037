"""The `outlens` command. Each sub-command is the function `command` of the module of its name."""

from importlib import import_module
from typing import Annotated

import typer

from outlens.cli.console import guarded, say

COMMANDS = [
    "demo",
    "fit",
    "score",
    "evaluate",
    "serve",
    "calibrate",
    "inspect",
    "extract",
    "reproduce",
    "fetch",
    "gpu_check",
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"outlens {version('outlens')}")
        raise typer.Exit


@app.callback()
def _outlens(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """An input guard for medical-imaging AI: learn what normal images look like, then flag and map what differs.

    Start with `outlens demo`. This is research software, not a medical device.
    """


for _name in COMMANDS:
    app.command(_name.replace("_", "-"))(guarded(import_module(f"outlens.cli.{_name}").command))
