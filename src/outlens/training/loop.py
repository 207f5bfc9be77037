"""The one training loop. It owns the budget, the data, the checkpoints and the choice of snapshot."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from outlens.errors import OutlensError, UsageError
from outlens.gans.base import Gan
from outlens.hardware import keep_freed_memory, pick_device
from outlens.progress import Progress, silent
from outlens.training import processes
from outlens.training.batches import Batches
from outlens.training.budget import Budget
from outlens.training.checkpoint import FILE_NAME, Place, RunState
from outlens.training.history import History
from outlens.training.samples import evaluating, save_sample_grid
from outlens.training.stage import Position, Stage

Judge = Callable[[Gan], float]

# How many of each there are to a stage.
CURVE_ROWS = 100
CHECKPOINTS = 20
SNAPSHOTS = 10

MAX_SECONDS_UNSAVED = 600
# A stage has diverged once this many steps in a row give a number that is past the limit or not finite.
DIVERGED_STEPS = 10
DIVERGED_VALUE = 1e12

log = logging.getLogger("outlens")


class DivergenceError(OutlensError):
    """Training has blown up, and going on would only spend the budget."""


def train(
    gan: Gan,
    stages: Sequence[Stage],
    images: NDArray[np.uint8],
    *,
    budget: Budget,
    folder: Path,
    seed: int = 0,
    device: torch.device | str = "auto",
    progress: Progress = silent,
    judge: Judge | None = None,
) -> History:
    """Train `gan` in place, stage by stage, and leave it on `device` in evaluation mode.

    Called again with the same `folder`, it goes on from the last checkpoint. Under torchrun, every process calls it.

    Args:
        images: [count, channels, side, side], perhaps a memmap, of any side.
        budget: A time is the total over all resumes.
        judge: Rates snapshots of the first stage. The lowest is kept, and later stages train on it.
    """
    started = time.monotonic()
    _check(gan, images, seed)
    device = processes.join(pick_device(device))
    keep_freed_memory()
    identity = {
        **asdict(gan.config),
        "stages": [[stage.name, stage.share] for stage in stages],
        "seed": seed,
        "number of images": len(images),
        "budget in images": budget.images,
    }
    state = RunState(gan=gan.train(), stages=list(stages), identity=identity)
    networks = nn.ModuleList([gan, *stages]).to(device)
    if processes.agree((folder / FILE_NAME).exists()):
        state.load(folder / FILE_NAME)
        log.info("Resuming after %.0f s of training.", state.history.seconds)
    processes.copy_from_first(networks)

    run = _Run(state, budget, folder, seed, progress, judge, origin=started - state.history.seconds)
    tuned = torch.backends.cudnn.flags(enabled=True, benchmark=True)
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad(), tuned:
        for stage in stages[state.place.stage :]:
            batches = Batches(images, resolution=gan.config.resolution, seed=seed, device=device, portion=stage.portion)
            with closing(batches):
                run.train_stage(stage, batches)
    gan.eval().zero_grad()
    return state.history


def _check(gan: Gan, images: NDArray[np.uint8], seed: int) -> None:
    if seed < 0:
        raise UsageError(f"The seed must be 0 or more, not {seed}.")
    if not len(images):
        raise UsageError("There are no images to train on.")
    first, channels = images[0], gan.config.channels
    if first.dtype != np.uint8 or first.shape != (channels, first.shape[-1], first.shape[-1]):
        raise UsageError(f"A training image must be uint8 [{channels}, side, side], not {first.dtype} {first.shape}.")


@dataclass
class _Run:
    """`origin` is the clock's reading at the start of the run, had it never been stopped."""

    state: RunState
    budget: Budget
    folder: Path
    seed: int
    progress: Progress
    judge: Judge | None
    origin: float

    def train_stage(self, stage: Stage, batches: Batches) -> None:
        place, history = self.state.place, self.state.history
        fraction = self._fraction() if place.step else 0.0
        recent: list[dict[str, float]] = []
        saved, wild_steps = history.seconds, 0
        while fraction < 1:
            recent.append(self._step(stage, batches, fraction))
            before, fraction = fraction, self._fraction()
            wild = [name for name, value in recent[-1].items() if not abs(value) < DIVERGED_VALUE]
            wild_steps = processes.agree(wild_steps + 1 if wild else 0)
            if wild_steps >= DIVERGED_STEPS or (wild_steps and fraction >= 1):
                raise _diverged(stage, place)
            if _passes(before, fraction, CURVE_ROWS):
                history.add_row(stage.name, recent)
                recent.clear()
            if place.stage == 0 and _passes(before, fraction, SNAPSHOTS):
                self._snapshot()
            due = _passes(before, fraction, CHECKPOINTS) or history.seconds - saved > MAX_SECONDS_UNSAVED
            if due and fraction < 1 and not wild_steps:
                self._save()
                saved = history.seconds
            self.progress(f"Training the {stage.name}", fraction, 1.0)
        self._finish(stage)

    def _step(self, stage: Stage, batches: Batches, fraction: float) -> dict[str, float]:
        place = self.state.place
        self._seed_torch(processes.rank())
        position = Position(step=place.step, images=place.images, fraction=fraction)
        count = stage.batch_size(position)
        numbers = stage.step(batches.take(place.images, count), position)
        place.step += 1
        place.images += count
        self.state.history.images[stage.name] = place.images
        return {name: value.item() for name, value in numbers.items()}

    def _seed_torch(self, rank: int) -> None:
        """From the place in the run alone, so that a checkpoint needs no random state."""
        place = self.state.place
        torch.manual_seed(int(np.random.SeedSequence((self.seed, place.stage, place.step, rank)).generate_state(1)[0]))

    def _read_clock(self) -> float:
        self.state.history.seconds = processes.agree(time.monotonic() - self.origin)
        return self.state.history.seconds

    def _fraction(self) -> float:
        """How much of the present stage's budget is spent."""
        place, now = self.state.place, self._read_clock()
        shares = [stage.share for stage in self.state.stages]
        if self.budget.images is not None:
            spent, allowed = float(place.images), max(1.0, round(self.budget.images * shares[place.stage] / shares[0]))
        else:
            # Deadlines count from the start of the run, so a stage that overruns shortens the next.
            deadline = self.budget.amount * sum(shares[: place.stage + 1]) / sum(shares)
            spent, allowed = now - place.began, deadline - place.began
        return spent / allowed if spent < allowed else 1.0

    def _snapshot(self) -> None:
        state, history, images = self.state, self.state.history, self.state.place.images
        history.samples.append(f"samples/{images:09d}.png")
        if processes.rank() == 0:
            save_sample_grid(state.gan, self.folder / history.samples[-1])
        if self.judge is None:
            return
        with evaluating(state.gan):
            rating = processes.agree(float(self.judge(state.gan)))
        if not math.isfinite(rating):
            return
        if all(rating < earlier["rating"] for earlier in history.ratings):
            state.best = {name: tensor.to("cpu", copy=True) for name, tensor in state.gan.state_dict().items()}
            history.chosen_images = images
        history.ratings.append({"images": images, "rating": rating})

    def _finish(self, stage: Stage) -> None:
        state = self.state
        if state.best:
            state.gan.load_state_dict(state.best)
            state.best = {}
        self._seed_torch(0)
        stage.finish()
        # Buffers that follow a process's own images, such as batch norm's, differ until now.
        processes.copy_from_first(state.gan)
        if not all(parameter.isfinite().all() for parameter in state.gan.parameters()):
            raise _diverged(stage, state.place)
        state.place = Place(stage=state.place.stage + 1, began=self._read_clock())
        self._save()

    def _save(self) -> None:
        self._read_clock()
        if processes.rank() == 0:
            self.state.save(self.folder / FILE_NAME)


def _passes(before: float, after: float, marks: int) -> bool:
    """Whether a step reaches the next of some evenly spaced marks."""
    return int(after * marks) > int(before * marks)


def _diverged(stage: Stage, place: Place) -> DivergenceError:
    return DivergenceError(
        f"Training the {stage.name} diverged after {place.images:,} images: fit again with another --seed, and "
        "--overwrite."
    )
