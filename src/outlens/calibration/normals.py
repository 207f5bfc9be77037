"""The scores of normal items, from which fusion and calibration are fitted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlens.results import Values


@dataclass(frozen=True, kw_only=True)
class Normals:
    """An entry an item.

    Attributes:
        components: NaN where a component learned from the item's own patient, as the GAN's did on its training
            share. Held-out items have every component; cross-fitted components have every item.
        patient: A number for each patient.
        scan: A number for each scan, slide or patient's folder of slices; -1 for an image that belongs to none.
    """

    components: dict[str, Values]
    patient: NDArray[np.integer]
    scan: NDArray[np.integer]


def patient_weights(patient: NDArray[np.integer]) -> Values:
    """Weights that sum to 1 and give each patient the same say, however many items they have."""
    _, which, counts = np.unique(patient, return_inverse=True, return_counts=True)
    return 1 / (counts[which] * len(counts))


def patient_quantiles(values: Values, patient: NDArray[np.integer], levels: Values | float) -> Values:
    """Quantiles of the known values, each patient weighing the same. The i-th of n equals lies at i / (n + 1)."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    weights = patient_weights(patient[order])
    size = 1 / np.square(weights).sum()
    places = (size * (np.cumsum(weights) - weights / 2) + 0.5) / (size + 1)
    return np.asarray(np.interp(levels, places, values[order]))
