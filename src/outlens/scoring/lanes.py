"""Two batches at a time, each on half of PyTorch's threads.

With one batch on all of them, the cores wait whenever Python runs, and for each other whenever a file is decoded.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

LANES = 2
# OpenMP keeps a number for each thread, but PyTorch gives the last one that was set to all new threads.
_SHARING = threading.Lock()


def in_lanes(work: Callable[[T], R], batches: Iterator[T]) -> Generator[R]:
    """As `map`, in order. A lone batch keeps all the threads."""
    with _SHARING:
        threads = torch.get_num_threads()
    first = list(islice(batches, LANES)) if threads >= LANES else []
    if len(first) < LANES:
        yield from map(work, chain(first, batches))
        return
    pool = _start(threads)
    try:
        pending: deque[Future[R]] = deque(pool.submit(work, first.pop(0)) for _ in range(LANES))
        for batch in batches:
            pending.append(pool.submit(work, batch))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start(threads: int) -> ThreadPoolExecutor:
    pool, together = ThreadPoolExecutor(LANES, "outlens-lane"), threading.Barrier(LANES)

    def take_a_share(lane: int) -> None:
        torch.get_num_threads()  # A thread's first use of PyTorch would else undo the next line.
        torch.set_num_threads((threads + lane) // LANES)
        together.wait(timeout=60)

    with _SHARING:
        list(pool.map(take_a_share, range(LANES)))
        torch.set_num_threads(threads)
    return pool
