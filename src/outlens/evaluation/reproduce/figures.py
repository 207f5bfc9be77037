"""The papers' figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from outlens.evaluation import baselines
from outlens.evaluation.figures import save_histograms, save_roc
from outlens.evaluation.reproduce.dataset import NORMAL
from outlens.evaluation.reproduce.experiments import CT, Experiment
from outlens.evaluation.reproduce.measuring import Measured
from outlens.evaluation.reproduce.rows import BASELINES
from outlens.files import atomic
from outlens.items.base import Pixels

CAPTIONS = {
    "roc.png": "ROC curves",
    "histograms.png": "Score histograms",
    "reconstructions.png": "Reconstructions",
}
_EXAMPLES = 8
_SCORES_DRAWN = 3
"""The first rows of each paper's table are whole scores, and the rest their parts or their reverse."""

Grid = Mapping[str, Sequence[tuple[str, Pixels]]]
"""Each row's name, and its pictures with their titles."""


def save_figures(folder: Path, experiment: Experiment, results: Mapping[str, Measured]) -> None:
    """`results` are by the method's name."""
    curves, histograms = {}, {}
    drawn = dict(list(experiment.scores.items())[:_SCORES_DRAWN])
    for method, measured in results.items():
        columns, normal = measured.columns, measured.of_set(NORMAL)
        for name in measured.anomalous_sets:
            anomalous = measured.of_set(name)
            curves[name if experiment is CT else f"{method}, {name}"] = {
                label: (columns[score][normal], columns[score][anomalous])
                for score, label in (drawn | {baselines.EDGES: BASELINES[baselines.EDGES]}).items()
            }
            if experiment is CT:
                histograms[f"WD, {name}"] = {NORMAL: columns["wd"][normal], name: columns["wd"][anomalous]}
    if experiment is not CT:
        histograms = {
            f"{method}, {drawn[score]}": {
                name: measured.columns[score][measured.of_set(name)] for name in (NORMAL, *measured.anomalous_sets)
            }
            for score in drawn
            for method, measured in results.items()
        }
    save_roc(folder / "roc.png", curves)
    save_histograms(folder / "histograms.png", histograms)
    _save_grid(folder / "reconstructions.png", _extremes(*results.values()) if experiment is CT else _examples(results))


def _extremes(measured: Measured) -> Grid:
    """A column for each set, with its best and worst reconstruction by WD."""
    grid: dict[str, list[tuple[str, Pixels]]] = {}
    for name in (NORMAL, *measured.anomalous_sets):
        indices = measured.of_set(name)
        for extreme, pick in (("Best", np.argmin), ("Worst", np.argmax)):
            index = int(indices[pick(measured.columns["wd"][indices])])
            real, fake = measured.pictures(index)
            grid.setdefault(f"{extreme}: input", []).append((name, real))
            grid.setdefault(f"{extreme}: reconstruction", []).append((f"WD {measured.columns['wd'][index]:.1f}", fake))
    return grid


def _examples(results: Mapping[str, Measured]) -> Grid:
    """The first images of the seeded sample, and so not picked, under every method."""
    rows = {method: {image: row for row, image in enumerate(measured.images)} for method, measured in results.items()}
    first, *_ = results.values()
    common = [image for image in first.images if all(image in known for known in rows.values())][:_EXAMPLES]
    common.sort(key=lambda image: (image.set != NORMAL, image.set))
    grid = {"Input": [(image.set, first.pictures(first.images.index(image))[0]) for image in common]}
    for method, measured in results.items():
        chosen = [rows[method][image] for image in common]
        grid[method] = [(f"A_Canny {measured.columns['canny'][row]:.0f}", measured.pictures(row)[1]) for row in chosen]
    return grid


def _save_grid(path: Path, grid: Grid) -> None:
    from matplotlib.figure import Figure

    across = max(map(len, grid.values()))
    figure = Figure(figsize=(1.6 * across + 0.3, 1.95 * len(grid)), layout="constrained")
    # The gap between rows keeps each title with the picture below it.
    rows = figure.subplots(len(grid), across, squeeze=False, gridspec_kw={"hspace": 0.12})
    for row, (name, pictures) in zip(rows, grid.items(), strict=True):
        row[0].set_ylabel(name, fontsize=9)
        for axes, (title, pixels) in zip(row, pictures, strict=True):
            axes.imshow(pixels.transpose(1, 2, 0), cmap="gray", vmin=0, vmax=255)
            axes.set_title(title, fontsize=9, pad=3, parse_math=False)
            axes.set(xticks=[], yticks=[])
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110)
