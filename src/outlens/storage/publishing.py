"""Writing a model that is in memory to a folder that the user names."""

from pathlib import Path

from outlens.errors import UsageError
from outlens.model import Model, digest
from outlens.outputs.folder import claim, locked
from outlens.outputs.model_card.card import write_card
from outlens.storage.description import DamageError, read_description
from outlens.storage.model_folder import CARD, DESCRIPTION, MODEL_FILES, save_description, save_model


def check_free(folder: Path, *, overwrite: bool) -> None:
    if (folder / DESCRIPTION).exists() and not overwrite:
        raise UsageError(f"{folder} already holds a model: choose another folder, or pass --overwrite.")


def check_writable(folder: Path) -> None:
    """Refuse a model's folder that is read-only or in use, before a long calibration and not after it."""
    with locked(folder):
        pass


def publish(model: Model, folder: Path, *, overwrite: bool = False) -> None:
    """Write the model and its card. Another model or other files in the way need `overwrite`."""
    check_free(folder, overwrite=overwrite)
    if _has_weights_of(model, folder):
        update(model, folder)
        return
    with claim(folder, command="save", settings={}, outputs=MODEL_FILES, replace_finished=True, overwrite=overwrite):
        write_card(folder / CARD, model)
        save_model(model, folder)


def update(model: Model, folder: Path) -> None:
    """Give the folder that `model` was loaded from its new calibration. A kill leaves the old one or the new."""
    with locked(folder):
        if not _has_weights_of(model, folder):
            raise UsageError(f"{folder} now holds another model, so it is left as it is.")
        # No card is better than one that states the old promise.
        (folder / CARD).unlink(missing_ok=True)
        save_description(model, folder)
        write_card(folder / CARD, model)


def _has_weights_of(model: Model, folder: Path) -> bool:
    try:
        return read_description(folder / DESCRIPTION).weights_sha256 == digest(model.state_dict())
    except (OSError, DamageError, UsageError):
        return False
