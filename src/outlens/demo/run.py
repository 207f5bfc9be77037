"""Draw phantoms, fit on the normal ones, and score new ones of which some have faults."""

from itertools import count
from pathlib import Path

from outlens.demo.phantoms import FAULTS, posed_slices, write_patients, write_plane
from outlens.fitting.run import fit
from outlens.outputs.folder import claim
from outlens.progress import Progress, silent
from outlens.scoring.result import Result
from outlens.scoring.run import score
from outlens.settings import FitOptions
from outlens.training.budget import Budget

BUDGET = Budget(seconds=75)
NORMAL_PREFIX = "normal-"

# Among a few new normals, chance alone can put the share of false alarms far from the promised one.
_SIDE, _PATIENTS, _SLICES, _NEW_NORMALS = 64, 150, 4, 100


def run_demo(folder: Path, progress: Progress = silent, *, device: str = "auto", overwrite: bool = False) -> Result:
    """Leaves the images in `folder/images`, the model in `folder/model`, and the results in `folder` itself."""
    images = folder / "images"
    with claim(
        images, command="demo", settings={}, outputs=["normal", "new"], replace_finished=True, overwrite=overwrite
    ):
        write_patients(images / "normal", range(_PATIENTS), slices=_SLICES, side=_SIDE, draw=posed_slices)
        _write_new(images / "new")
    options = FitOptions(preset="general-grey", budget=BUDGET, device=device)
    model = fit(images / "normal", folder / "model", options, progress, overwrite=overwrite)
    return score(model, images / "new", output=folder, progress=progress, overwrite=overwrite)


def _write_new(folder: Path) -> None:
    """One slice each of patients that the fit never saw."""
    planes = (posed_slices(patient, 1, _SIDE)[0] for patient in count(_PATIENTS))
    for number in range(_NEW_NORMALS):
        write_plane(folder / f"{NORMAL_PREFIX}{number:02d}.png", next(planes))
    for name, draw_fault in FAULTS.items():
        write_plane(folder / f"{name}.png", draw_fault(next(planes)))
