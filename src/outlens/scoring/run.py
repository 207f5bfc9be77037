"""A whole scoring run: inputs to a `Result` and, if asked, to an output folder that survives a kill."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from outlens.errors import UsageError
from outlens.inputs import Inputs, find_cases
from outlens.model import Model
from outlens.outputs.folder import STATE
from outlens.outputs.summary import Summary
from outlens.progress import Progress, silent
from outlens.readers.cases import Discovery, Skipped
from outlens.results import CaseResult
from outlens.scoring.jobs import HIDDEN, scrub
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import score_cases
from outlens.scoring.result import Result
from outlens.scoring.writing import MAPS, OUTPUTS, score_into
from outlens.wording import which_case

log = logging.getLogger("outlens")

_ERRORS_LOGGED = 10


def score(
    model: Model,
    inputs: Inputs,
    *,
    output: str | Path | None = None,
    options: ScoreOptions | None = None,
    progress: Progress = silent,
    overwrite: bool = False,
    keep: bool = True,
) -> Result:
    """Score every case under `inputs`.

    Args:
        output: Where to write the tables, maps and report. Without it nothing is kept on disk.
        options: By default, maps are made only if there is an output folder.
        overwrite: Replace files that are in the way, and an unfinished run with other settings.
        keep: Return the cases. Without them, memory does not grow with the number of items.
    """
    options = options or ScoreOptions(maps=output is not None)
    folder = None if output is None else Path(output)
    if folder is not None and model.folder is not None and folder.resolve() == model.folder.resolve():
        raise UsageError(f"{folder} is the model's own folder: write the results to another.")
    own = [] if folder is None else [folder / name for name in (STATE, *OUTPUTS)]
    with find_cases(inputs, options.cut, progress, own=own, called="the input" if options.anonymous else None) as found:
        summary = _begin(model, found, options)
        calibration = model.calibrations.get(summary.projector)
        kept: list[CaseResult] = []

        def take(result: CaseResult) -> None:
            summary.add(result, calibration)
            log_error(result, summary.errors)
            if keep:
                kept.append(replace(result, pictures=(), overview=None))

        if folder is None:
            maps_folder = _score_in_memory(model, found, options, progress, take)
        else:
            score_into(folder, model, found, options, progress, take=take, summary=summary, overwrite=overwrite)
            maps_folder = folder / MAPS if options.maps else None
    if summary.drift:
        log.warning(summary.drift)
    result = Result(cases=tuple(kept), summary=summary, columns=model.columns, output=folder, maps_folder=maps_folder)
    if folder is None and maps_folder is not None:
        weakref.finalize(result, shutil.rmtree, maps_folder, ignore_errors=True)
    return result


def _score_in_memory(
    model: Model, found: Discovery, options: ScoreOptions, progress: Progress, take: Callable[[CaseResult], None]
) -> Path | None:
    """Returns the temporary folder of the maps, if they were asked for."""
    maps_folder = Path(tempfile.mkdtemp(prefix="outlens-maps-")) if options.maps else None
    results = score_cases(model, found.cases, replace(options, report=False), progress, maps_folder=maps_folder)
    try:
        with closing(results):
            for result in results:
                take(result)
    except BaseException:
        if maps_folder is not None:
            shutil.rmtree(maps_folder, ignore_errors=True)
        raise
    return maps_folder


def _begin(model: Model, found: Discovery, options: ScoreOptions) -> Summary:
    skipped = found.skipped
    if options.anonymous:
        skipped = tuple(Skipped(HIDDEN, scrub(entry.reason, [entry.path])) for entry in skipped)
    projector = options.projector or model.projector
    summary = Summary(projector=projector, calibrated=projector in model.calibrations, skipped=skipped)
    if not summary.calibrated:
        log.warning(
            f"This model is not calibrated for the projector {projector}, so p_value and flagged stay empty. "
            f"To get them, run outlens calibrate with --projector {projector}."
        )
    return summary


def log_error(result: CaseResult, errors: int) -> None:
    """`errors` counts the run's so far, this one included."""
    if result.status == "error" and errors <= _ERRORS_LOGGED:
        log.warning("%s: %s", which_case(result.path, result.case), result.message)
    elif result.status == "error" and errors == _ERRORS_LOGGED + 1:
        log.warning("More cases could not be judged: each has its cause in the results.")
