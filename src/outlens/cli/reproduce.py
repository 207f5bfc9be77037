"""outlens reproduce"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import start_time
from outlens.cli.console import say, show_progress, show_table
from outlens.cli.options import Budget, Device, Output, Overwrite, Seed
from outlens.errors import UsageError


class Paper(StrEnum):
    pathology = "pathology"
    ct = "ct"


def command(
    paper: Annotated[Paper, typer.Argument(metavar="pathology|ct", help="Whose experiment to run.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder with train/, test/normal/ and test/<set>/.")],
    output: Output,
    budget: Budget = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Projector steps, whatever the budget.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Test on at most so many images in all.")] = None,
    size: Annotated[int | None, typer.Option(metavar="N", help="The GANs' resolution, whatever the budget.")] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A model or an official .pkl to start the StyleGAN2 from.")
    ] = None,
    no_train: Annotated[bool, typer.Option("--no-train", help="Test the generator of --start-from as it is.")] = False,
    inception: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The standard Inception weights, to choose a snapshot by FID.")
    ] = None,
    note: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A remark to keep with the results.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Run a paper's whole experiment, and print its figures beside ours.

    The budget covers the whole run, and may cut the projector's steps and sample the test images. Repeat the command
    to go on after an interruption.
    """
    if no_train and start_from is None:
        raise UsageError("--no-train tests the generator of --start-from, which was not given.")
    from outlens.evaluation.reproduce.run import ReproduceOptions, reproduce
    from outlens.evaluation.reproduce.tables import LEGEND, departures, findings, make_tables
    from outlens.settings import FitOptions
    from outlens.training import budget as budgets

    fit = FitOptions(
        budget=None if budget is None else budgets.Budget.parse(budget),
        size=size,
        start_from=start_from,
        calibrate_only=no_train,
        inception=inception,
        seed=seed,
        device=device,
    )
    options = ReproduceOptions(fit=fit, steps=steps, sample=sample, notes=tuple(note or ()))
    with show_progress() as progress:
        metrics = reproduce(paper.value, data, output, options, progress, overwrite=overwrite, started=start_time())
    say(f"{LEGEND}\n")
    for table in make_tables(metrics):
        show_table(table.columns, table.rows, title=table.title)
    lists = {"Notes": list(findings(metrics))} | departures(metrics)
    for title, lines in lists.items():
        if lines:
            say("\n  - ".join([f"{title}:", *lines]) + "\n")
    say(f"Tables and figures: {output / 'summary.html'}")
    if metrics["errors"]:
        raise typer.Exit(1)
