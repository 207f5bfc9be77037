"""What `fit` and `calibrate` say of the model that they leave."""

from pathlib import Path

from outlens.cli.console import say
from outlens.fitting.facts import promise_notes
from outlens.model import Model
from outlens.projection.base import ProjectorName
from outlens.storage.model_folder import CARD


def say_promise(model: Model, projector: ProjectorName, folder: Path) -> None:
    for name, calibration in model.calibrations.items():
        say(f"The projector {name} is calibrated to flag {100 * calibration.item_rate:.3g}% of normal images.")
    for note in promise_notes(model, projector):
        say(note)
    say(f"The model is in {folder}: open {folder / CARD}")
