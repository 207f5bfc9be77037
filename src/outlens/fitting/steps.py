"""The steps of a fit that has its plan and its folder: read, split, learn, train, check, calibrate and save."""

import logging
import math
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
from outlens.fitting.clock import Clock
from outlens.fitting.departures import length_departure
from outlens.fitting.inputs import describe_cases, spread_sample
from outlens.fitting.learning import CrossFitted, learn_neighbours, learn_residuals
from outlens.fitting.measuring import seconds_to_calibrate
from outlens.fitting.plan import Plan
from outlens.fitting.split import Split, split_by_patient
from outlens.fitting.training import Job, build_model, build_stages, train_model
from outlens.gans.base import Gan
from outlens.items.cache import ItemStore
from outlens.items.fingerprint import Fingerprint
from outlens.model import Model
from outlens.outputs.model_card.card import PAIRS, write_card
from outlens.presets import Preset
from outlens.progress import Progress
from outlens.readers.cases import Case
from outlens.settings import FitOptions
from outlens.storage.model_folder import CARD, save_model
from outlens.training import processes
from outlens.training.history import History
from outlens.wording import duration

log = logging.getLogger("outlens")


@dataclass
class Steps:
    preset: Preset
    options: FitOptions
    plan: Plan
    start: Gan | None
    cases_found: int
    cases: Sequence[Case]
    tiles: int
    device: torch.device
    progress: Progress

    def announce(self) -> list[str]:
        lines = [f"Normal input: {self._cases_read()}.", self.plan.describe()]
        if self.plan.budget is not None and self.plan.budget.images is not None:
            lines.append(sizing.estimate(self.plan.settings, self.plan.budget, self.device))
        return lines

    def carry_out(self, folder: Path, work: Path, fingerprint: Fingerprint, started: float) -> Model:
        # A time budget sizes the networks for the machine, and a resume must keep that size on any other.
        if (kept_plan := work / "plan.json").exists():
            self.plan = TypeAdapter(Plan).validate_json(kept_plan.read_bytes())
        plan, options = self.plan, self.options
        for line in self.announce():
            log.info(line)
        model = build_model(plan, self.start, options.seed).to(self.device)
        write_json(kept_plan, asdict(plan))
        clock = Clock(work / "clock.json", started)
        progress = clock.follow("preparing", self.progress)
        store = ItemStore.build(
            self.cases,
            plan.preprocessing,
            options.cut,
            work / "items",
            progress,
            max_tiles=self.tiles,
            seed=options.seed,
            fingerprint=fingerprint,
        )
        split = self._split(store)
        cross_fitted = learn_neighbours(
            model, store.pixels, split, work / "learning", budget=options.budget, seed=options.seed, progress=progress
        )
        allowed = timing.seconds_until_saving(model, options.budget)
        history = self._train(model, store, split, clock, allowed, work / "training")
        self._check(model, store, split, history)
        learn_residuals(model, store.pixels, split)
        self._calibrate(model, store, split, cross_fitted, clock, allowed, work / "calibration.safetensors")
        if not options.experiment:
            shown = spread_sample(store.pixels, split.held_out, PAIRS) if options.keep_images else None
            write_card(folder / CARD, model, shown)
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

    def _train(
        self, model: Model, store: ItemStore, split: Split, clock: Clock, allowed: float, folder: Path
    ) -> History:
        """It leaves time to calibrate within the seconds `allowed`."""
        budget, options = self.plan.budget, self.options
        reserve = 0 if options.experiment else seconds_to_calibrate(model, store.pixels, len(split.held_out))
        if reserve > 600 and math.isinf(allowed):
            log.info("Calibrating will take about %s more.", duration(reserve))
        if budget is None:
            processes.agree(None)
            return History()
        # Before the time left is reckoned, as the first optimiser takes seconds to import PyTorch's compiler.
        stages = build_stages(model, options.seed)
        clock.enter("training")
        if budget.seconds is not None:
            budget = timing.training_budget(budget.seconds, clock.started + allowed, reserve)
        job = Job(
            plan=self.plan,
            budget=budget,
            pixels_file=Path(str(cast(np.memmap, store.pixels).filename)),
            chosen=split.train,
            samples=sizing.snapshot_samples(self.plan.settings, budget, self.device),
            folder=folder,
        )
        history = train_model(model, stages, processes.agree(job), options, self.progress)
        clock.count_training(history.seconds)
        return history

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
        clock: Clock,
        allowed: float,
        journal: Path,
    ) -> None:
        progress = clock.follow("calibrating", self.progress)
        measured = calibrate(
            model,
            store.pixels,
            split.held_out,
            patient=split.patient,
            scan=split.scan,
            projector=model.projector,
            rate=self.options.false_alarm_rate,
            progress=progress,
            seed=self.options.seed,
            deadline=-math.inf if self.options.experiment else clock.started + allowed,
            cross_fitted=cross_fitted,
            journal=journal,
        )
        if self.options.experiment:
            # The few items that were measured give the scores and the maps a scale, and promise nothing.
            model.calibrations.clear()
        facts.record_calibration(model, model.projector, store, measured)
