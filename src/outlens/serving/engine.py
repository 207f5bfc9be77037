"""The server's one model, and the one thread that scores with it, in the order in which work was handed in."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from outlens.outputs.summary import Summary
from outlens.progress import Progress
from outlens.readers.cases import Skipped
from outlens.results import CaseResult
from outlens.scoring.options import ScoreOptions

if TYPE_CHECKING:
    from outlens.model import Model

T = TypeVar("T")


class StoppedError(Exception):
    """The server is stopping, or nobody waits for this result any more."""


class Engine:
    """One piece of work at a time bounds the memory, and torch spreads each over the cores."""

    def __init__(self, model: "Model", options: ScoreOptions) -> None:
        self.model, self.options = model, options
        self.projector = options.projector or model.projector
        self.calibration = model.calibrations.get(self.projector)
        self.stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1, "outlens-score")

    def submit(self, work: Callable[[Progress], T], abandoned: threading.Event | None = None) -> Future[T]:
        """`work` is given a progress callback, which raises `StoppedError` once it should end."""

        def check(task: str, done: float, total: float) -> None:
            if self.stopping.is_set() or (abandoned and abandoned.is_set()):
                raise StoppedError

        def run() -> T:
            check("Waiting", 0, 0)
            return work(check)

        return self._thread.submit(run)

    def summary(self, skipped: tuple[Skipped, ...]) -> tuple[Summary, Callable[[CaseResult], None]]:
        """An empty summary, and the function that counts a result in it."""
        summary = Summary(projector=self.projector, calibrated=self.calibration is not None, skipped=skipped)
        return summary, lambda result: summary.add(result, self.calibration)

    def close(self) -> None:
        self.stopping.set()
        self._thread.shutdown()
