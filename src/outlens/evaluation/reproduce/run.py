"""One experiment from end to end: for each method a fit, then the test images, all inside one budget."""

import json
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from outlens.errors import UsageError
from outlens.evaluation.reproduce import pacing
from outlens.evaluation.reproduce.dataset import LabelledImage, open_test_images
from outlens.evaluation.reproduce.experiments import EXPERIMENTS, Experiment, Method
from outlens.evaluation.reproduce.ledger import Ledger, MethodRecord
from outlens.evaluation.reproduce.measuring import Measured, measure
from outlens.evaluation.reproduce.writing import OUTPUTS, write_results
from outlens.fitting.run import dry_run, fit
from outlens.items.fingerprint import Fingerprint
from outlens.model import Model
from outlens.outputs.folder import claim
from outlens.presets import find_preset
from outlens.progress import Progress, silent
from outlens.readers.discover import discover
from outlens.scoring.options import ScoreOptions
from outlens.settings import FitOptions
from outlens.training.budget import Budget

FEWEST_A_SET = 2
"""So many images of each set are measured even if the budget is then overrun, so that no cell is empty."""

log = logging.getLogger("outlens")


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions:
    """
    Attributes:
        fit: Its budget covers the whole run. Its starting weights and Inception weights are for the StyleGAN2.
        steps: The projector's steps. None leaves them to the budget.
        sample: The most test images, over all sets. None leaves them to the budget.
        notes: What the user wants said beside the results.
    """

    fit: FitOptions = field(default_factory=FitOptions)
    steps: int | None = None
    sample: int | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, value in (("--steps", self.steps), ("--sample", self.sample)):
            if value is not None and value < 1:
                raise UsageError(f"{name} must be at least 1, not {value}.")


def reproduce(
    name: str,
    data: Path,
    output: Path,
    options: ReproduceOptions,
    progress: Progress = silent,
    *,
    overwrite: bool = False,
    started: float | None = None,
) -> dict[str, Any]:
    """Run a paper's experiment, or go on with it, and return what `metrics.json` holds.

    Args:
        started: When a time budget began, on `time.monotonic`'s clock. By default, now.
    """
    started = time.monotonic() if started is None else started
    if name not in EXPERIMENTS:
        raise UsageError(f"The experiment must be one of {', '.join(EXPERIMENTS)}, not {name!r}.")
    if any(output.resolve().is_relative_to((data / part).resolve()) for part in ("train", "test")):
        raise UsageError(f"The output {output} lies among the images: choose another folder.")
    budget = options.fit.budget
    progress("Finding the images", 0, 0)
    with open_test_images(data, options.fit.seed) as images:
        if options.fit.start_from or options.fit.inception:
            # Refuse them now, and not after the other methods have been trained.
            dry_run(data / "train", replace(options.fit, preset=EXPERIMENTS[name].methods[-1].preset))
        settings = {"the experiment": name, **_identity(data, images, options, progress)}
        outputs = (*OUTPUTS, "models")
        with claim(output, command="reproduce", settings=settings, outputs=outputs, overwrite=overwrite) as held:
            if held.state == "finished":
                log.info("%s already holds this very run.", output)
                return json.loads((output / "metrics.json").read_bytes())
            ledger = Ledger(held.work / "ledger.json", seconds=budget.seconds if budget else None, started=started)
            return _Run(EXPERIMENTS[name], data, images, options, output, held.work, ledger, progress).carry_out()


def _identity(
    data: Path, images: Sequence[LabelledImage], options: ReproduceOptions, progress: Progress
) -> dict[str, object]:
    with discover([data / "train"], progress=progress) as found:
        train = Fingerprint.of(found.cases, progress=progress).digest
    labelled = [replace(image.case, name=f"{image.set}/{image.case.name}") for image in images]
    test = Fingerprint.of(labelled, progress=progress).digest
    fit = options.fit
    return {
        "--seed": fit.seed,
        "train/": f"{len(found.cases)} cases with checksum {train[:12]}",
        "test/": f"{len(images)} images in {', '.join(sorted({i.set for i in images}))} with checksum {test[:12]}",
        "--budget": fit.budget and str(fit.budget),
        "--size": fit.size,
        "--start-from": fit.start_from,
        "--no-train": fit.calibrate_only,
        "--inception": fit.inception,
        "--steps": options.steps,
        "--sample": options.sample,
        "--note": options.notes,
    }


