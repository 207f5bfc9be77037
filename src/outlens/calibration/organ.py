"""Which slices of a scan show the organ that the model knows."""

import numpy as np
from numpy.typing import NDArray

from outlens.results import Values

SHORTEST_ORGAN_MM = 60.0
"""A shorter run of familiar slices is taken for chance, unless it fills half the scan."""


def organ_span(familiar: NDArray[np.bool_], positions_mm: Values) -> NDArray[np.bool_]:
    """The unbroken run in which familiar slices most outnumber the others, or no slice if that run is too short.

    Odd slices inside the run belong to it, so an anomaly within the organ cannot hide as another body region.
    """
    lead = np.concatenate([[0], np.cumsum(np.where(familiar, 1, -1))])
    gain = lead - np.minimum.accumulate(lead)
    stop = len(gain) - 1 - int(np.argmax(gain[::-1]))
    start = int(np.argmin(lead[: stop + 1]))
    span = np.zeros(len(familiar), bool)
    if gain[stop] > 0:
        long_enough = abs(positions_mm[stop - 1] - positions_mm[start]) >= SHORTEST_ORGAN_MM
        span[start:stop] = long_enough or 2 * (stop - start) >= len(familiar)
    return span
