"""The scores, tables and figure of `training_study.py`. Images at even places are normal, and the others anomalous."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

from outlens.evaluation.auroc import BOOTSTRAP_DRAWS, auroc, auroc_interval
from outlens.evaluation.figures import COLOURS
from outlens.evaluation.reproduce.experiments import PAPER_PSNR, PATHOLOGY, paper_auroc
from outlens.files import write_json
from outlens.items.base import Pixels
from outlens.projection.descent import CPU_GROUP
from outlens.results import Values
from outlens.scores.edges import find_edges
from outlens.scores.levels import to_grey
from outlens.scores.pixels import psnr
from outlens.scores.settings import ScoreSettings

Detector = Callable[[NDArray[np.uint8]], NDArray]
Row = dict[str, Any]

CANNY: Detector = partial(find_edges, settings=ScoreSettings())
OTHER_CANNYS: dict[str, Detector] = {
    "no blur": partial(find_edges, settings=ScoreSettings(canny_kernel=1)),
    "blur of sigma 1": partial(find_edges, settings=ScoreSettings(canny_sigma=1)),
    "thresholds 50 and 100": partial(find_edges, settings=ScoreSettings(canny_low=50, canny_high=100)),
    "5×5 Sobel, whole blur of sigma 3": lambda plane: cv2.Canny(
        cv2.GaussianBlur(plane, (0, 0), 3), 100, 200, apertureSize=5
    ),
}


@dataclass(frozen=True)
class Projected:
    """`as_trained` is whether `scale` is the one that the generator was trained at."""

    images_seen: int
    steps: int
    scale: str
    as_trained: bool
    arrays: dict[str, NDArray]

    def __len__(self) -> int:
        return len(self.arrays["real"])

    def edges(self, of: str = "real", detector: Detector = CANNY) -> Values:
        return _count(to_grey(torch.from_numpy(self.arrays[of])), detector)

    def canny(self, noise: str = "optimised", detector: Detector = CANNY) -> Values:
        return self.edges("real", detector) - self.edges(noise, detector)

    def psnr(self, noise: str = "optimised") -> Values:
        return psnr(*(torch.from_numpy(self.arrays[name]) for name in ("real", noise))).double().numpy()


def _count(planes: Iterable[NDArray[np.uint8]], detector: Detector) -> Values:
    return np.array([np.count_nonzero(detector(plane)) for plane in planes], float)


def _area(scores: Values) -> list[float]:
    return list(auroc_interval(scores[::2], scores[1::2]))


def _paired(measure: Callable[[NDArray, NDArray], float], count: int) -> list[float]:
    """A measure of the normal and the anomalous images' places, and its 95% interval over resamples of both."""
    rng, sides = np.random.default_rng(0), (np.arange(0, count, 2), np.arange(1, count, 2))
    draws = [measure(*(rng.choice(side, len(side)) for side in sides)) for _ in range(BOOTSTRAP_DRAWS)]
    return [measure(*sides), *map(float, np.quantile(draws, [0.025, 0.975]))]


def _gain(scores: Values, other: Values) -> list[float]:
    return _paired(lambda n, a: auroc(scores[n], scores[a]) - auroc(other[n], other[a]), len(scores))


def _normal_mean(values: Values) -> list[float]:
    return _paired(lambda normal, _: float(values[normal].mean()), len(values))


def _curve_row(result: Projected) -> Row:
    canny, edges = result.canny(), result.edges()
    return {
        "kimg": result.images_seen / 1000,
        "steps": result.steps,
        "Canny": _area(canny),
        "edge count": _area(edges),
        "Canny − edge count": _gain(canny, edges),
        "LPIPS": _area(result.arrays["lpips"]),
        "PSNR": _normal_mean(result.psnr()),
        "PSNR, stored noise": _normal_mean(result.psnr("stored")),
    }


def _readings(result: Projected) -> Iterator[Row]:
    """Each is held against the default reading of its score, on the same images."""
    canny, edges, norm = result.canny(), result.edges(), result.arrays["norm"]
    readings: dict[str, tuple[Values, Values | None, Values | None]] = {
        "Canny (default: signed, optimised noise)": (canny, None, edges),
        "Canny, stored noise": (result.canny("stored"), canny, edges),
        "Canny, absolute": (np.abs(canny), canny, edges),
        **{
            f"Canny, {name}": (result.canny(detector=detector), canny, result.edges(detector=detector))
            for name, detector in OTHER_CANNYS.items()
        },
        "A_0 (default: −‖w‖)": (-norm, None, None),
        "A_0 as +‖w‖": (norm, -norm, None),
        "A_0 as +‖w − μ‖": (result.arrays["offset"], -norm, None),
        "MSE (default: optimised noise)": (-result.psnr(), None, None),
        "MSE, stored noise": (-result.psnr("stored"), -result.psnr(), None),
    }
    for name, (scores, default, baseline) in readings.items():
        yield {
            "reading": name,
            "AUROC": _area(scores),
            "minus the default": None if default is None else _gain(scores, default),
            "its edge count": None if baseline is None else _area(baseline),
        }


