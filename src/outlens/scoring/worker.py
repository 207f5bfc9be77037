"""What a Dask worker runs. It keeps one model and one open slide from task to task."""

import threading
from collections.abc import Callable
from contextlib import chdir, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

import torch

from outlens.errors import UsageError
from outlens.items.base import Cut
from outlens.model import Model
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.measuring import Measured
from outlens.scoring.options import ScoreOptions
from outlens.scoring.reading import Piece
from outlens.scoring.scorer import Scorer
from outlens.storage.model_folder import load_model

# torch spreads one task over the worker's cores, so a worker with many task threads takes them in turn.
_turn = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a worker knows of a run. Relative paths start at `directory`, and `run` alone tells two setups apart."""

    run: str
    directory: Path = field(compare=False)
    model_folder: Path = field(compare=False)
    fingerprint: str = field(compare=False)
    device: str = field(compare=False)
    threads: int | None = field(compare=False)
    options: ScoreOptions = field(compare=False)
    maps_folder: Path | None = field(compare=False)


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A call that is opaque to Dask, which would else search the cases for futures and show their paths in its logs."""

    function: Callable[..., object]
    setup: Setup
    arguments: tuple[object, ...]

    def __call__(self) -> object:
        directory = self.setup.directory
        with _turn, chdir(directory) if directory.is_dir() else nullcontext():
            return self.function(self.setup, *self.arguments)


def score_jobs(setup: Setup, jobs: list[Job]) -> list[CaseResult]:
    return list(_scorer(setup).score(jobs, lambda done: None))


def measure_tiles(setup: Setup, job: Job, start: int, stop: int) -> list[Measured | str]:
    scorer = _scorer(setup)
    try:
        cut = _slide(setup, job)
        items = cut.items(start, stop)
        pieces = []
        while batch := list(islice(items, scorer.reader.batch_size)):
            pieces.append(Piece(job, cut, batch))
    except Exception as error:
        return [job.cause(error)]
    return [scorer.measure([piece])[0] for piece in pieces]


def _scorer(setup: Setup) -> Scorer:
    if setup.threads is not None:
        torch.set_num_threads(setup.threads)
    return Scorer(_model(setup.model_folder, setup.fingerprint, setup.device), setup.options, setup.maps_folder)


@lru_cache(maxsize=1)
def _model(folder: Path, fingerprint: str, device: str) -> Model:
    if not folder.is_dir():
        raise UsageError(f"A worker cannot see the model at {folder}: a cluster needs a shared file system.")
    model = load_model(folder, device)
    if model.fingerprint != fingerprint:
        raise UsageError(f"The model that a worker found at {folder} is not the one that this run began with.")
    return model


@lru_cache(maxsize=1)
def _slide(setup: Setup, job: Job) -> Cut:
    return _scorer(setup).reader.open(job)
