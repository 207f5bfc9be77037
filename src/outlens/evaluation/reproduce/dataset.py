"""A data folder: `train/`, `test/normal/`, `test/<set>/`, and perhaps a `manifest.csv` that names the patients."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from outlens.errors import UsageError
from outlens.readers.cases import Case
from outlens.readers.discover import discover
from outlens.readers.images import ImageCase, read_image

NORMAL = "normal"
TISSUE_SATURATION = 20


@dataclass(frozen=True)
class LabelledImage:
    """`patient` is None where it is not known."""

    case: Case
    set: str
    patient: str | None


@contextmanager
def open_test_images(data: Path, seed: int) -> Iterator[list[LabelledImage]]:
    """Every test image, shuffled, with the sets taking turns: any first part of the list is a balanced sample."""
    folders = sorted(path for path in (data / "test").glob("[!._]*") if path.is_dir())
    if not (data / "train").is_dir() or data / "test" / NORMAL not in folders or len(folders) < 2:
        raise UsageError(f"{data} must hold train/, test/{NORMAL}/ and at least one other folder under test/.")
    patients, rng = _read_manifest(data), np.random.default_rng(seed)
    with ExitStack() as stack:
        sets = []
        for folder in sorted(folders, key=lambda folder: folder.name != NORMAL):
            cases = stack.enter_context(discover([folder])).cases
            if not cases:
                raise UsageError(f"There are no images in {folder}.")
            if any(case.kind in ("volume", "slide") for case in cases):
                raise UsageError(f"{folder} holds whole scans or slides: cut them into images with outlens extract.")
            shuffled = (cases[index] for index in rng.permutation(len(cases)))
            sets.append([LabelledImage(case, folder.name, _patient(case, patients)) for case in shuffled])
        yield [image for turn in zip_longest(*sets) for image in turn if image is not None]


def tissue_fraction(case: Case) -> float:
    """The share of pixels whose HSV saturation is above 20 of 255. NaN for what is not an 8-bit colour image."""
    values = read_image(case).values if isinstance(case, ImageCase) else None
    if values is None or values.ndim != 3 or values.dtype != np.uint8:
        return np.nan
    return float((np.asarray(Image.fromarray(values).convert("HSV"))[..., 1] > TISSUE_SATURATION).mean())


def _patient(case: Case, manifest: dict[Path, str]) -> str | None:
    return manifest.get(Path(case.path).absolute(), case.patient if case.identified else None)


def _read_manifest(data: Path) -> dict[Path, str]:
    path = data / "manifest.csv"
    if not path.is_file():
        return {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream))
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} cannot be read as CSV in UTF-8: {error}.") from error
    if rows and not {"path", "patient"} <= rows[0].keys():
        raise UsageError(f"{path} must have the comma-separated columns path and patient.")
    return {(data / row["path"]).absolute(): row["patient"] for row in rows if row["path"] and row["patient"]}
