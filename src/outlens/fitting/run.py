"""A whole fit: survey the normals, make a plan, claim the folder, and take the steps."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import torch

from outlens.errors import UsageError
from outlens.fitting import timing
from outlens.fitting.identity import identity
from outlens.fitting.inputs import find_normals
from outlens.fitting.plan import make_plan
from outlens.fitting.steps import Steps
from outlens.fitting.training import Job, build_model, build_stages, load_start, train_model
from outlens.hardware import pick_device
from outlens.inputs import Inputs
from outlens.items.fingerprint import Fingerprint
from outlens.items.survey import survey
from outlens.model import Model
from outlens.outputs.folder import claim
from outlens.outputs.model_card.card import write_card
from outlens.presets import Preset, find_preset, general_preset
from outlens.progress import Progress, silent
from outlens.readers.cases import Case
from outlens.settings import FitOptions
from outlens.storage.model_folder import CARD, MODEL_FILES, load_model
from outlens.training import processes

log = logging.getLogger("outlens")


def fit(
    inputs: Inputs,
    folder: str | Path,
    options: FitOptions,
    progress: Progress = silent,
    *,
    overwrite: bool = False,
    started: float | None = None,
) -> Model:
    """Fit a model on normal input and save it in `folder`. Called again, it goes on from where it was stopped.

    Args:
        overwrite: Replace a finished model, an unfinished fit with other settings, or files in the way.
        started: When a time budget began, on `time.monotonic`'s clock. By default, now.
    """
    started, folder = time.monotonic() if started is None else started, Path(folder)
    named, device = _named_preset(options), processes.join(pick_device(options.device))
    if options.start_from is not None and options.start_from.resolve() == folder.resolve():
        raise UsageError("--start-from names the output folder: write the new model to another.")
    if processes.rank() > 0:
        return _help_first_process(folder, options, device)
    with find_normals(inputs, options.cut, progress, folder=folder) as found:
        run = _prepare(found, named, options, device, progress)
        fingerprint = Fingerprint.of(run.cases, options.cut, progress)
        settings = identity(run.preset, run.options, run.cases, fingerprint)
        with claim(
            folder, command="fit", settings=settings, outputs=MODEL_FILES, spare=[CARD], overwrite=overwrite
        ) as held:
            if held.state == "finished":
                log.info("%s already holds this very fit.", folder)
                processes.agree(None)
                model = load_model(folder, str(device))
                if not options.experiment and not (folder / CARD).exists():
                    write_card(folder / CARD, model)
            else:
                model = run.carry_out(folder, held.work, fingerprint, started)
    processes.agree(None)
    return model


def dry_run(inputs: Inputs, options: FitOptions, progress: Progress = silent) -> list[str]:
    """What `fit` would do, a sentence a line. It writes nothing."""
    named, device = _named_preset(options), pick_device(options.device)
    with find_normals(inputs, options.cut, progress) as found:
        run = _prepare(found, named, options, device, progress)
        return [*run.announce(), *(f"Unlike the paper: {departure}" for departure in run.plan.departures)]


def _named_preset(options: FitOptions) -> Preset | None:
    return None if options.preset is None else find_preset(options.preset)


def _help_first_process(folder: Path, options: FitOptions, device: torch.device) -> Model:
    if (job := processes.agree(cast(Job | None, None))) is not None:
        model = build_model(job.plan, load_start(options, job.plan.settings.gan.channels), options.seed)
        train_model(model.to(device), build_stages(model, options.seed), job, options, silent)
    processes.agree(None)
    return load_model(folder, str(device))


def _prepare(
    found: Sequence[Case],
    named: Preset | None,
    options: FitOptions,
    device: torch.device,
    progress: Progress,
) -> Steps:
    """All that can refuse a call without touching the output folder."""
    looked_at = survey(found)
    preset = named or general_preset(looked_at, windowed=options.window is not None)
    if options.budget is None and preset.length.seconds is not None:
        options = replace(options, budget=preset.length)
    if options.inception is not None and not preset.snapshots:
        raise UsageError(f"--inception rates snapshots, which the preset {preset.settings.preset} does not choose.")
    start = load_start(options, preset.channels_for(looked_at))
    plan = make_plan(preset, options, looked_at, device, None if start is None else start.config)
    cases, tiles = timing.readable_in_time(found, options.budget, options.seed)
    return Steps(preset, options, plan, start, len(found), cases, tiles, device, progress)
