"""`outlens score`."""

from typing import Annotated

import typer

from outlens.cli import import_torch
from outlens.cli import options as shared
from outlens.cli.console import say, show_progress


def command(
    model: shared.ModelFolder,
    inputs: shared.Inputs,
    output: shared.Output,
    masks: shared.Masks = None,
    label: shared.Label = None,
    mpp: shared.Mpp = None,
    annotations: shared.Annotations = None,
    include: shared.Include = None,
    exclude: shared.Exclude = None,
    no_maps: Annotated[bool, typer.Option("--no-maps", help="Write no anomaly maps.")] = False,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.html.")] = False,
    anonymous: Annotated[bool, typer.Option("--anonymous", help="Replace paths and names with case numbers.")] = False,
    projector: shared.Projector = None,
    device: shared.Device = "auto",
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Score in N processes on this machine.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Score on a running Dask cluster.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Say whether, and where, new images are unlike the normal ones.

    Writes scores.csv, cases.csv, maps/ and report.html. Repeat an interrupted command to finish it.
    Exits with 0 if every case was judged, flagged or not; 1 if some could not be; 2 for a wrong call.
    """
    import_torch()
    from outlens.scoring.options import ScoreOptions

    options = ScoreOptions(
        cut=shared.cut_options(
            masks=masks, label=label, mpp=mpp, annotations=annotations, include=include, exclude=exclude
        ),
        projector=projector,
        maps=not no_maps,
        report=not no_report,
        anonymous=anonymous,
        workers=workers,
        scheduler=scheduler,
    )
    with show_progress() as progress:
        from outlens.scoring.run import score
        from outlens.storage.model_folder import load_model

        summary = score(
            load_model(model, device),
            inputs,
            output=output,
            options=options,
            progress=progress,
            overwrite=overwrite,
            keep=False,
        ).summary
    say(summary)
    say(f"The results are in {output}" + ("." if no_report else f": open {output / 'report.html'}"))
    if summary.errors:
        raise typer.Exit(1)
