"""How well the score finds the cases that failed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlens.errors import OutlensError, UsageError
from outlens.evaluation.metrics import Row, Sample, baseline_finding, compare
from outlens.evaluation.outcomes.table import OutcomeTable, UnusedRow
from outlens.evaluation.outcomes.trade import Point, Suggestion, Trade
from outlens.evaluation.scored import SCORE, ScoredCase

FAILURES = "failures"
FEW_FAILURES = 10


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """
    Attributes:
        rule: What counts as a failure.
        cases: How many cases have an outcome; `not_judged`, how many of those have no score.
        rank_correlation: Spearman's, between the score and how bad the outcome is. None if either is constant.
        as_flagged: What the present flags send to review.
        without_outcome: The names of the scored cases that the table gives no usable value.
    """

    rule: str
    cases: int
    failures: int
    not_judged: int
    rank_correlation: float | None
    as_flagged: Point | None
    suggested: Suggestion
    trade: list[Point]
    unused_rows: tuple[UnusedRow, ...]
    without_outcome: list[str]


def check_both_outcomes(table: OutcomeTable) -> None:
    values = table.quality.values()
    failures = sum(map(table.failed, values))
    if failures in (0, len(values)):
        raise UsageError(
            f"{'Every' if failures else 'No'} matched case has {table.rule} (the {len(values):,} values run from "
            f"{min(values):g} to {max(values):g}), so there is nothing to tell apart: choose another --fails-at."
        )


def analyse(
    method: str, cases: Sequence[ScoredCase], table: OutcomeTable, catch: float
) -> tuple[Outcomes, list[Row], list[str]]:
    """The trade, the AUROC of failed against good cases, and what a reader should know of both."""
    matched = [(cases[place], value) for place, value in sorted(table.quality.items())]
    good, failed = ([case for case, value in matched if table.failed(value) == side] for side in (False, True))
    rows = compare(method, FAILURES, Sample.of_cases(good), Sample.of_cases(failed))
    if not rows:
        raise OutlensError("The cases that could be judged do not include both a failure and a good result.")
    trade = Trade([case for case, _ in matched], [table.failed(value) for _, value in matched])
    judged = [(case.score, value) for case, value in matched if case.score is not None]
    outcomes = Outcomes(
        rule=table.rule,
        cases=len(matched),
        failures=len(failed),
        not_judged=len(matched) - len(judged),
        rank_correlation=_spearman(*(np.array(judged) * (1, -1 if table.better == "higher" else 1)).T),
        as_flagged=trade.as_flagged(),
        suggested=trade.suggest(catch),
        trade=trade.curve(),
        unused_rows=table.unused,
        without_outcome=[case.name for place, case in enumerate(cases) if place not in table.quality],
    )
    findings = baseline_finding(rows)
    if next(row for row in rows if row.score == SCORE).low <= 0.5:
        findings.append("The score is not shown to find these failures better than chance: do not rely on it.")
    if len(failed) < FEW_FAILURES:
        findings.append(f"There are fewer than {FEW_FAILURES} failures, so every figure here is rough.")
    return outcomes, rows, findings


def _spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    from scipy.stats import spearmanr

    constant = any((values == values[0]).all() for values in (first, second))
    return None if constant else float(spearmanr(first, second).statistic)
