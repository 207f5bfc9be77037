"""`outlens calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import options as shared
from outlens.cli.console import say, show_progress


def command(
    model: shared.ModelFolder,
    normal: Annotated[
        list[Path] | None, typer.Argument(metavar="[NORMAL...]", help="Normal input that the fit never saw.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="NEW", help="Write a new model, and leave MODEL as it is.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="The share of normal input to flag. By default, as before.")
    ] = None,
    projector: shared.Projector = None,
    masks: shared.Masks = None,
    label: shared.Label = None,
    mpp: shared.Mpp = None,
    annotations: shared.Annotations = None,
    include: shared.Include = None,
    exclude: shared.Exclude = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
) -> None:
    """Reset a model's threshold on a new site's normals, or for a new rate, with no retraining."""
    cut = shared.cut_options(
        masks=masks, label=label, mpp=mpp, annotations=annotations, include=include, exclude=exclude
    )
    from outlens.fitting.recalibrating import recalibrate
    from outlens.outputs.promise import promise
    from outlens.storage import publishing
    from outlens.storage.model_folder import CARD, load_model

    loaded = load_model(model, device)
    in_place = output is None or output.resolve() == model.resolve()
    folder = output or model
    if in_place:
        publishing.check_writable(folder)
    else:
        publishing.check_free(folder, overwrite=overwrite)
    with show_progress() as progress:
        recalibrate(loaded, normal or None, rate=false_alarm_rate, projector=projector, cut=cut, progress=progress)
    if in_place:
        publishing.update(loaded, folder)
    else:
        publishing.publish(loaded, folder, overwrite=overwrite)
    say("\n".join(promise(loaded, projector or loaded.projector)))
    say(f"The model is in {folder}: open {folder / CARD}")
