"""`outlens evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from outlens.cli import import_torch
from outlens.cli import options as shared
from outlens.cli.console import say, show_progress
from outlens.errors import UsageError


def command(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A model's folder or, with --outcomes, one that `outlens score` wrote."),
    ],
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="With --outcomes, the cases to score.")
    ] = None,
    normal: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Normal cases that the fit never saw. May be repeated.")
    ] = None,
    anomalous: Annotated[
        list[str] | None, typer.Option(metavar="NAME=DIR...", help="Named sets of anomalous cases.")
    ] = None,
    output: shared.OptionalOutput = None,
    outcomes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV or .xlsx table of each case's downstream quality.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The quality's heading or letter.")] = None,
    case_column: Annotated[str | None, typer.Option(metavar="NAME", help="The cases' heading or letter.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")] = None,
    better: Annotated[
        Literal["higher", "lower"] | None, typer.Option(help="Which way is good, if the heading does not tell.")
    ] = None,
    fails_at: Annotated[
        str | None, typer.Option(metavar="VALUE", help="A case worse than this has failed. For Dice, 0.8 by default.")
    ] = None,
    catch: Annotated[
        float, typer.Option(metavar="SHARE", help="The failures that the suggested rate is to catch.")
    ] = 0.9,
    masks: shared.Masks = None,
    label: shared.Label = None,
    mpp: shared.Mpp = None,
    annotations: shared.Annotations = None,
    include: shared.Include = None,
    exclude: shared.Exclude = None,
    projector: shared.Projector = None,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
) -> None:
    """Measure a model on labelled sets, or check that its score finds a downstream model's failures.

    \b
    outlens evaluate MODEL --normal DIR --anomalous NAME=DIR... -o OUT
    outlens evaluate MODEL INPUT... --outcomes dice.csv -o OUT
    outlens evaluate SCORED --outcomes dice.csv

    Prints the results; with -o, also writes metrics.json and figures. Exits with 1 if a case could not be judged.
    """
    from outlens.cli.evaluation_text import show_evaluation
    from outlens.evaluation.outcomes.options import OutcomeOptions
    from outlens.evaluation.scored import is_scoring_folder

    table = OutcomeOptions(
        column=column,
        case_column=case_column,
        sheet=sheet,
        better=better,
        fails_at=fails_at,
        catch=catch,
    )
    if outcomes is None and table != OutcomeOptions():
        raise UsageError("--column, --case-column, --sheet, --better, --fails-at and --catch need --outcomes.")
    cut = shared.cut_options(
        masks=masks, label=label, mpp=mpp, annotations=annotations, include=include, exclude=exclude
    )
    if is_scoring_folder(model):
        from outlens.evaluation.outcomes.run import evaluate_scored

        if outcomes is None or inputs or normal or anomalous or projector or cut != shared.cut_options():
            raise UsageError(f"{model} holds scores, not a model, so it takes --outcomes and nothing to score.")
        evaluation = evaluate_scored(model, outcomes, outcome_options=table, output=output, overwrite=overwrite)
    else:
        sets, unlabelled = _sort_arguments(anomalous or [], inputs or [])
        with show_progress() as progress:
            import_torch()
            from outlens.evaluation.evaluate import evaluate
            from outlens.storage.model_folder import load_model

            evaluation = evaluate(
                load_model(model, device),
                normal=normal or None,
                anomalous=sets,
                inputs=unlabelled or None,
                outcomes=outcomes,
                outcome_options=table,
                cut=cut,
                projector=projector,
                output=output,
                progress=progress,
                overwrite=overwrite,
            )
    show_evaluation(evaluation)
    if output:
        say(f"The results are in {output}.")
    if evaluation.errors:
        raise typer.Exit(1)


def _sort_arguments(anomalous: list[str], arguments: list[str]) -> tuple[dict[str, list[Path]], list[Path]]:
    """An option takes one value, so further NAME=DIR after --anomalous arrive among the arguments."""
    further = [text for text in arguments if anomalous and "=" in text and not Path(text).exists()]
    sets: dict[str, list[Path]] = {}
    for text in (*anomalous, *further):
        name, _, path = text.partition("=")
        if not (name and path):
            raise UsageError(f"--anomalous takes NAME=DIR, not {text!r}.")
        # Not every shell expands a tilde after an equals sign.
        sets.setdefault(name, []).append(Path(path).expanduser())
    return sets, [Path(text) for text in arguments if text not in further]
