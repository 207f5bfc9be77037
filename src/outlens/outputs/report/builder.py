"""A stream of case results to one page."""

from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np

from outlens.model import Model
from outlens.outputs.pages import charts
from outlens.outputs.pages.facts import model_facts
from outlens.outputs.pages.pictures import legend_gradient
from outlens.outputs.pages.rendering import write_page
from outlens.outputs.promise import promise
from outlens.outputs.report.entries import Entry
from outlens.outputs.report.selection import Card, Ranking
from outlens.outputs.signals import meaning
from outlens.outputs.summary import Summary
from outlens.results import CaseResult

MOST_ERRORS = 300
MOST_REASONS = 12
SPREAD_BINS = 10
FEWEST_CASES_FOR_SPREAD = 20


class ReportBuilder:
    """Give it every case with `add`, in any order, then `write` the page."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._ranking = Ranking()
        self._errors: list[Entry] = []
        self._signals: Counter[str] = Counter()
        self._spread = [0] * SPREAD_BINS

    def add(self, case: CaseResult) -> set[int]:
        """Returns the items whose pictures were kept. The page would be the same without the other pictures."""
        if case.status == "error":
            if len(self._errors) < MOST_ERRORS:
                self._errors.append(Entry.of(case))
            # What was read of a slide with a broken tile is still worth a look.
            return set() if case.score is None else self._ranking.add(case)
        if case.flagged:
            self._signals[case.signal] += 1
        for item in case.items:
            if item.counted and item.p_value is not None:
                self._spread[min(int((1 - item.p_value) * SPREAD_BINS), SPREAD_BINS - 1)] += 1
        return self._ranking.add(case)

    def write(self, path: Path, summary: Summary) -> None:
        calibration = self._model.calibrations.get(summary.projector)
        item_normals = case_normals = None
        if calibration:
            item_normals = charts.NormalScores.of(calibration.items, calibration.rate)
            if calibration.cases:
                case_normals = charts.NormalScores.of(calibration.cases, calibration.rate)
        reasons = Counter(skipped.reason for skipped in summary.skipped)
        write_page(
            path,
            "report/report.html",
            script="report/report.js",
            written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
            summary=summary,
            signals=[(meaning(signal), count) for signal, count in self._signals.most_common()],
            errors=self._errors,
            ranked=self._ranking.count,
            entries=self._ranking.entries,
            cards=[(card, _frames(card)) for card in self._ranking.cards()],
            item_rate=calibration and calibration.item_rate,
            mapped=[meaning(name) for name in self._model.settings.maps],
            framed=self._model.preprocessing.framing == "body",
            item_normals=item_normals,
            case_normals=case_normals,
            spread=self._draw_spread() if summary.judged >= FEWEST_CASES_FOR_SPREAD else None,
            promise=promise(self._model, summary.projector),
            problems=self._model.info.get("health", {}).get("problems", []),
            facts=[*model_facts(self._model), ("Projector", summary.projector)],
            skipped=reasons.total(),
            reasons=reasons.most_common(MOST_REASONS),
            legend=legend_gradient(),
        )

    def _draw_spread(self) -> dict[str, object] | None:
        """The items by their place among the normals. Input like the normals fills every tenth equally."""
        if not any(self._spread):
            return None
        shares = np.array(self._spread) / sum(self._spread)
        top = max(1.1 * shares.max(), 2 / SPREAD_BINS)
        return {
            "path": charts.bars(shares / top, gap=0.08),
            "even": round(charts.HEIGHT * (1 - 1 / SPREAD_BINS / top)),
            "highest": shares[-1],
        }


def _frames(card: Card) -> list[dict[str, object]]:
    """What the scroller steps through: slices in the scan's order, tiles from the worst down."""
    entry, exhibit = card.entry, card.exhibit
    frames: list[tuple[int, dict[str, object]]] = []
    for nth, (frame, pictures) in enumerate(card.frames):
        item, label, at = frame.item, "", None
        if exhibit.trace:
            position = f" at {item.place[0]:.0f} mm" if item.place else ""
            label = f"Slice {item.item + 1} of {entry.items}{position} · {frame.state}"
            at = round(charts.WIDTH * (item.item + 0.5) / entry.items, 1)
        elif entry.noun == "slide":
            label = f"Tile {nth + 1} at x {item.place[0]:,.0f}, y {item.place[1]:,.0f} · {frame.state}"
        centre = exhibit.overview.centre(item) if exhibit.overview else None
        shown: dict[str, object] = {"pictures": pictures, "label": label, "at": at, "centre": centre, "worst": nth == 0}
        frames.append((item.item if exhibit.trace else nth, shown))
    return [shown for _, shown in sorted(frames, key=lambda pair: pair[0])]
