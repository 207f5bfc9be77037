"""A whole fit: survey, plan, read, split, train, check, calibrate and save."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from pydantic import TypeAdapter

from outlens.errors import UsageError
from outlens.files import write_json
from outlens.fitting import facts, health, sizing, timing
from outlens.fitting.calibrating import calibrate
from outlens.fitting.departures import length_departure
from outlens.fitting.identity import identity
from outlens.fitting.inputs import Inputs, describe_cases, find_normals, spread_sample
from outlens.fitting.learning import CrossFitted, learn_neighbours, learn_residuals
from outlens.fitting.measuring import seconds_an_item
from outlens.fitting.plan import Plan, make_plan
from outlens.fitting.split import Split, split_by_patient
from outlens.fitting.training import Job, build_model, load_start, train_model
from outlens.gans.base import Gan
from outlens.hardware import pick_device
from outlens.items.cache import ItemStore
from outlens.items.fingerprint import Fingerprint
from outlens.items.survey import survey
from outlens.model import Model
from outlens.outputs.folder import claim
from outlens.presets import Preset, find_preset, general_preset
from outlens.progress import Progress, silent
from outlens.readers.cases import Case
from outlens.settings import FitOptions
from outlens.storage.model_folder import MODEL_FILES, load_model, save_model
from outlens.storage.publishing import write_card
from outlens.training import processes
from outlens.training.history import History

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
        run = _prepare(found, named, options, device, progress, started)
        fingerprint = Fingerprint.of(run.cases, options.cut, progress)
        settings = identity(run.preset, run.options, run.cases, fingerprint)
        with claim(folder, command="fit", settings=settings, outputs=MODEL_FILES, overwrite=overwrite) as held:
            if held.state == "finished":
                log.info("%s already holds this very fit.", folder)
                processes.agree(None)
                model = load_model(folder, str(device))
            else:
                model = run.carry_out(folder, held.work, fingerprint)
    processes.agree(None)
    return model


def dry_run(inputs: Inputs, options: FitOptions, progress: Progress = silent) -> list[str]:
    """What `fit` would do, a sentence a line. It writes nothing."""
    named, device = _named_preset(options), pick_device(options.device)
    with find_normals(inputs, options.cut, progress) as found:
        run = _prepare(found, named, options, device, progress, time.monotonic())
        return [*run.announce(), *(f"Unlike the paper: {departure}" for departure in run.plan.departures)]


def _named_preset(options: FitOptions) -> Preset | None:
    return None if options.preset is None else find_preset(options.preset)


def _help_first_process(folder: Path, options: FitOptions, device: torch.device) -> Model:
    if (job := processes.agree(cast(Job | None, None))) is not None:
        model = build_model(job.plan, load_start(options, job.plan.settings.gan.channels), options.seed)
        train_model(model.to(device), job, options, silent)
    processes.agree(None)
    return load_model(folder, str(device))


def _prepare(
    found: Sequence[Case],
    named: Preset | None,
    options: FitOptions,
    device: torch.device,
    progress: Progress,
    started: float,
) -> "_Run":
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
    return _Run(preset, options, plan, start, len(found), cases, tiles, device, progress, started)


@dataclass
class _Run:
    preset: Preset
    options: FitOptions
    plan: Plan
    start: Gan | None
    cases_found: int
    cases: Sequence[Case]
    tiles: int
    device: torch.device
    progress: Progress
    started: float

    def announce(self) -> list[str]:
        lines = [f"Normal input: {self._cases_read()}.", self.plan.describe()]
        if self.plan.budget is not None and self.plan.budget.images is not None:
            lines.append(sizing.estimate(self.plan.settings, self.plan.budget, self.device))
        return lines

    def carry_out(self, folder: Path, work: Path, fingerprint: Fingerprint) -> Model:
        # A time budget sizes the networks for the machine, and a resume must keep that size on any other.
        if (kept_plan := work / "plan.json").exists():
            self.plan = TypeAdapter(Plan).validate_json(kept_plan.read_bytes())
        plan, options = self.plan, self.options
        for line in self.announce():
            log.info(line)
        model = build_model(plan, self.start, options.seed).to(self.device)
        write_json(kept_plan, asdict(plan))
        store = ItemStore.build(
            self.cases,
            plan.preprocessing,
            options.cut,
            work / "items",
            self.progress,
            max_tiles=self.tiles,
            seed=options.seed,
            fingerprint=fingerprint,
        )
        split = self._split(store)
        cross_fitted = learn_neighbours(
            model, store.pixels, split, budget=options.budget, seed=options.seed, progress=self.progress
        )
        history, deadline = self._train(model, store, split, work / "training")
        self._check(model, store, split, history)
        learn_residuals(model, store.pixels, split)
        self._calibrate(model, store, split, cross_fitted, deadline, work / "calibration.safetensors")
        if options.calibrate:
            shown = spread_sample(store.pixels, split.held_out, 8) if options.keep_images else None
            write_card(model, folder, shown)
        save_model(model, folder)
        return model

    def _cases_read(self) -> str:
        sampled = f" (a sample of the {self.cases_found:,} found, for want of time)"
        return describe_cases(self.cases) + (sampled if len(self.cases) < self.cases_found else "")

    def _split(self, store: ItemStore) -> Split:
        split = split_by_patient(store.patient, store.scan, rate=self.options.false_alarm_rate, seed=self.options.seed)
        if not any(np.any(item != store.pixels[0]) for item in store.pixels):
            raise UsageError("The normal images are all the same once they are windowed and resized.")
        if self.plan.budget is None:
            return Split(train=split.train[:0], held_out=np.arange(len(store)), patient=split.patient, scan=split.scan)
        return split

    def _train(self, model: Model, store: ItemStore, split: Split, folder: Path) -> tuple[History, float]:
        """Returns too the time by which calibration must end."""
        budget, deadline = self.plan.budget, math.inf
        calibration_seconds = (
            len(split.held_out) * seconds_an_item(model, store.pixels) if self.options.calibrate else 0
        )
        if self.options.budget is not None and (seconds := self.options.budget.seconds) is not None:
            deadline = timing.calibration_deadline(model, seconds, self.started)
            budget = budget and timing.training_budget(seconds, deadline, calibration_seconds)
        elif calibration_seconds > 600:
            log.info("Calibrating will take about %s more.", timing.in_words(calibration_seconds))
        if budget is None:
            processes.agree(None)
            return History(), deadline
        job = Job(
            plan=self.plan,
            budget=budget,
            pixels_file=Path(str(cast(np.memmap, store.pixels).filename)),
            chosen=split.train,
            samples=sizing.snapshot_samples(self.plan.settings, budget, self.device),
            folder=folder,
        )
        return train_model(model, processes.agree(job), self.options, self.progress), deadline

    def _check(self, model: Model, store: ItemStore, split: Split, history: History) -> None:
        images_seen = 0 if self.options.calibrate_only else next(iter(history.images.values()))
        state = health.check_health(
            model.gan,
            spread_sample(store.pixels, split.train if len(split.train) else split.held_out, 2 * health.ITEMS),
            spread_sample(store.pixels, split.held_out, health.ITEMS),
            settled=self.start is not None or images_seen >= health.SETTLING_IMAGES,
        )
        if self.plan.budget is None and self.options.start_from and self.options.start_from.is_file():
            state = replace(state, problems=("The imported networks have no encoder: use only the projector paper.",))
        for problem in state.problems:
            log.warning(problem)
        model.curves = history.curves
        model.info = facts.fit_facts(
            model,
            self.options,
            data=facts.data_facts(store, split.train, cases=self._cases_read()),
            history=history,
            health=state,
            departures=[*self.plan.departures, *length_departure(self.preset, images_seen)],
        )

    def _calibrate(
        self,
        model: Model,
        store: ItemStore,
        split: Split,
        cross_fitted: CrossFitted | None,
        deadline: float,
        journal: Path,
    ) -> None:
        measured = calibrate(
            model,
            store.pixels,
            split.held_out,
            patient=split.patient,
            scan=split.scan,
            projector=model.projector,
            rate=self.options.false_alarm_rate,
            progress=self.progress,
            seed=self.options.seed,
            deadline=deadline if self.options.calibrate else -math.inf,
            cross_fitted=cross_fitted,
            journal=journal,
        )
        if not self.options.calibrate:
            # The few items that were measured give the scores and the maps a scale, and promise nothing.
            model.calibrations.clear()
        facts.record_calibration(model, model.projector, store, measured)
