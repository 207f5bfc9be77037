"""Which normals the GAN learns from, and which are held out to calibrate it. No patient is on both sides."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlens.errors import UsageError

Indices = NDArray[np.int64]

MIN_ITEMS = 40
"""Half of these is the fewest that can support a false-alarm rate of 5%."""

FEWEST_OF_OTHERS, LEAST_SHARE_OF_OTHERS = 5, 0.01
"""What the other patients must give beside the largest, whose items are compared with theirs alone."""

HELD_OUT_SHARE = 0.2
_ALARMS_WANTED = 50


@dataclass(frozen=True, kw_only=True)
class Split:
    """
    Attributes:
        patient: Each item's patient. Where there is only one, each item stands for itself.
        scan: Each item's scan, or -1.
    """

    train: Indices
    held_out: Indices
    patient: Indices
    scan: Indices


def split_by_patient(patient: Indices, scan: Indices, *, rate: float, seed: int) -> Split:
    """Hold out a fifth of the patients and of the items, or fewer once they would hold 50 false alarms."""
    if len(patient) < MIN_ITEMS:
        raise UsageError(
            f"A fit needs at least {MIN_ITEMS} normal images, slices or tiles, and the input has {len(patient)}."
        )
    patient, scan = independent_units(patient, scan)
    names, sizes = np.unique(patient, return_counts=True)
    if (others := len(patient) - sizes.max()) < max(FEWEST_OF_OTHERS, LEAST_SHARE_OF_OTHERS * len(patient)):
        raise UsageError(
            f"All but {others} of the {len(patient):,} normal images, slices or tiles come from one patient or "
            "sub-folder, which leaves too few to calibrate on: add other patients, or fit on that one alone."
        )
    plenty = _ALARMS_WANTED / rate
    items_wanted = max(min(HELD_OUT_SHARE * len(patient), plenty), 1 / rate)
    patients_wanted = min(HELD_OUT_SHARE * len(names), plenty)
    chosen: list[int] = []
    items = 0
    for index in np.random.default_rng(seed).permutation(len(names)):
        if items >= items_wanted and len(chosen) >= patients_wanted:
            break
        if items + sizes[index] <= len(patient) / 2:
            chosen.append(names[index])
            items += sizes[index]
    # A small patient who was drawn first must not keep out one who could support the rate.
    fitting = np.where(sizes <= len(patient) / 2, sizes, 0)
    if items < min(1 / rate, fitting.max()):
        chosen = [names[fitting.argmax()]]
    held_out = np.isin(patient, chosen)
    return Split(train=np.flatnonzero(~held_out), held_out=np.flatnonzero(held_out), patient=patient, scan=scan)


def independent_units(patient: Indices, scan: Indices) -> tuple[Indices, Indices]:
    """The patients and scans as they are, unless there is one patient: then each item stands for itself."""
    if len(np.unique(patient)) > 1:
        return patient, scan
    return np.arange(len(patient)), np.full(len(patient), -1)


def in_turns(patient: Indices, seed: int) -> Indices:
    """A seeded order in which patients take turns, so that any first part of it is a fair sample of them all."""
    shuffled = np.random.default_rng(seed).permutation(len(patient))
    grouped = shuffled[np.argsort(patient[shuffled], kind="stable")]
    turn = np.empty(len(patient), np.int64)
    turn[grouped] = np.arange(len(patient)) - np.searchsorted(patient[grouped], patient[grouped])
    return shuffled[np.argsort(turn[shuffled], kind="stable")]
