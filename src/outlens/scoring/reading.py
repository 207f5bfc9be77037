"""Cases to batches of items, read in threads while the model works on earlier ones."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TypeVar

from outlens.errors import CaseError
from outlens.items.base import Cut, CutOptions, Item
from outlens.items.cutting import open_cut
from outlens.items.preprocessing import Preprocessing
from outlens.scoring.jobs import Job

T = TypeVar("T")

BATCHES_AHEAD = 2
_IMAGES_A_TASK = 16
_MOST_THREADS = 8

Watch = Callable[[Job, Item], None]
"""Sees each item as it is read, in whichever thread reads it."""


@dataclass(frozen=True)
class Piece:
    """Consecutive items of one case, or the failure that ended its reading."""

    job: Job
    cut: Cut | None
    items: list[Item] = field(default_factory=list)
    last: bool = False
    failure: str = ""


@dataclass(frozen=True)
class Reader:
    preprocessing: Preprocessing
    options: CutOptions
    batch_size: int
    watch: Watch | None = None

    def open(self, job: Job) -> Cut:
        cut = open_cut(job.case, self.preprocessing, self.options)
        if not len(cut):
            cut.close()
            raise CaseError("It holds nothing to score.")
        return cut

    def batches(self, jobs: Iterable[Job], done: Callable[[Job], int]) -> Generator[list[Piece]]:
        """Small cases share a batch, and large ones span many. `done` says how many leading items to pass over."""
        return _read_ahead(self._pack(self._all_pieces(jobs, done)))

    def _pieces(self, job: Job, start: int) -> Iterator[Piece]:
        cut = None
        try:
            cut = self.open(job)
            items = cut.items(start)
            for first in range(start, len(cut), self.batch_size):
                batch = list(islice(items, self.batch_size))
                if self.watch:
                    for item in batch:
                        self.watch(job, item)
                yield Piece(job, cut, batch, last=first + self.batch_size >= len(cut))
            if start >= len(cut):
                yield Piece(job, cut, last=True)
        except Exception as error:
            yield Piece(job, cut, last=True, failure=job.cause(error))

    def _all_pieces(self, jobs: Iterable[Job], done: Callable[[Job], int]) -> Generator[Piece]:
        for kind, alike in groupby(jobs, lambda job: job.case.kind):
            if kind == "image":
                yield from self._images(alike)
            else:
                for job in alike:
                    yield from self._pieces(job, done(job))

    def _images(self, jobs: Iterator[Job]) -> Iterator[Piece]:
        def decode(group: list[Job]) -> list[Piece]:
            return [piece for job in group for piece in self._pieces(job, 0)]

        threads = max(1, min((os.cpu_count() or 1) // 2, _MOST_THREADS))
        with ThreadPoolExecutor(threads, "outlens-decode") as pool:
            pending: deque[Future[list[Piece]]] = deque()
            while group := list(islice(jobs, _IMAGES_A_TASK)):
                pending.append(pool.submit(decode, group))
                if len(pending) > threads:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    def _pack(self, pieces: Generator[Piece]) -> Generator[list[Piece]]:
        """A scan's or a slide's piece is a batch by itself, so that only a few of them are ever open."""
        batch: list[Piece] = []
        with closing(pieces):
            for piece in pieces:
                alone = piece.job.case.kind in ("volume", "slide")
                if batch and alone:
                    yield batch
                    batch = []
                batch.append(piece)
                if alone or len(batch) >= self.batch_size:
                    yield batch
                    batch = []
        if batch:
            yield batch


def _read_ahead(source: Generator[T]) -> Generator[T]:
    pool = ThreadPoolExecutor(1, "outlens-read")
    try:
        pending = deque(pool.submit(next, source, None) for _ in range(BATCHES_AHEAD))
        while (value := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, source, None))
            yield value
    finally:
        pool.shutdown(cancel_futures=True)
        source.close()
