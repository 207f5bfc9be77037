"""Test images through the scoring path, in chunks that are kept on disk for a resume and for the figures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from outlens.errors import OutlensError
from outlens.evaluation import baselines
from outlens.evaluation.reproduce.dataset import NORMAL, LabelledImage, tissue_fraction
from outlens.evaluation.reproduce.experiments import SIMILARITY
from outlens.files import atomic
from outlens.items.base import Pixels
from outlens.model import Model, to_images
from outlens.progress import Progress
from outlens.results import Values
from outlens.scores.pixels import psnr
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import score_cases

_PICTURES = ("inputs", "reconstructions")


def measure(
    model: Model,
    images: Sequence[LabelledImage],
    options: ScoreOptions,
    folder: Path,
    *,
    chunk: int,
    fewest: int,
    seconds_left: Callable[[], float],
    progress: Progress,
) -> None:
    """Measure `images` in order, and stop once `fewest` are done and another chunk would not fit in the time left."""
    took = 0.0
    start = max((int(path.stem) for path in _chunks(folder)), default=0)
    while start < len(images) and (start < fewest or took < seconds_left()):
        began, stop = time.monotonic(), min(start + chunk, len(images))
        expected = min(len(images), max(stop, start + chunk * seconds_left() / took)) if took else len(images)

        def advance(task: str, done: float, total: float, start: int = start, expected: float = expected) -> None:
            progress("Scoring", start + done, expected)

        arrays = _measure_chunk(model, images[start:stop], options, advance)
        with atomic(folder / f"{stop:09d}.npz") as partial:
            np.savez(partial, allow_pickle=False, **arrays)
        start, took = stop, time.monotonic() - began


def _chunks(folder: Path) -> list[Path]:
    """Each is named by the number of images done when it ends."""
    return sorted(folder.glob("[0-9]*.npz"))


def _measure_chunk(
    model: Model, images: Sequence[LabelledImage], options: ScoreOptions, progress: Progress
) -> dict[str, NDArray]:
    shape = (len(images), model.preprocessing.channels, model.preprocessing.size, model.preprocessing.size)
    inputs, reconstructions = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    columns = {name: np.full(len(images), np.nan) for name in (*model.columns, "tissue")}
    errors = [""] * len(images)
    for row, result in enumerate(score_cases(model, [image.case for image in images], options, progress)):
        if result.status == "error":
            errors[row] = result.message
            continue
        values = result.items[0].components
        if not np.isfinite(list(values.values())).all():
            errors[row] = "The model gave a score that is not a finite number."
        for name, value in (*values.items(), ("tissue", tissue_fraction(images[row].case))):
            columns[name][row] = value
        inputs[row], reconstructions[row] = result.pictures[0].pixels, result.pictures[0].reconstruction
    real, fake = (to_images(pixels, torch.device("cpu")) for pixels in (inputs, reconstructions))
    return {
        **columns,
        # An exact copy would make the mean infinite. No other 8-bit image of up to 1024 pixels comes near 120 dB.
        "psnr": psnr(real, fake).clamp(max=120).double().numpy(),
        "histograms": np.stack([baselines.histogram(pixels) for pixels in inputs]),
        "errors": np.array(errors, str),
        **dict(zip(_PICTURES, (inputs, reconstructions), strict=True)),
    }


@dataclass(frozen=True)
class Measured:
    """One method's judged images, with an entry for each in every column, and the cause for each of the others."""

    images: list[LabelledImage]
    columns: dict[str, Values]
    errors: dict[str, str]
    places: list[tuple[Path, int]]

    @classmethod
    def load(cls, folder: Path, images: Sequence[LabelledImage]) -> Self:
        parts, places = [], []
        for path in _chunks(folder):
            with np.load(path) as chunk:
                parts.append({name: chunk[name] for name in chunk.files if name not in _PICTURES})
            places += [(path, row) for row in range(len(parts[-1]["errors"]))]
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        causes = arrays.pop("errors")
        kept = np.flatnonzero(causes == "").tolist()
        errors = {image.case.path: str(cause) for image, cause in zip(images, causes, strict=False) if cause}
        judged = [images[index] for index in kept]
        for name in {image.set for image in images} - {image.set for image in judged}:
            cause = next((errors[image.case.path] for image in images if image.set == name), "")
            raise OutlensError(f"No image that was tried from test/{name} could be judged: {cause}")
        columns = {name: values[kept] for name, values in arrays.items()}
        columns[SIMILARITY] = 1 - columns["ssim"]
        columns[baselines.EDGES] = columns.pop("edges")
        columns[baselines.HISTOGRAM] = _nearest_histograms(columns.pop("histograms"), judged)
        return cls(judged, columns, errors, [places[index] for index in kept])

    @property
    def anomalous_sets(self) -> list[str]:
        return sorted({image.set for image in self.images} - {NORMAL})

    def of_set(self, name: str, *, tissue_above: float | None = None) -> NDArray[np.intp]:
        chosen = np.array([image.set == name for image in self.images])
        return np.flatnonzero(chosen if tissue_above is None else chosen & (self.columns["tissue"] > tissue_above))

    def patients(self, indices: NDArray[np.intp]) -> list[str]:
        """An image of no known patient stands for itself."""
        return [self.images[index].patient or self.images[index].case.path for index in indices]

    def pictures(self, index: int) -> tuple[Pixels, Pixels]:
        path, row = self.places[index]
        with np.load(path) as chunk:
            return chunk[_PICTURES[0]][row], chunk[_PICTURES[1]][row]


def _nearest_histograms(histograms: NDArray, images: Sequence[LabelledImage]) -> Values:
    """Against the normal test images of other patients; where the normals are of one patient, against other images."""
    normal = np.array([image.set == NORMAL for image in images])
    alone = len({image.patient for image in images if image.set == NORMAL}) == 1
    owners = np.array([image.case.path if alone or not image.patient else image.patient for image in images])
    return baselines.nearest_histograms(histograms, owners.tolist(), histograms[normal], owners[normal].tolist())
