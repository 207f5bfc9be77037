"""Outcomes held against cases that have their scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from outlens.errors import UsageError
from outlens.evaluation.outcomes import writing
from outlens.evaluation.outcomes.analysis import analyse, check_both_outcomes
from outlens.evaluation.outcomes.options import OutcomeOptions
from outlens.evaluation.outcomes.table import OutcomeTable, read_outcomes
from outlens.evaluation.results import METRICS, Evaluation
from outlens.evaluation.scored import ScoredCase, read_scoring_folder
from outlens.outputs.folder import claim


def evaluate_scored(
    folder: str | Path,
    outcomes: str | Path,
    *,
    outcome_options: OutcomeOptions | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Hold the table `outcomes` against a folder that `outlens score` wrote. It needs no model, and no torch."""
    options = outcome_options or OutcomeOptions()
    cases = read_scoring_folder(Path(folder))
    table = read_outcomes(Path(outcomes), [(case.name, case.path) for case in cases], options)
    check_both_outcomes(table)
    evaluation = Evaluation(errors=sum(case.score is None for case in cases))
    with claimed(output, [writing.TABLE, writing.FIGURE], Path(folder), Path(outcomes), overwrite=overwrite) as out:
        add_outcomes(evaluation, "outlens", cases, table, options.catch, out)
        if out:
            evaluation.save(out)
    return evaluation


def add_outcomes(
    evaluation: Evaluation,
    method: str,
    cases: Sequence[ScoredCase],
    table: OutcomeTable,
    catch: float,
    out: Path | None,
) -> None:
    evaluation.outcomes, rows, findings = analyse(method, cases, table, catch)
    evaluation.rows += rows
    evaluation.findings += findings
    if out:
        writing.write_outcomes(out, cases, table, evaluation.outcomes)


@contextmanager
def claimed(
    output: str | Path | None, names: list[str], *sources: Path | None, overwrite: bool
) -> Iterator[Path | None]:
    """Claim the output folder, if there is one. Not even `overwrite` lets it replace what is being evaluated."""
    if output is None:
        yield None
        return
    folder, names = Path(output), [METRICS, *names]
    taken = {folder.resolve(), *((folder / name).resolve() for name in names)}
    for source in sources:
        if source and source.resolve() in taken:
            raise UsageError(f"Writing to {folder} would replace {source}: choose another folder.")
    with claim(folder, command="evaluate", settings={}, outputs=names, replace_finished=True, overwrite=overwrite):
        yield folder
