"""Training curves as small charts, one for each number that a stage recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outlens.outputs.pages import charts

Rows = Sequence[Mapping[str, float | None]]

MOST_POINTS = 200
_AXES = ("images", "seconds")


@dataclass(frozen=True)
class Curve:
    """`broken` counts the values that were not finite, which the line cannot show."""

    name: str
    path: str
    low: float | None
    high: float | None
    last: float | None
    images: int
    broken: int


def draw_curves(rows: Rows) -> list[Curve]:
    names = dict.fromkeys(name for row in rows for name in row if name not in _AXES)
    return [
        _curve(name, np.array([(row["images"], row[name]) for row in rows if name in row], float)) for name in names
    ]


def _curve(name: str, points: np.ndarray) -> Curve:
    images = int(points[:, 0].max())
    finite = points[np.isfinite(points[:, 1])]
    broken = len(points) - len(finite)
    if not len(finite):
        return Curve(name, "", None, None, None, images, broken)
    x, y = np.array([part.mean(axis=0) for part in np.array_split(finite, min(len(finite), MOST_POINTS))]).T
    across, up = x / max(images, 1), charts.Scale.around(y, below=0.05, above=0.05)(y)
    # A lone point needs a segment of no length to show as a dot.
    return Curve(name, charts.line(across, up) + "h0", y.min(), y.max(), y[-1], images, broken)
