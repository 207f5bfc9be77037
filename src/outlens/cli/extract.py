"""`outlens extract`."""

from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import options as shared
from outlens.cli.console import say, show_progress, show_table
from outlens.errors import UsageError


def command(
    inputs: shared.Inputs,
    output: shared.Output,
    anomalous: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="Anomalous cases, for test/NAME. May be repeated.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="The images' side. By default the slices' own, or 64 for slides.")
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Write colour input as grey.")] = False,
    window: Annotated[
        tuple[float, float], typer.Option(metavar="LEVEL WIDTH", help="The window, in Hounsfield units.")
    ] = (50.0, 350.0),
    masks: shared.Masks = None,
    label: shared.Label = None,
    patch_mpp: Annotated[float, typer.Option(metavar="X", help="Microns per pixel of the patches.")] = 1.0,
    mpp: shared.Mpp = None,
    max_patches: Annotated[int, typer.Option(metavar="N", help="The most patches of one slide in one set.")] = 2000,
    annotations: shared.Annotations = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="An annotation class that is anomalous. By default, all.")
    ] = None,
    exclude: shared.Exclude = None,
    annotated_set: Annotated[str, typer.Option(metavar="NAME", help="The test set of annotated regions.")] = "tumour",
    annotated_only: Annotated[
        bool, typer.Option("--annotated-only", help="Leave out slides that have no annotation file.")
    ] = False,
    test_share: Annotated[float, typer.Option(metavar="SHARE", help="The share of patients to test on.")] = 0.2,
    patient_pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="What names the patient in a file's name.")
    ] = None,
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
) -> None:
    """Cut scans or slides into a data set of PNGs, split by patient.

    INPUT is normal, but for its annotated regions. Writes train/, test/normal/, test/SET/ and manifest.csv, as
    `outlens reproduce` takes them. Exits with 1 if some cases could not be read; sources.csv says which.
    """
    from outlens.extraction.options import ExtractOptions
    from outlens.extraction.run import extract

    sets: dict[str, tuple[Path, ...]] = {}
    for entry in anomalous or ():
        name, _, path = entry.partition("=")
        if not path:
            raise UsageError(f"--anomalous takes NAME=PATH, not {entry!r}.")
        sets[name] = (*sets.get(name, ()), Path(path).expanduser())
    options = ExtractOptions(
        cut=shared.cut_options(
            masks=masks, label=label, mpp=mpp, annotations=annotations, include=include, exclude=exclude
        ),
        anomalous=sets,
        annotated_set=annotated_set,
        annotated_only=annotated_only,
        size=size,
        grey=grey,
        window=window,
        patch_mpp=patch_mpp,
        max_patches=max_patches,
        test_share=test_share,
        patient_pattern=patient_pattern,
        seed=seed,
    )
    with show_progress() as progress:
        made = extract(inputs, output, options, progress, overwrite=overwrite)
    show_table(("Folder", "Images"), made.counts.items())
    how = made.preprocessing
    say(f"The images are in {output}, at {how.size} x {how.size} pixels.")
    if how.window:
        say(f"Fit on them with --window {how.window[0]:g} {how.window[1]:g}, so that the model can score raw scans.")
    if how.mpp:
        say(f"Fit on them with --mpp {how.mpp:g}, so that the model can score slides.")
    if made.errors:
        say(f"{made.errors} of the cases could not be read in full: see {output / 'sources.csv'}")
        raise typer.Exit(1)
