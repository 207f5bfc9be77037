"""A run's results into its output folder, by way of the journal."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from outlens.model import Model
from outlens.outputs.folder import Claim, claim
from outlens.outputs.summary import Summary
from outlens.outputs.tables import write_table, write_tables
from outlens.progress import Progress
from outlens.readers.cases import Discovery
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.journal import Journal
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import score_cases
from outlens.scoring.record import run_settings

log = logging.getLogger("outlens")

MAPS, REPORT, SKIPPED = "maps", "report.html", "skipped.csv"
OUTPUTS = ("scores.csv", "cases.csv", SKIPPED, REPORT, MAPS)
_MAP_SUFFIXES = (".npy", ".nii.gz", ".slices.json", ".png", ".geojson")


def score_into(
    folder: Path,
    model: Model,
    found: Discovery,
    options: ScoreOptions,
    progress: Progress,
    *,
    take: Callable[[CaseResult], None],
    summary: Summary,
    overwrite: bool,
) -> None:
    """Write every output, and hand each result to `take`, which keeps `summary` up to date."""
    settings = run_settings(model, found.cases, options)
    with claim(
        folder,
        command="score",
        settings=settings,
        outputs=OUTPUTS,
        writes=_map_test(found, options),
        replace_finished=True,
        overwrite=overwrite,
    ) as held:
        report = None
        if options.report:
            from outlens.outputs.report import ReportBuilder

            report = ReportBuilder(model)
        results = _results(held, model, found, options, progress, report.add if report else lambda result: set())
        with write_tables(folder, model.columns, {case.kind for case in found.cases}) as tables, closing(results):
            for result in results:
                tables.add(result)
                take(result)
        if summary.skipped:
            with write_table(folder / SKIPPED, ("path", "reason")) as write_row:
                for entry in summary.skipped:
                    write_row((entry.path, entry.reason))
        if report is not None:
            progress("Writing the report", 0, 0)
            report.write(folder / REPORT, summary)


def _results(
    held: Claim,
    model: Model,
    found: Discovery,
    options: ScoreOptions,
    progress: Progress,
    show: Callable[[CaseResult], set[int]],
) -> Generator[CaseResult]:
    """Those that the journal holds, then the rest. `show` gives each to the report, and says whose pictures it kept."""
    journal, done = Journal(held.work), 0
    for result in journal.cases():
        done += 1
        show(result)
        yield result
    if held.state == "resumed":
        log.info(f"Going on from an interrupted run, which had finished {done:,} of {len(found.cases):,} cases.")
    maps = held.folder / MAPS
    rest = score_cases(model, found.cases, options, progress, maps_folder=maps, first=done, journal=journal)
    with closing(journal), closing(rest):
        for number, result in enumerate(rest, done):
            shown = show(result)
            pictures = tuple(picture for picture in result.pictures if picture.item in shown)
            journal.add_case(number, replace(result, pictures=pictures, overview=result.overview if shown else None))
            yield result


def _map_test(found: Discovery, options: ScoreOptions) -> Callable[[str], bool]:
    """Tells whether a file of the output folder has the name of one of this run's maps."""
    stems = {f"{MAPS}/{Job(number, case, options.anonymous).name}" for number, case in enumerate(found.cases)}
    return lambda file: (
        options.maps and any(file.endswith(suffix) and file.removesuffix(suffix) in stems for suffix in _MAP_SUFFIXES)
    )
