"""Named sets of cases through the scoring path, with the baselines measured on the very same items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from outlens.evaluation import baselines
from outlens.evaluation.scored import SCORE, WITHOUT_GAN, ScoredCase
from outlens.items.base import Item
from outlens.model import Model
from outlens.outputs.signals import meaning
from outlens.outputs.tables import write_tables
from outlens.progress import Progress
from outlens.readers.cases import Case
from outlens.results import CaseResult
from outlens.scoring.jobs import Job
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import score_cases
from outlens.scoring.run import log_error

_Simple = dict[int, tuple[float, baselines.Histograms]]
"""The edge count and the histogram of a case's items, by their index."""


@dataclass(frozen=True)
class _Measured:
    case: ScoredCase
    histograms: Sequence[baselines.Histograms] = ()


def score_sets(
    model: Model,
    sets: Mapping[str, Sequence[Case]],
    options: ScoreOptions,
    *,
    normal: str,
    folder: Path | None,
    progress: Progress,
) -> dict[str, list[ScoredCase]]:
    """Score each set, and write its tables in a sub-folder of `folder`. Histograms are held against set `normal`."""
    measured = {
        name: _score_set(model, name, cases, options, folder and folder / name, progress)
        for name, cases in sets.items()
    }
    normals = measured[normal]
    for entries in measured.values():
        _add_nearest_histograms(entries, normals)
    return {name: [entry.case for entry in entries] for name, entries in measured.items()}


def _score_set(
    model: Model, name: str, cases: Sequence[Case], options: ScoreOptions, folder: Path | None, progress: Progress
) -> list[_Measured]:
    measured, errors = [], 0
    simple: dict[int, _Simple] = defaultdict(dict)

    def watch(job: Job, item: Item) -> None:
        if item.pixels is not None:
            simple[job.number][item.index] = baselines.edge_count(item.pixels), baselines.histogram(item.pixels)

    def advance(task: str, done: float, total: float) -> None:
        progress(f"{task} {name}", done, total)

    with ExitStack() as stack:
        tables = folder and stack.enter_context(write_tables(folder, model.columns, {case.kind for case in cases}))
        results = stack.enter_context(closing(score_cases(model, cases, options, advance, watch=watch)))
        for number, result in enumerate(results):
            measured.append(_measure(model, cases[number], result, simple.pop(number, {})))
            errors += result.status == "error"
            log_error(result, errors)
            if tables:
                tables.add(result)
    return measured


def _measure(model: Model, case: Case, result: CaseResult, simple: _Simple) -> _Measured:
    unjudged = ScoredCase(name=case.name, path=case.path, patient=case.patient, message=result.message)
    if result.status == "error":
        return _Measured(unjudged)
    items = [item for item in result.items if item.counted]
    columns = {SCORE: np.array([item.score for item in items])}
    columns |= {name: np.array([item.components[name] for item in items]) for name in model.columns}
    plain = [not meaning(signal.name).uses_gan for signal in model.fusion.signals]
    if any(plain):
        columns[WITHOUT_GAN] = model.fusion.parts(columns)[plain].max(axis=0)
    columns[baselines.EDGES] = np.array([simple[item.item][0] for item in items])
    flags = [item.flagged for item in items]
    scored = replace(
        unjudged,
        whole=len(result.items) > 1,
        identified=case.identified,
        score=result.score,
        p_value=result.p_value,
        flagged=result.flagged,
        items=columns,
        item_flags=None if None in flags else np.array(flags, bool),
    )
    return _Measured(scored, [simple[item.item][1] for item in items])


def _add_nearest_histograms(entries: list[_Measured], normals: list[_Measured]) -> None:
    # A patient's own slices would be their nearest. Where one patient is all there is, only the case is left out.
    alone = len({entry.case.patient for entry in normals if entry.histograms}) == 1

    def stacked(some: list[_Measured]) -> tuple[baselines.Histograms, list[str]]:
        owners = [entry.case.name if alone else entry.case.patient for entry in some for _ in entry.histograms]
        return np.array([histogram for entry in some for histogram in entry.histograms]), owners

    ours, theirs = stacked(entries), stacked(normals)
    if ours[1] and theirs[1]:
        scores = baselines.nearest_histograms(*ours, *theirs)
        ends = np.cumsum([len(entry.histograms) for entry in entries])
        for entry, part in zip(entries, np.split(scores, ends[:-1]), strict=True):
            entry.case.items[baselines.HISTOGRAM] = part
