"""Saving and loading a model. Loading runs no code from the folder and never uses the network."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from outlens.errors import OutlensError, UsageError
from outlens.files import atomic
from outlens.hardware import pick_device
from outlens.model import Model, digest
from outlens.outputs.folder import STATE
from outlens.scores.backbone import Backbone
from outlens.storage.description import DamageError, Description, read_description, write_description
from outlens.storage.unfilled import Unfilled

DESCRIPTION, WEIGHTS, CARD = "model.json", "weights.safetensors", "card.html"
MODEL_FILES = (DESCRIPTION, WEIGHTS, CARD)
_SPARE_ELEMENTS = 2**24
_BACKBONE_ELEMENTS = 2**32
"""timm builds a whole network, twice, of which a model keeps only the first layers."""


def save_model(model: Model, folder: Path) -> None:
    """The description goes last: a folder that has one is whole."""
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    with atomic(folder / WEIGHTS) as partial:
        partial.write_bytes(save(tensors))
    save_description(model, folder)


def save_description(model: Model, folder: Path) -> None:
    """All that a new calibration changes, in one atomic write."""
    description = Description(
        weights_sha256=digest(model.state_dict()),
        info=model.info,
        settings=model.settings,
        preprocessing=model.preprocessing,
        map_scales=model.map_scales,
        fusion=model.fusion,
        calibrations=model.calibrations,
        curves=model.curves,
    )
    write_description(folder / DESCRIPTION, description)
    model.folder = folder


def load_model(folder: str | Path, device: str = "auto") -> Model:
    folder, target = Path(folder), pick_device(device)
    _check_present(folder)
    try:
        description = read_description(folder / DESCRIPTION)
        model = _fill(description, _read_weights(folder / WEIGHTS, description))
    except DamageError as error:
        advice = "copy it again, or repeat the fit with --overwrite"
        raise UsageError(f"The model {folder} is damaged ({error}): {advice}.") from error
    model.info, model.map_scales, model.folder = description.info, description.map_scales, folder
    model.fusion, model.calibrations, model.curves = description.fusion, description.calibrations, description.curves
    return model.to(target).eval().requires_grad_(False)


def _check_present(folder: Path) -> None:
    if (folder / DESCRIPTION).is_file():
        return
    if not folder.exists():
        raise UsageError(f"There is no model at {folder}: make one with `outlens fit`.")
    if not folder.is_dir():
        raise UsageError(f"{folder} is a file, and a model is the folder that `outlens fit` wrote.")
    if (folder / STATE / "work").is_dir():
        raise UsageError(f"The model {folder} is unfinished: wait for its `outlens fit`, or repeat that command.")
    raise UsageError(f"{folder} is not a model: it has no {DESCRIPTION}.")


def _read_weights(path: Path, description: Description) -> dict[str, Tensor]:
    if not path.is_file():
        raise DamageError(f"{path.name} is missing")
    try:
        tensors = load_file(path)
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise DamageError(f"{path.name} cannot be read: {error}") from error
    if digest(tensors) != description.weights_sha256:
        raise DamageError(f"{path.name} does not match the checksum in {DESCRIPTION}")
    return tensors


def _fill(description: Description, tensors: Mapping[str, Tensor]) -> Model:
    allowance = 2 * sum(tensor.numel() for tensor in tensors.values()) + _SPARE_ELEMENTS
    settings, preprocessing = description.settings, description.preprocessing
    try:
        with Unfilled(_BACKBONE_ELEMENTS):
            backbone = None if settings.backbone is None else Backbone(settings.backbone, preprocessing.size)
        with Unfilled(allowance):
            model = Model.empty(settings, preprocessing, backbone)
    except (OutlensError, ValueError) as error:
        raise DamageError(str(error).rstrip(".")) from error
    expected, found = _layout(model.state_dict()), _layout(tensors)
    for name in {**expected, **found}:
        if expected.get(name) != found.get(name):
            raise DamageError(f"the tensor {name} does not fit its settings, as if from another version of outlens")
    # Copied, not assigned: the file's tensors are mapped, and would change under us if it were overwritten.
    model.load_state_dict(tensors)
    return model


def _layout(tensors: Mapping[str, Tensor]) -> dict[str, object]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
