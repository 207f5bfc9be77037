"""A model whose scores can be worked out by hand, and inputs and outputs of scoring."""

import csv
from types import SimpleNamespace

import numpy as np
from PIL import Image

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals
from outlens.items.preprocessing import Preprocessing
from outlens.progress import silent
from outlens.results import Measurements


class DarknessModel:
    """Scores an item by its darkest pixel. Normal items have none under 100. `before` sees each batch first."""

    columns = ("darkest", "mean")
    projector = "encoder"
    device = SimpleNamespace(type="cpu")
    fingerprint = "darkness"
    folder = None

    def __init__(self, before=None):
        self.preprocessing = Preprocessing(size=16, channels=3, mpp=1.0, window=(50, 350))
        values, each = np.linspace(0, 155, 100), np.arange(100)
        normals = Normals(components={"darkest": values, "mean": values}, patient=each, scan=np.full(100, -1))
        self.fusion = Fusion.fit(normals, shares={"darkest": 1}, anatomy="darkest")
        self.calibrations = {"encoder": Calibration.fit(normals, self.fusion, rate=0.01)}
        self.batches, self.before = [], before

    def measure(self, pixels, *, projector=None, maps=False, reconstructions=False, progress=silent):
        if self.before:
            self.before(self, pixels)
        self.batches.append(len(pixels))
        progress("Measuring", len(pixels) / 2, len(pixels))
        darkness = 255.0 - pixels.min(axis=1)
        return Measurements(
            components={"darkest": darkness.max(axis=(1, 2)), "mean": darkness.mean(axis=(1, 2))},
            maps=(darkness / 155).astype(np.float32) if maps else None,
            reconstructions=np.maximum(pixels, 100) if reconstructions else None,
        )


def write_greys(folder, levels, shape=(20, 24)):
    """A flat image for each grey level, named by its position."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, level in enumerate(levels):
        Image.fromarray(np.full(shape, level, np.uint8)).save(folder / f"{index:04}.png")
    return folder


def read_table(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def outputs(folder):
    """The bytes of each table and map."""
    files = [*folder.glob("*.csv"), *(folder / "maps").rglob("*.*")]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
