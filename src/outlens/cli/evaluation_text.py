"""An evaluation as tables and sentences."""

from decimal import ROUND_FLOOR, Context

from outlens.cli.console import note, say, show_table
from outlens.evaluation.metrics import Row
from outlens.evaluation.outcomes.analysis import FAILURES, Outcomes
from outlens.evaluation.outcomes.trade import Point
from outlens.evaluation.results import METRICS, Evaluation
from outlens.wording import counted

CATCH_RATES = (0.25, 0.5, 0.75, 0.9, 1.0)
ROWS_NAMED = 20
NAMES_SHOWN = 5


def show_evaluation(evaluation: Evaluation) -> None:
    if evaluation.sets:
        promised = evaluation.false_alarm_rate
        show_table(
            ("set", "cases", "not judged", "items", "cases flagged", "items flagged"),
            (
                (row.set, row.cases, row.errors, row.items, _share(row.case_flag_rate), _share(row.item_flag_rate))
                for row in evaluation.sets
            ),
            title=f"Projector {evaluation.projector}, "
            + (f"set to flag {promised:.1%} of normal items" if promised else "not calibrated"),
        )
    _show_rows([row for row in evaluation.rows if row.set != FAILURES], "AUROC of items (95% interval)")
    _show_rows(evaluation.case_rows, "AUROC of whole cases (95% interval)")
    if evaluation.outcomes:
        _show_outcomes(evaluation.outcomes, [row for row in evaluation.rows if row.set == FAILURES])
    for finding in evaluation.findings:
        say(finding)
    if evaluation.errors:
        say(f"{counted(evaluation.errors, 'case')} could not be judged, and had no part in any AUROC.")


def _show_rows(rows: list[Row], title: str) -> None:
    if not rows:
        return
    sets = list(dict.fromkeys(row.set for row in rows))
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        label = row.score if row.uses_gan else f"{row.score} (no GAN)"
        cells.setdefault(label, {})[row.set] = f"{row.auroc:.2f} ({row.low:.2f}-{row.high:.2f})"
    show_table(
        ("", *sets), ((label, *(row.get(name, "") for name in sets)) for label, row in cells.items()), title=title
    )


def _show_outcomes(outcomes: Outcomes, rows: list[Row]) -> None:
    _name_what_is_unused(outcomes)
    say(f"{counted(outcomes.cases, 'case')} with an outcome; {outcomes.failures:,} failed ({outcomes.rule}).")
    if outcomes.rank_correlation is not None:
        say(f"Rank correlation of the score with a worse outcome: {outcomes.rank_correlation:.2f}.")
    _show_rows(rows, "AUROC of failed cases (95% interval)")
    points = dict.fromkeys(next(point for point in outcomes.trade if point.catch_rate >= rate) for rate in CATCH_RATES)
    show_table(
        ("score at least", "cases reviewed", "failures caught"),
        (
            (
                "" if point.lowest_score is None else _floor(point.lowest_score),
                f"{point.reviewed:,} ({point.review_rate:.0%})",
                f"{point.caught:,} ({point.catch_rate:.0%})",
            )
            for point in points
        ),
        title="Reviewing from the highest score down",
    )
    if outcomes.not_judged:
        say(f"{counted(outcomes.not_judged, 'case')} that could not be judged counted as reviewed throughout.")
    if outcomes.as_flagged:
        say(f"As flagged now: {_trade(outcomes.as_flagged, outcomes)}.")
    suggested = outcomes.suggested
    say(f"Suggested: {_trade(suggested.point, outcomes)}.")
    if suggested.false_alarm_rate:
        say(f"For that, run: outlens calibrate MODEL --false-alarm-rate {suggested.false_alarm_rate:g}")
    elif suggested.point.lowest_score is not None:
        say(f"No false-alarm rate gives that: review cases that score {_floor(suggested.point.lowest_score)} or more.")
    say("The suggestion was chosen on these very cases, so expect it to catch somewhat fewer on new ones.")


def _name_what_is_unused(outcomes: Outcomes) -> None:
    for row in outcomes.unused_rows[:ROWS_NAMED]:
        note(f"Not used: line {row.line}, {row.case!r}: {row.reason}.")
    if more := len(outcomes.unused_rows[ROWS_NAMED:]):
        note(f"Not used: {counted(more, 'more row')}, which {METRICS} lists.")
    if names := outcomes.without_outcome:
        shown = ", ".join(map(repr, names[:NAMES_SHOWN])) + (", ..." if names[NAMES_SHOWN:] else "")
        note(f"No outcome for {counted(len(names), 'scored case')}: {shown}")


def _trade(point: Point, outcomes: Outcomes) -> str:
    return (
        f"review {point.reviewed:,} of {outcomes.cases:,} cases ({point.review_rate:.0%}), "
        f"and catch {point.caught:,} of {outcomes.failures:,} failures ({point.catch_rate:.0%})"
    )


def _floor(score: float) -> str:
    """Rounded down, so that the case with this very score is still reviewed."""
    return f"{Context(prec=4, rounding=ROUND_FLOOR).create_decimal(repr(score)):f}"


def _share(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"
