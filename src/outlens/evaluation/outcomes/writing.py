"""The matched cases as a table, and the trade as a figure."""

from collections.abc import Sequence
from pathlib import Path

from outlens.evaluation.figures import COLOURS, panels
from outlens.evaluation.outcomes.analysis import Outcomes
from outlens.evaluation.outcomes.table import OutcomeTable
from outlens.evaluation.scored import ScoredCase
from outlens.outputs.tables import write_table

TABLE, FIGURE = "outcomes.csv", "outcomes.png"


def write_outcomes(folder: Path, cases: Sequence[ScoredCase], table: OutcomeTable, outcomes: Outcomes) -> None:
    matched = [(cases[place], value) for place, value in sorted(table.quality.items())]
    with write_table(folder / TABLE, ("case", "path", "score", "p_value", "flagged", "quality", "failed")) as write:
        for case, value in matched:
            write((case.name, case.path, case.score, case.p_value, case.flagged, value, table.failed(value)))

    with panels(folder / FIGURE, 2) as (scatter, trade):
        for failed, label, marker in ((False, "good", "o"), (True, "failed", "^")):
            points = [(c.score, value) for c, value in matched if c.score is not None and table.failed(value) == failed]
            scores, values = zip(*points, strict=True)
            scatter.scatter(scores, values, s=16, color=COLOURS[failed], marker=marker, label=label)
        scatter.axhline(table.fails_at, color="#888888", linewidth=0.8, linestyle="--")
        scatter.set(title="Each case", xlabel="Score (higher is more anomalous)", ylabel=table.column)
        scatter.legend()

        curve = [(0.0, 0.0), *((100 * point.review_rate, 100 * point.catch_rate) for point in outcomes.trade)]
        trade.plot([0, 100], [0, 100], color="#bbbbbb", linewidth=0.8, label="review at random")
        trade.plot(*zip(*curve, strict=True), color=COLOURS[0], label="review by score")
        for point, label, marker in (
            (outcomes.as_flagged, "as flagged", "s"),
            (outcomes.suggested.point, "suggested", "x"),
        ):
            if point:
                trade.plot(100 * point.review_rate, 100 * point.catch_rate, f"k{marker}", fillstyle="none", label=label)
        trade.set(title="The trade", xlabel="Cases reviewed (%)", ylabel="Failures caught (%)")
        trade.legend(loc="lower right")
