"""The one scoring path, which the library, the command line, the server and `evaluate` all call."""

from collections.abc import Generator, Sequence
from pathlib import Path

from outlens.errors import require
from outlens.model import Model
from outlens.progress import Progress, silent
from outlens.readers.cases import Case
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.journal import Journal
from outlens.scoring.options import ScoreOptions
from outlens.scoring.reading import Watch
from outlens.scoring.scorer import Scorer


def score_cases(
    model: Model,
    cases: Sequence[Case],
    options: ScoreOptions,
    progress: Progress = silent,
    *,
    maps_folder: Path | None = None,
    first: int = 0,
    journal: Journal | None = None,
    watch: Watch | None = None,
) -> Generator[CaseResult]:
    """Yield a result for each case, in order. Whatever goes wrong in one case makes it an `error`, and no other.

    Args:
        maps_folder: Where maps go if `options.maps`. Each result's `map_files` are relative to it.
        first: How many leading cases are done already.
        journal: Keeps the measured items of the scan or slide in hand.
        watch: Sees the items that this process reads, and so none on a cluster.
    """
    hidden = tuple(map(str, side_files(options.cut.masks, options.cut.annotations))) if options.anonymous else ()
    jobs = (Job(number, cases[number], options.anonymous, hidden) for number in range(first, len(cases)))
    scorer = Scorer(model, options, maps_folder, journal, watch)

    def advance(done: float) -> None:
        progress("Scoring", done, len(cases))

    advance(first)
    if options.workers is None and options.scheduler is None:
        yield from scorer.score(jobs, advance)
    else:
        require("distributed", extra="cluster")
        from outlens.scoring.cluster import score_on_cluster

        yield from score_on_cluster(scorer, jobs, options, advance)


def side_files(*roots: Path | None) -> list[Path]:
    """Every file of some masks or annotations, each given as a file or a folder."""
    return sorted(path for root in roots if root for path in (root, *root.rglob("[!.]*")) if path.is_file())