@dataclass
class _Run:
    experiment: Experiment
    data: Path
    images: list[LabelledImage]
    options: ReproduceOptions
    output: Path
    work: Path
    ledger: Ledger
    progress: Progress

    def carry_out(self) -> dict[str, Any]:
        methods, results, budget = self.experiment.methods, {}, self.options.fit.budget
        for place, method in enumerate(methods):
            record = self.ledger.record(method.preset)
            if record.facts is None:
                later = sum(other.fit_share + other.score_share for other in methods[place + 1 :])
                progress = self.ledger.watching(self.progress, method.name)
                model = self._fit(method, record, later, progress)
                self._score(model, method, record, later, progress)
                record.facts = _facts(model, record)
                self.ledger.save()
            results[method.preset] = Measured.load(self.work / method.preset, self.images)
        self.progress("Writing the tables and figures", 0, 0)
        run = {
            "budget": budget and str(budget),
            "seed": self.options.fit.seed,
            "methods": {method.preset: self.ledger.record(method.preset).facts for method in methods},
            "notes": list(self.options.notes),
        }
        return write_results(self.output, self.experiment, results, self.images, run)

    def _fit(self, method: Method, record: MethodRecord, later: float, progress: Progress) -> Model:
        share = method.fit_share
        record.fit_seconds = record.fit_seconds or self.ledger.allowance(share, share + method.score_share + later)
        self.ledger.save()
        options = replace(self.options.fit, preset=method.preset, experiment=True)
        if record.fit_seconds is not None:
            options = replace(options, budget=Budget(seconds=record.fit_seconds))
        if method is not self.experiment.methods[-1]:
            options = replace(options, start_from=None, calibrate_only=False, inception=None)
        if options.start_from is None:
            options = replace(options, size=options.size or self.experiment.size)
        return fit(self.data / "train", self.output / "models" / method.preset, options, progress)

    def _score(self, model: Model, method: Method, record: MethodRecord, later: float, progress: Progress) -> None:
        projector = find_preset(method.preset).settings.projector
        seconds = self.ledger.allowance(method.score_share, method.score_share + later)
        if record.scoring_until is None and seconds is not None:
            record.scoring_until = self.ledger.spent + seconds
        fewest = FEWEST_A_SET * len({image.set for image in self.images})
        images = self.images[: max(fewest, self.options.sample or len(self.images))]
        chunk = pacing.group_size(model)
        if projector == "paper":
            record.steps = record.steps or self._choose_steps(model, record, len(images), max(fewest, chunk))
            model.settings = replace(model.settings, projection=replace(model.settings.projection, steps=record.steps))
            log.info("Projecting with %d steps an image.", record.steps)
        if (allowed := self._image_steps_allowed()) and not self.options.sample:
            images = images[: max(fewest, allowed // (record.steps or 1))]
        self.ledger.save()
        measure(
            model,
            images,
            ScoreOptions(projector=projector, maps=False),
            self.work / method.preset,
            chunk=chunk,
            fewest=fewest,
            seconds_left=lambda: (record.scoring_until or math.inf) - self.ledger.spent,
            progress=progress,
        )

    def _image_steps_allowed(self) -> int | None:
        """A budget in images also buys that many projector steps, which keeps the run repeatable."""
        return self.options.fit.budget.images if self.options.fit.budget else None

    def _choose_steps(self, model: Model, record: MethodRecord, images: int, fewest: int) -> int:
        most = model.settings.projection.steps
        if self.options.steps or self.options.fit.budget is None:
            return self.options.steps or most
        image_steps: float = self._image_steps_allowed() or 0
        if record.scoring_until is not None:
            record.seconds_an_image_step = pacing.seconds_an_image_step(model)
            image_steps = max(0.0, record.scoring_until - self.ledger.spent) / record.seconds_an_image_step
        fewest = images if self.options.sample else fewest
        return pacing.choose_steps(image_steps, images=images, most=most, fewest_images=fewest)


def _facts(model: Model, record: MethodRecord) -> dict[str, Any]:
    paper = find_preset(model.settings.preset).settings
    # The model's own default projector is a fast one, but the experiment scores with the paper's.
    departures = [line for line in model.info["departures"] if not line.startswith("The projector is")]
    if record.steps not in (None, paper.projection.steps):
        departures.append(f"The projector takes {record.steps} steps, not {paper.projection.steps:,}.")
    return {
        "projector": paper.projector,
        "projector_steps": record.steps,
        "seconds_an_image_step": record.seconds_an_image_step,
        "resolution": model.settings.gan.resolution,
        "training": model.info["training"],
        "data": model.info["data"],
        "problems": model.info["health"]["problems"],
        "departures": departures,
    }
