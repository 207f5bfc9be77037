"""Training curves as small charts, one for each number that a stage recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outlens.outputs.pages import charts

MOST_POINTS = 200
_AXES = ("images", "seconds")


@dataclass(frozen=True)
class Curve:
    name: str
    path: str
    low: float
    high: float
    last: float
    images: int


def draw_curves(rows: Sequence[Mapping[str, float]]) -> list[Curve]:
    names = dict.fromkeys(name for row in rows for name in row if name not in _AXES)
    return [
        _curve(name, np.array([(row["images"], row[name]) for row in rows if name in row], float)) for name in names
    ]


def _curve(name: str, points: np.ndarray) -> Curve:
    images = int(points[:, 0].max())
    x, y = np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), MOST_POINTS))]).T
    across, up = x / max(images, 1), charts.Scale.around(y, below=0.05, above=0.05)(y)
    # A lone point needs a segment of no length to show as a dot.
    return Curve(name, charts.line(across, up) + "h0", y.min(), y.max(), y[-1], images)
