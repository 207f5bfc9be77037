"""ROC curves and score histograms, as panels of one PNG."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from outlens.evaluation.auroc import auroc, roc_curve
from outlens.files import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
PANELS_ACROSS = 3
_STYLE = {
    "text.parse_math": False,  # A name with dollar signs stays text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
}


@contextmanager
def panels(path: Path, count: int) -> Iterator[list["Axes"]]:
    """Axes to draw on, saved to `path` when the block ends."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    across = min(count, PANELS_ACROSS)
    down = -(-count // across)
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.4 * across, 3.8 * down), layout="constrained")
        yield [figure.add_subplot(down, across, place + 1) for place in range(count)]
        with atomic(path) as partial:
            figure.savefig(partial, dpi=110)


def save_roc(path: Path, curves: Mapping[str, Mapping[str, tuple[ArrayLike, ArrayLike]]]) -> None:
    """A panel for each title, and in it a curve for each label's normal and anomalous scores."""
    with panels(path, len(curves)) as all_axes:
        for axes, (title, labelled) in zip(all_axes, curves.items(), strict=True):
            axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
            for (label, scores), (colour, dashes) in zip(labelled.items(), _pens(), strict=False):
                axes.plot(*roc_curve(*scores), color=colour, linestyle=dashes, label=f"{label}  {auroc(*scores):.2f}")
            axes.set(title=title, xlabel="False-positive rate", ylabel="True-positive rate")
            axes.legend(loc="lower right", title="AUROC", frameon=True, framealpha=0.85, edgecolor="none")


def save_histograms(path: Path, scores: Mapping[str, Mapping[str, ArrayLike]]) -> None:
    """A panel for each title, and in it a histogram for each label. The end bins hold the far tails."""
    with panels(path, len(scores)) as all_axes:
        for axes, (title, labelled) in zip(all_axes, scores.items(), strict=True):
            sets = {label: np.asarray(values, float) for label, values in labelled.items()}
            ends = [np.quantile(values, [0.005, 0.995], method="nearest") for values in sets.values()]
            bins = int(np.clip(2 * np.sqrt(min(map(len, sets.values()))), 8, 40))
            edges = np.histogram_bin_edges(np.concatenate(ends), bins)
            for (label, values), (colour, _) in zip(sets.items(), _pens(), strict=False):
                shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
                axes.stairs(shares, edges, color=colour, fill=True, alpha=0.2)
                axes.stairs(shares, edges, color=colour, linewidth=1.3, label=f"{label} ({len(values):,})")
            axes.set(title=title, xlabel="Score (higher is more anomalous)", ylabel="Share of the set")
            axes.legend()


def _pens() -> Iterator[tuple[str, str]]:
    return cycle((colour, dashes) for dashes in ("-", "--", ":") for colour in COLOURS)
