"""`metrics.json` as the papers' tables and a few sentences, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from outlens.evaluation.reproduce.experiments import CT, EXPERIMENTS, PAPER_PSNR, Experiment
from outlens.evaluation.reproduce.rows import BASELINES, DENSE_SUFFIX, Row
from outlens.wording import counted

Metrics = Mapping[str, Any]

FEW_IMAGES = 15
LEGEND = "Each cell: our figure [95% interval] · the paper's."
_SSIM = (
    "The paper appears to use SSIM without negating it, as five of its six figures are below 0.5. Its figures for "
    "1 − SSIM are one minus those that it prints."
)


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]


def make_tables(metrics: Metrics) -> list[Table]:
    experiment, rows = EXPERIMENTS[metrics["experiment"]], [Row(**row) for row in metrics["rows"]]
    sets = list(dict.fromkeys(row.set for row in rows))
    if experiment is CT:
        columns = {name: [row for row in rows if row.set == name] for name in sets}
        return [_table("AUROC under balanced under-sampling (the paper's Table 1)", experiment, columns)]
    tables = []
    for name in sets:
        columns = {
            method.name: [row for row in rows if (row.set, row.method) == (name, method.preset)]
            for method in experiment.methods
        }
        source = "" if name.endswith(DENSE_SUFFIX) else " (the paper's Tables 1 and 2)"
        tables.append(_table(f"AUROC on {name}{source}", experiment, columns))
    return [*tables, _psnr_table(experiment, metrics)]


def _psnr_table(experiment: Experiment, metrics: Metrics) -> Table:
    columns, means, deviations = ["PSNR in dB"], ["Mean"], ["Standard deviation"]
    for method in experiment.methods:
        ours, (mean, deviation) = metrics["methods"][method.preset]["psnr"], PAPER_PSNR[method.preset]
        columns.append(method.name)
        means.append(f"{ours['mean']:.1f} [{ours['low']:.1f}, {ours['high']:.1f}] · {mean}")
        deviations.append(f"{ours['sd']:.1f} · {deviation}")
    return Table("Reconstruction of normal images", columns, [means, deviations])


def _table(title: str, experiment: Experiment, columns: Mapping[str, Sequence[Row]]) -> Table:
    lines = [
        [label, *(_cell(next((row for row in rows if row.score == score), None)) for rows in columns.values())]
        for score, label in (experiment.scores | BASELINES).items()
    ]
    counts = [f"{rows[0].normal:,} + {rows[0].anomalous:,}" if rows else "none" for rows in columns.values()]
    return Table(title, ["Score", *columns], [*lines, ["Images, normal + anomalous", *counts]])


def _cell(row: Row | None) -> str:
    if row is None:
        return "–"
    ours = f"{_short(row.auroc)} [{_short(row.low)}, {_short(row.high)}]"
    return ours if row.paper is None else f"{ours} · {_short(row.paper)}"


def _short(area: float) -> str:
    return f"{area:.2f}".removeprefix("0")


def findings(metrics: Metrics) -> Iterator[str]:
    """What a reader of the tables should not miss."""
    experiment, rows = EXPERIMENTS[metrics["experiment"]], [Row(**row) for row in metrics["rows"]]
    for method in experiment.methods:
        yield from (f"{method.name}: {problem}" for problem in metrics["methods"][method.preset]["problems"])
    if len({sum(facts["test_sample"].values()) for facts in metrics["methods"].values()}) > 1:
        yield "The methods were tested on samples of different sizes, so the baselines differ from column to column."
    if any(row.low == row.high for row in rows):
        yield "An interval of no width comes from sets that do not overlap, or that tie throughout: it is no certainty."
    if min(min(row.normal, row.anomalous) for row in rows) < FEW_IMAGES:
        yield f"Where a set has fewer than {FEW_IMAGES} images, the intervals understate the doubt."
    method, (score, label) = experiment.methods[-1], next(iter(experiment.scores.items()))
    rows = [row for row in rows if row.method == method.preset]
    for ours in (row for row in rows if row.score == score):
        rival = max((row for row in rows if row.set == ours.set and not row.uses_gan), key=lambda row: row.auroc)
        if round(rival.auroc, 2) >= round(ours.auroc, 2):
            yield (
                f"On {ours.set}, {method.name}'s {label} ({_short(ours.auroc)}) does no better than "
                f"{BASELINES[rival.score].replace(' (no GAN)', '').lower()} without a GAN ({_short(rival.auroc)})."
            )
    if experiment is CT:
        yield _SSIM
    if metrics["errors"]:
        path, cause = next(iter(metrics["errors"].items()))
        yield f"Left out: {counted(len(metrics['errors']), 'image')} that could not be judged, first {path}: {cause}"
    yield from metrics["notes"]


def departures(metrics: Metrics) -> dict[str, list[str]]:
    """Those of the whole run and then each method's, under their headings."""
    lists = {"How this run departs from the paper": metrics["departures"]}
    for method in EXPERIMENTS[metrics["experiment"]].methods:
        lists[f"How its {method.name} departs"] = metrics["methods"][method.preset]["departures"] or ["In nothing."]
    return lists
