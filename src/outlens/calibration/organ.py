"""Which slices of a scan show the organ that the model knows."""

import numpy as np
from numpy.typing import NDArray

from outlens.results import Values

SHORTEST_ORGAN_MM = 60.0
"""A shorter run of familiar slices is taken for chance, unless it fills half the scan."""

SHORTEST_PART_MM = 30.0
"""Once the organ is found, another run of this length is taken for a part of it."""


def organ_span(familiar: NDArray[np.bool_], positions_mm: Values) -> NDArray[np.bool_]:
    """The unbroken run in which familiar slices most outnumber the others, or no slice if that run is too short.

    Odd slices inside the run belong to it, as do those between it and a further part. So an anomaly within the organ
    cannot hide as another body region.
    """

    def best_run(first: int, last: int) -> tuple[int, int, float]:
        lead = np.concatenate([[0], np.cumsum(np.where(familiar[first:last], 1, -1))])
        gain = lead - np.minimum.accumulate(lead)
        if not gain.any():
            return first, first, 0.0
        stop = len(gain) - 1 - int(np.argmax(gain[::-1]))
        start = int(np.argmin(lead[: stop + 1]))
        return first + start, first + stop, abs(positions_mm[first + stop - 1] - positions_mm[first + start])

    span = np.zeros(len(familiar), bool)
    start, stop, length = best_run(0, len(familiar))
    if length >= SHORTEST_ORGAN_MM or 2 * (stop - start) >= len(familiar):
        while (below := best_run(0, start))[2] >= SHORTEST_PART_MM:
            start = below[0]
        while (above := best_run(stop, len(familiar)))[2] >= SHORTEST_PART_MM:
            stop = above[1]
        span[start:stop] = True
    return span
