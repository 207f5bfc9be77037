"""Scoring on Dask: images in groups, a scan a task, and each slide's tiles shared among the workers."""

import logging
import os
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import dask
import torch
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from outlens.errors import OutlensError, UsageError
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.judging import Tally, failed
from outlens.scoring.options import ScoreOptions
from outlens.scoring.scorer import Advance, Scorer
from outlens.scoring.worker import Setup, Task, measure_tiles, score_jobs

log = logging.getLogger("outlens")

BATCHES_A_TASK = 2
TASKS_A_WORKER = 3
CONNECT_SECONDS = 15
_LOOPBACK = "127.0.0.1"
# A terminal sends Ctrl-C to every process. The command takes it, and closes its workers.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
_CRASHED = "Every worker that tried it died."


@dataclass(frozen=True)
class _Cases:
    jobs: list[Job]
    future: Future


@dataclass(frozen=True)
class _Tiles:
    tally: Tally
    future: Future


def score_on_cluster(
    scorer: Scorer, jobs: Iterator[Job], options: ScoreOptions, advance: Advance
) -> Generator[CaseResult]:
    """The results of `scorer.score`, in the same order. Dask gives a dead worker's tasks to the others."""
    setup = _setup(scorer, options)
    with _connect(options) as client:
        run = _Run(client, setup, scorer)
        pending: deque[_Cases | _Tiles | Tally | CaseResult] = deque()
        steps = run.submit(jobs)
        try:
            while True:
                room = TASKS_A_WORKER * max(1, len(client.nthreads())) - len(pending)
                pending.extend(islice(steps, max(0, room)))
                if not pending:
                    return
                yield from run.collect(pending.popleft(), advance)
        except (CancelledError, ConnectionError, CommClosedError) as error:
            raise OutlensError("The cluster's scheduler was lost: repeat the command to go on.") from error


@dataclass(frozen=True)
class _Run:
    client: Client
    setup: Setup
    scorer: Scorer

    def submit(self, jobs: Iterator[Job]) -> Iterator[_Cases | _Tiles | Tally | CaseResult]:
        """Submit a task at each step. A slide's tally follows its tiles, and marks their end."""
        size = BATCHES_A_TASK * self.scorer.reader.batch_size
        for kind, alike in groupby(jobs, lambda job: job.case.kind):
            while group := list(islice(alike, size if kind == "image" else 1)):
                if kind == "slide":
                    yield from self._submit_tiles(group[0], size)
                else:
                    yield self._submit_cases(group)

    def collect(self, step: _Cases | _Tiles | Tally | CaseResult, advance: Advance) -> Iterator[CaseResult]:
        match step:
            case CaseResult():
                yield step
            case Tally():
                yield step.finish()
            case _Tiles(tally, future):
                for outcome in _outcome(future) or [_CRASHED]:
                    self.scorer.add(tally, outcome)
                advance(tally.job.number + tally.done / len(tally.cut))
            case _Cases(jobs, future):
                if results := _outcome(future):
                    yield from results
                elif len(jobs) == 1:
                    yield failed(jobs[0], _CRASHED)
                else:
                    # One of them kills its worker: halve until it stands alone.
                    for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]):
                        yield from self.collect(self._submit_cases(half), advance)
                advance(jobs[-1].number + 1)

    def _submit_cases(self, jobs: list[Job]) -> _Cases:
        return _Cases(jobs, self._submit(score_jobs, jobs))

    def _submit_tiles(self, job: Job, size: int) -> Iterator[_Tiles | Tally | CaseResult]:
        try:
            cut = self.scorer.reader.open(job)
        except Exception as error:
            yield failed(job, job.cause(error))
            return
        tally = self.scorer.begin(job, cut)
        for start in range(tally.done, len(cut), size):
            if not tally.failure:
                yield _Tiles(tally, self._submit(measure_tiles, job, start, min(start + size, len(cut))))
        yield tally

    def _submit(self, function: Callable[..., object], *arguments: object) -> Future:
        return self.client.submit(Task(function, self.setup, arguments), key=f"outlens-{uuid.uuid4().hex}")


def _outcome(future: Future) -> Any:
    """The task's result, or None if it kept killing its worker."""
    try:
        return future.result()
    except KilledWorker:
        return None


def _setup(scorer: Scorer, options: ScoreOptions) -> Setup:
    model = scorer.measure.model
    if model.folder is None:
        raise UsageError("Workers load the model from its folder: save it before scoring on a cluster.")
    return Setup(
        run=uuid.uuid4().hex,
        directory=Path.cwd(),
        model_folder=model.folder.absolute(),
        fingerprint=model.fingerprint,
        device=str(model.device) if options.workers else "auto",
        threads=max(1, torch.get_num_threads() // options.workers) if options.workers else None,
        options=options,
        maps_folder=scorer.maps_folder,
    )


@contextmanager
def _connect(options: ScoreOptions) -> Iterator[Client]:
    with ExitStack() as stack:
        address = stack.enter_context(_local_cluster(options.workers)) if options.workers else options.scheduler
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UsageError(f"No Dask scheduler answers at {options.scheduler or address}.") from error
        if not client.nthreads():
            log.info("The cluster has no workers yet: waiting for one.")
        yield client


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    # Dask starts an HTTP server beside each process even without a dashboard, so leave those nothing to serve.
    # It would also set its workers' thread counts in this process's own environment.
    quiet: dict[str, list] = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    environment = dict(os.environ)
    try:
        with (
            dask.config.set(quiet),
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                memory_limit=0,
                preload=[_IGNORE_CTRL_C],
                silence_logs=logging.CRITICAL,
            ) as cluster,
        ):
            yield cluster
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