def write_report(
    folder: Path, results: Sequence[Projected], pixels: Mapping[Any, Pixels], *, steps: int, sample: int
) -> str:
    """Write study.json, study.md and study.png, and return the Markdown. `pixels` is the whole test set, by scale."""
    whole = [result for result in results if len(result) == sample]
    trained = [result for result in whole if result.as_trained]
    # Of the snapshots that were projected at several step counts, the last.
    several = [result for result in trained if result.steps != steps] or trained
    seen = max(result.images_seen for result in several)
    last = [result for result in results if result.images_seen == seen]
    longest = max((result for result in trained if result.images_seen == seen), key=lambda result: result.steps)
    by_images = [_curve_row(result) for result in trained if result.steps == steps]
    by_steps = [_curve_row(result) for result in last if result.as_trained and len(result) == sample]
    first_few = [
        {"steps": result.steps, "PSNR": _normal_mean(result.psnr()[:CPU_GROUP])} for result in last if result.as_trained
    ]
    tables = {
        "Against images seen": by_images,
        "Against projector steps": by_steps,
        f"PSNR of the first {min(sample, CPU_GROUP) // 2} normal images": first_few,
        f"The paper's scores, at {longest.images_seen / 1000:g} kimg and {longest.steps} steps": [
            {"score": label, "AUROC": _area(longest.arrays[name]), "the paper": paper_auroc("s2-anogan", name, "")}
            for name, label in PATHOLOGY.scores.items()
        ],
        f"Readings, at {longest.images_seen / 1000:g} kimg and {longest.steps} steps": list(_readings(longest)),
        "Patch scale, with one generator": [
            {"scale": f"{result.scale}{'' if result.as_trained else ' (not as trained)'}"} | _curve_row(result)
            for result in last
            if result.steps == steps and len(result) == sample
        ],
        f"Edge count alone, on {len(next(iter(pixels.values()))):,} test images": [
            {"Canny": name} | {str(scale): _area(_count(images[:, 0], detector)) for scale, images in pixels.items()}
            for name, detector in ({"default": CANNY} | OTHER_CANNYS).items()
        ],
    }
    write_json(folder / "study.json", {"sample": sample, "tables": tables})
    _plot(folder / "study.png", by_images, by_steps, first_few)
    sections = [f"### {title}\n\n{_markdown(rows)}" for title, rows in tables.items() if rows]
    text = "\n\n".join([f"AUROC, or PSNR of normal images, with 95% intervals, on {sample} images.", *sections]) + "\n"
    (folder / "study.md").write_text(text, encoding="utf-8")
    return text


def _markdown(rows: Sequence[Row]) -> str:
    def cell(value: object) -> str:
        return "{:.2f} [{:.2f}, {:.2f}]".format(*value) if isinstance(value, list) else str(value or "")

    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plot(path: Path, by_images: Sequence[Row], by_steps: Sequence[Row], first_few: Sequence[Row]) -> None:
    def draw(axes: Any, rows: Sequence[Row], across: str, column: str, label: str, colour: str) -> None:
        x, (value, low, high) = [row[across] for row in rows], np.array([row[column] for row in rows]).reshape(-1, 3).T
        axes.plot(x, value, "o-", color=colour, label=label)
        axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)

    labels = {"kimg": "Thousands of images seen", "steps": "Projector steps"}
    papers = {"AUROC": paper_auroc("s2-anogan", "canny", ""), "PSNR": PAPER_PSNR["s2-anogan"][0]}
    lines = {"AUROC": ("Canny", "edge count"), "PSNR": ("PSNR", "PSNR, stored noise")}
    figure = Figure(figsize=(9, 7), layout="constrained")
    cells = [(kind, *side) for kind in lines for side in (("kimg", by_images), ("steps", by_steps))]
    for axes, (kind, across, rows) in zip(figure.subplots(2, 2).flat, cells, strict=True):
        for column, colour in zip(lines[kind], COLOURS, strict=False):
            draw(axes, rows, across, column, column, colour)
        if (kind, across) == ("PSNR", "steps"):
            rows = first_few
            draw(axes, rows, across, "PSNR", "PSNR, first few images", COLOURS[2])
        axes.axhline(papers[kind], color="black", linestyle=":", label="the paper")
        axes.set(xscale="log", xlabel=labels[across], ylabel=kind, ylim=(0, 1) if kind == "AUROC" else None)
        axes.set_xticks([row[across] for row in rows], [f"{round(row[across], 1):g}" for row in rows])
        axes.minorticks_off()
        axes.legend(loc="center left" if kind == "PSNR" else "lower left")
    figure.savefig(path, dpi=110)
