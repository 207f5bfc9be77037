"""`outlens demo`."""

from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import options as shared
from outlens.cli.console import say, show_progress, show_table


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")] = Path(
        "outlens-demo"
    ),
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
) -> None:
    """Fit a model on generated slices, score new ones with faults drawn in, and write a report."""
    with show_progress() as progress:
        from outlens.demo.run import NORMAL_PREFIX, run_demo

        result = run_demo(output, progress, device=device, overwrite=overwrite)
    normal = [case for case in result.cases if case.case.startswith(NORMAL_PREFIX)]
    faulty = [case for case in result.cases if not case.case.startswith(NORMAL_PREFIX)]
    verdicts = {True: "flagged", False: "missed", None: "not judged"}
    show_table(("Fault", "Verdict", "Signal"), [(case.case, verdicts[case.flagged], case.signal) for case in faulty])
    say(f"{sum(bool(case.flagged) for case in normal)} of {len(normal)} normal slices were flagged.")
    say(f"Open {output / 'report.html'}")
    if result.summary.errors:
        raise typer.Exit(1)
