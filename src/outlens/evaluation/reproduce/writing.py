"""What a finished experiment leaves: the figures, a table of scores, `metrics.json` and one page."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from outlens.evaluation.auroc import BOOTSTRAP_DRAWS
from outlens.evaluation.reproduce.dataset import NORMAL, LabelledImage
from outlens.evaluation.reproduce.experiments import CT, Experiment, paper_set
from outlens.evaluation.reproduce.figures import CAPTIONS, save_figures
from outlens.evaluation.reproduce.measuring import Measured
from outlens.evaluation.reproduce.rows import DENSE_SUFFIX, auroc_rows
from outlens.evaluation.reproduce.tables import departures, findings, make_tables
from outlens.files import write_json
from outlens.outputs.pages.rendering import write_page
from outlens.outputs.tables import write_table

OUTPUTS = ("metrics.json", "summary.html", "scores.csv", *CAPTIONS)


def write_results(
    folder: Path,
    experiment: Experiment,
    results: Mapping[str, Measured],
    images: Sequence[LabelledImage],
    run: dict[str, Any],
) -> dict[str, Any]:
    """`results` and `run["methods"]` are by preset. Returns what `metrics.json` holds."""
    seed = run["seed"]
    rows = [row for preset, measured in results.items() for row in auroc_rows(experiment, preset, measured, seed)]
    metrics = {
        "experiment": experiment.name,
        "rows": [asdict(row) for row in rows],
        **run,
        "test_images": Counter(image.set for image in images),
        "errors": {path: cause for measured in results.values() for path, cause in measured.errors.items()},
    }
    for preset, measured in results.items():
        method = metrics["methods"][preset]
        method |= {"test_sample": Counter(image.set for image in measured.images), "psnr": _psnr(measured, seed)}
        if len(measured.images) < len(images):
            method["departures"].append(f"It is tested on {len(measured.images):,} of the {len(images):,} images.")
    metrics["departures"] = list(_departures(experiment, images, dense=any(DENSE_SUFFIX in row.set for row in rows)))

    _write_scores(folder / "scores.csv", results)
    save_figures(folder, experiment, {method.name: results[method.preset] for method in experiment.methods})
    write_page(
        folder / "summary.html",
        "reproduction/summary.html",
        experiment=experiment,
        metrics=metrics,
        tables=make_tables(metrics),
        findings=list(findings(metrics)),
        departures=departures(metrics),
        figures={title: base64.b64encode((folder / name).read_bytes()).decode() for name, title in CAPTIONS.items()},
    )
    write_json(folder / "metrics.json", metrics)
    return metrics


def _psnr(measured: Measured, seed: int) -> dict[str, float]:
    """Of the normal images, with the mean's 95% interval from resampling patients, or images where there is one."""
    normal = measured.of_set(NORMAL)
    values, groups = measured.columns["psnr"][normal], np.unique(measured.patients(normal), return_inverse=True)[1]
    groups = groups if groups.any() else np.arange(len(values))
    sums, counts, rng = np.bincount(groups, values), np.bincount(groups), np.random.default_rng(seed)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(BOOTSTRAP_DRAWS))
    low, high = np.quantile([sums[draw].sum() / counts[draw].sum() for draw in draws], [0.025, 0.975])
    return {"mean": float(values.mean()), "sd": float(values.std()), "low": float(low), "high": float(high)}


def _departures(experiment: Experiment, images: Sequence[LabelledImage], *, dense: bool) -> Iterator[str]:
    yield f"The paper's own data are {experiment.data}."
    names = sorted({image.set for image in images})
    if experiment is CT:
        renamed = [f"{name} ({paper_set(name) or 'none'})" for name in names if name not in (NORMAL, paper_set(name))]
        if renamed:
            yield f"Sets are matched to the paper's by name: {', '.join(renamed)}."
    elif not dense:
        yield "No table is given for patches that are mostly tissue: the sample has none, or they are not in colour."
    few = [name for name in names if len({image.patient for image in images if image.set == name} - {None}) < 2]
    if few:
        yield f"Intervals resample images, not patients, in the sets with under two known patients: {', '.join(few)}."


def _write_scores(path: Path, results: Mapping[str, Measured]) -> None:
    names = list(next(iter(results.values())).columns)
    with write_table(path, ("method", "set", "path", *names)) as write:
        for preset, measured in results.items():
            for row, image in enumerate(measured.images):
                write((preset, image.set, image.case.path, *(float(measured.columns[name][row]) for name in names)))
