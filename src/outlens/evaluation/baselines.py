"""Two scores that need no GAN and no training data, to stand beside every AUROC."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from outlens.items.base import Pixels
from outlens.results import Values

EDGES, HISTOGRAM = "edge_count", "nearest_histograms"
BINS = 32
NEIGHBOURS = 5
MOST_REFERENCES = 2000
_CHUNK = 2048

Histograms = NDArray[np.float32]


def edge_count(pixels: Pixels) -> float:
    import cv2

    from outlens.scores.edges import find_edges
    from outlens.scores.settings import ScoreSettings

    plane = pixels[0] if len(pixels) == 1 else cv2.cvtColor(pixels.transpose(1, 2, 0), cv2.COLOR_RGB2GRAY)
    return float(find_edges(np.asarray(plane, np.uint8), ScoreSettings()).sum())


def histogram(pixels: Pixels) -> Histograms:
    """The square roots of each channel's histogram, as one unit vector."""
    counts = [np.bincount(plane.ravel() // (256 // BINS), minlength=BINS) for plane in pixels]
    return np.sqrt(np.concatenate(counts) / pixels.size, dtype=np.float32)


def nearest_histograms(
    histograms: Histograms, owners: Sequence[str], normals: Histograms, normal_owners: Sequence[str]
) -> Values:
    """The mean Hellinger distance to the nearest normals of other owners; NaN if there is no other owner."""
    chosen = np.random.default_rng(0).permutation(len(normals))[:MOST_REFERENCES]
    _, codes = np.unique([*owners, *(normal_owners[index] for index in chosen)], return_inverse=True)
    own, theirs = codes[: len(owners)], codes[len(owners) :]
    references, count = normals[chosen].astype(np.float64), min(NEIGHBOURS, len(chosen))
    scores = np.empty(len(histograms))
    for start in range(0, len(histograms), _CHUNK):
        rows = slice(start, start + _CHUNK)
        squared = np.where(own[rows, None] == theirs, np.inf, 1 - histograms[rows] @ references.T)
        nearest = np.sqrt(np.partition(squared, count - 1, axis=1)[:, :count].clip(0))
        scores[rows] = np.ma.masked_invalid(nearest).mean(axis=1).filled(np.nan)
    return scores
