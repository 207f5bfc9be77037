"""`outlens fit`."""

from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import options as shared
from outlens.cli import start_time
from outlens.cli.console import say, show_progress


def command(
    normal: Annotated[
        list[Path], typer.Argument(metavar="NORMAL...", help="Normal images, scans or slides: files, folders or zips.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model's folder.")],
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="pathology or liver-ct; or a paper's method: s2-anogan, f-anogan, pg-anogan, stylegan2-ct. "
            "By default, a general one that suits the data.",
        ),
    ] = None,
    budget: shared.Budget = None,
    false_alarm_rate: Annotated[float, typer.Option(metavar="RATE", help="The share of normal input to flag.")] = 0.05,
    seed: shared.Seed = 0,
    window: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LEVEL WIDTH", help="The window, in Hounsfield units.")
    ] = None,
    mpp: Annotated[
        float | None, typer.Option(metavar="X", help="Microns per pixel of the patches, and so of slides' tiles.")
    ] = None,
    masks: shared.Masks = None,
    label: shared.Label = None,
    annotations: shared.Annotations = None,
    include: shared.Include = None,
    exclude: shared.Exclude = None,
    slide_mpp: Annotated[
        float | None, typer.Option(metavar="X", help="Of slides that do not state their own, if it is not --mpp.")
    ] = None,
    size: Annotated[int | None, typer.Option(metavar="PIXELS", help="The side that images are brought to.")] = None,
    projector: shared.Projector = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="A timm model to describe images with, in place of ResNet-18.")
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="PATH", help="First weights: a model, or an official StyleGAN2 .pkl.")
    ] = None,
    calibrate_only: Annotated[
        bool, typer.Option("--calibrate-only", help="Keep the generator of --start-from as it is.")
    ] = False,
    inception: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The standard Inception weights, to choose snapshots by FID.")
    ] = None,
    keep_images: Annotated[
        bool, typer.Option("--keep-images", help="Show some normal images in the model card.")
    ] = False,
    device: shared.Device = "auto",
    fast: Annotated[bool, typer.Option("--fast", help="Train in bf16 if possible; compile on a GPU.")] = False,
    micro_batch: Annotated[
        int | None, typer.Option(metavar="N", help="The most images that one process trains on at once.")
    ] = None,
    overwrite: shared.Overwrite = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be trained, and stop.")] = False,
) -> None:
    """Learn what normal images look like, and set the threshold on patients that training never saw.

    Keep each patient's images in a sub-folder. Repeat an interrupted command to finish it.
    """
    started = start_time()
    from outlens.training.budget import Budget

    length = None if budget is None else Budget.parse(budget)
    cut = shared.cut_options(
        masks=masks, label=label, mpp=slide_mpp or mpp, annotations=annotations, include=include, exclude=exclude
    )
    from outlens.fitting import run
    from outlens.outputs.promise import promise
    from outlens.settings import FitOptions
    from outlens.storage.model_folder import CARD
    from outlens.training import processes

    options = FitOptions(
        preset=preset,
        budget=length,
        false_alarm_rate=false_alarm_rate,
        seed=seed,
        window=window,
        mpp=mpp,
        size=size,
        projector=projector,
        backbone=backbone,
        start_from=start_from,
        calibrate_only=calibrate_only,
        inception=inception,
        keep_images=keep_images,
        device=device,
        fast=fast,
        micro_batch=micro_batch,
        cut=cut,
    )
    if dry_run:
        say("\n".join(run.dry_run(normal, options)))
        return
    with show_progress() as progress:
        model = run.fit(normal, output, options, progress, overwrite=overwrite, started=started)
    if processes.rank() == 0:
        say("\n".join(promise(model, model.projector)))
        say(f"The model is in {output}: open {output / CARD}")
