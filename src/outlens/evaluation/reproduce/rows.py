"""The rows of `metrics.json`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outlens.evaluation import baselines
from outlens.evaluation.auroc import auroc_interval, balanced_auroc
from outlens.evaluation.metrics import Row as MetricsRow
from outlens.evaluation.reproduce.dataset import NORMAL
from outlens.evaluation.reproduce.experiments import CT, Experiment, paper_auroc
from outlens.evaluation.reproduce.measuring import Measured

BASELINES = {baselines.EDGES: "Edge count (no GAN)", baselines.HISTOGRAM: "Nearest histograms (no GAN)"}
DENSE_TISSUE = 0.8
DENSE_SUFFIX = f" (over {DENSE_TISSUE:.0%} tissue)"


@dataclass(frozen=True, kw_only=True)
class Row(MetricsRow):
    """A baseline's row bears the method on whose sample it was measured.

    Attributes:
        sd: Over the balanced draws, where `auroc` is their mean.
        normal: With `anomalous`, how many images it rests on.
    """

    paper: float | None
    sd: float | None
    normal: int
    anomalous: int


def auroc_rows(experiment: Experiment, preset: str, measured: Measured, seed: int) -> Iterator[Row]:
    for name in measured.anomalous_sets:
        for tissue in (None,) if experiment is CT else (None, DENSE_TISSUE):
            normal, anomalous = (measured.of_set(group, tissue_above=tissue) for group in (NORMAL, name))
            for score in (*experiment.scores, *BASELINES):
                sides = measured.columns[score][normal], measured.columns[score][anomalous]
                if not all(len(values) and np.isfinite(values).all() for values in sides):
                    continue
                area, low, high = auroc_interval(
                    *sides,
                    normal_patients=measured.patients(normal),
                    anomalous_patients=measured.patients(anomalous),
                    seed=seed,
                )
                area, sd = balanced_auroc(*sides, seed=seed) if experiment is CT else (area, None)
                yield Row(
                    method=preset,
                    score=score,
                    set=name + (DENSE_SUFFIX if tissue else ""),
                    auroc=area,
                    low=min(low, area),
                    high=max(high, area),
                    paper=None if tissue else paper_auroc(preset, score, name),
                    sd=sd,
                    uses_gan=score not in BASELINES,
                    normal=len(normal),
                    anomalous=len(anomalous),
                )
