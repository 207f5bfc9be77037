"""Reading, measuring and judging in one process. A cluster's workers run the same steps."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from outlens.items.base import Cut
from outlens.model import Model
from outlens.progress import Progress, silent
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.journal import Journal
from outlens.scoring.judging import Tally, failed
from outlens.scoring.lanes import in_lanes
from outlens.scoring.measuring import Measured, Measurer
from outlens.scoring.options import ScoreOptions
from outlens.scoring.reading import Piece, Reader, Watch

Advance = Callable[[float], None]
"""Called with the number of cases done, which a part of a scan or a slide makes fractional."""


class Scorer:
    def __init__(
        self,
        model: Model,
        options: ScoreOptions,
        maps_folder: Path | None,
        journal: Journal | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.maps_folder = maps_folder if options.maps else None
        self.measure = Measurer(
            model=model,
            projector=options.projector or model.projector,
            maps=self.maps_folder is not None,
            pictures=options.report,
        )
        self.reader = Reader(model.preprocessing, options.cut, self.measure.batch_size, watch)
        self._journal = journal

    def score(self, jobs: Iterable[Job], advance: Advance) -> Generator[CaseResult]:
        done = self._journal.items_done if self._journal else lambda job: 0
        tally: Tally | None = None
        # The other projectors' batches last too long to go without progress, or to wait for after Ctrl-C.
        quick = self.measure.projector == "encoder" and self.measure.model.device.type == "cpu"

        def measure(batch: list[Piece]) -> tuple[list[Piece], dict[int, Measured | str]]:
            lost = current.job if (current := tally) and current.failure else None
            filled = [piece for piece in batch if piece.items and piece.job is not lost]
            found = self.measure(filled, silent if quick else _within(batch, advance))
            return batch, dict(zip(map(id, filled), found, strict=True))

        with (
            closing(self.reader.batches(jobs, done)) as batches,
            closing(in_lanes(measure, batches) if quick else (measure(batch) for batch in batches)) as results,
        ):
            for batch, measured in results:
                for piece in batch:
                    if piece.cut is None:
                        yield failed(piece.job, piece.failure)
                        continue
                    tally = tally or self.begin(piece.job, piece.cut)
                    if outcome := piece.failure or measured.get(id(piece)):
                        self.add(tally, outcome)
                    if piece.last:
                        result, tally = tally.finish(), None
                        yield result
                advance(_span(piece)[1])

    def begin(self, job: Job, cut: Cut) -> Tally:
        """A case's tally, with the items that an interrupted run had measured."""
        tally = Tally(job, cut, self.measure, self.maps_folder)
        for measured in self._journal.items(job) if self._journal else ():
            tally.add(measured)
        return tally

    def add(self, tally: Tally, outcome: Measured | str) -> None:
        tally.add(outcome)
        if self._journal and isinstance(outcome, Measured) and not tally.failure and tally.done < len(tally.cut):
            kept = [picture for picture in tally.pictures if picture.item >= outcome.start]
            self._journal.add_items(tally.job, replace(outcome, pictures=kept))


def _span(piece: Piece) -> tuple[float, float]:
    """How many cases are done before a piece, and after it."""
    number = piece.job.number
    if piece.cut is None or not piece.items:
        return number + 1, number + 1
    return number + piece.items[0].index / len(piece.cut), number + (piece.items[-1].index + 1) / len(piece.cut)


def _within(batch: list[Piece], advance: Advance) -> Progress:
    """One batch of the papers' projector takes minutes, so its own progress moves the run's."""
    before, after = _span(batch[0])[0], _span(batch[-1])[1]
    return lambda task, done, total: advance(before + (after - before) * done / total)
