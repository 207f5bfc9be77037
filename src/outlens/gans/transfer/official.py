"""The networks inside an official StyleGAN2 `.pkl`, as tensors under the file's own names."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from outlens.errors import UsageError
from outlens.gans.base import LARGEST_RESOLUTION, GanConfig
from outlens.gans.stylegan2.gan import SMALLEST_RESOLUTION
from outlens.gans.stylegan2.generator import MAPPING_LR_MULTIPLIER
from outlens.gans.transfer.inert import Call, PickleError, entries, read_inert
from outlens.gans.transfer.tensors import PARAMETER, STORAGE, TENSOR, read_tensor

MAX_FILE_BYTES = 2 * 2**30
"""Config F at 1024 pixels takes under 400 MB."""
MAX_MODULES = 1000
MAX_WIDTH = 4096

_MODULE = "torch_utils.persistence._reconstruct_persistent_obj"
_TENSORFLOW = "dnnlib.tflib.network.Network"
_NUMPY = ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
_ALLOWED = {
    *(_MODULE, _TENSORFLOW, PARAMETER, TENSOR, STORAGE),
    *("dnnlib.util.EasyDict", "collections.OrderedDict", "builtins.set", "numpy.dtype", "numpy.ndarray"),
    *(f"numpy.{core}.{name}" for core in ("core", "_core") for name in _NUMPY),
}
_TAPS = torch.tensor([1.0, 3.0, 3.0, 1.0], device="cpu") / 8

Modules = dict[str, dict[Any, Any]]
"""Each module's attributes, by its dotted name. The top one's name is empty."""


@dataclass(frozen=True)
class OfficialNetworks:
    """The averaged generator and the discriminator of a file."""

    config: GanConfig
    generator: dict[str, Tensor]
    discriminator: dict[str, Tensor]


def read_official(path: Path) -> OfficialNetworks:
    """Read a `.pkl` in the PyTorch format without running anything in it, or raise `UsageError`."""
    try:
        size = path.stat().st_size
        if not 0 < size <= MAX_FILE_BYTES:
            raise PickleError(f"it has {size:,} bytes, and must have from 1 to {MAX_FILE_BYTES:,}")
        # Reading from a map stops at the file's end, whatever length the stream claims.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:
            if stream[:2] == b"PK":
                raise PickleError("it is an archive, such as torch.save writes, and not a plain pickle")
            return _networks(read_inert(stream, _ALLOWED), size)
    except OSError as error:
        raise UsageError(f"{path} cannot be opened: {error.strerror}.") from error
    except PickleError as error:
        raise UsageError(f"{path} cannot be used as a StyleGAN2 network: {error}.") from error


def _networks(content: Any, file_bytes: int) -> OfficialNetworks:
    match content:
        case (Call(name=name), *_) if name == _TENSORFLOW:
            raise PickleError(
                "it is in the TensorFlow format; convert it with legacy.py from NVIDIA's stylegan2-ada-pytorch"
            )
    top = entries(content)
    if "G_ema" not in top or "D" not in top:
        raise PickleError("it lacks G_ema or D")
    generator, discriminator = _modules(top["G_ema"]), _modules(top["D"])
    _check_architecture(generator, discriminator)
    weights = _weights(generator, file_bytes)
    return OfficialNetworks(_config(generator, weights), weights, _weights(discriminator, file_bytes))


def _modules(network: Any) -> Modules:
    found: Modules = {}
    waiting = [("", network)]
    while waiting:
        name, record = waiting.pop()
        match record:
            case Call(name=called, args=(description,)) if called == _MODULE:
                found[name] = entries(entries(description).get("state"))
            case _:
                raise PickleError("a part of it is not stored as the official code stores a network")
        children = entries(found[name].get("_modules")).items()
        waiting += [(_join(name, key), child) for key, child in children if child is not None]
        if len(found) + len(waiting) > MAX_MODULES:
            raise PickleError(f"a network has more than {MAX_MODULES} layers")
    return found


def _join(prefix: str, key: object) -> str:
    if not isinstance(key, str) or not key.isidentifier() or len(prefix) + len(key) > 100:
        raise PickleError("a layer has an impossible name")
    return f"{prefix}.{key}" if prefix else key


def _check_architecture(generator: Modules, discriminator: Modules) -> None:
    if "synthesis.b4" not in generator:
        raise PickleError("its generator is StyleGAN3 or another design")
    if generator[""].get("c_dim") != 0:
        raise PickleError("it is conditional on class labels")
    for role, modules, wanted in (("generator", generator, "skip"), ("discriminator", discriminator, "resnet")):
        if any(state.get("architecture", wanted) != wanted for state in modules.values()):
            raise PickleError(f"its {role}'s architecture is not {wanted!r}")
        if any(state.get("activation", "lrelu") not in ("lrelu", "linear") for state in modules.values()):
            raise PickleError(f"its {role} uses another activation than leaky ReLU")


def _weights(modules: Modules, file_bytes: int) -> dict[str, Tensor]:
    """Parameters and buffers alike, since frozen layers keep their weights as buffers."""
    weights, values = {}, 0
    for module, state in modules.items():
        for key, record in (entries(state.get("_parameters")) | entries(state.get("_buffers"))).items():
            if record is None:
                continue
            name, tensor = _join(module, key), read_tensor(record)
            values += tensor.numel() + 100  # A tensor's header alone is longer, so aliases cannot multiply a file.
            if values > file_bytes:
                raise PickleError("its tensors are larger than the file")
            if module.startswith("mapping.fc"):
                tensor *= _number(state.get("bias_gain"), "mapping learning rate") / MAPPING_LR_MULTIPLIER
            if not tensor.isfinite().all():
                raise PickleError(f"{name} holds values that are not finite")
            if key != "resample_filter":
                weights[name] = tensor
            elif tensor.shape != (4, 4) or not torch.allclose(tensor, torch.outer(_TAPS, _TAPS)):
                raise PickleError("it resamples with another filter than [1, 3, 3, 1]")
    return weights


def _number(value: object, meaning: str) -> float:
    if not isinstance(value, int | float) or not 0 < value < 1e9:
        raise PickleError(f"its {meaning} is not a positive number")
    return value


def _config(generator: Modules, weights: dict[str, Tensor]) -> GanConfig:
    """Widths come from the tensors, as the stored arguments are nested differently in each official repository."""

    def length(name: str) -> int:
        if name not in weights or weights[name].ndim == 0:
            raise PickleError(f"it lacks the tensor {name}")
        if len(weights[name]) > MAX_WIDTH:
            raise PickleError(f"{name} is wider than {MAX_WIDTH}")
        return len(weights[name])

    sides = [2**level for level in range(2, 16) if f"synthesis.b{2**level}" in generator]
    widths = {side: length(f"synthesis.b{side}.conv1.weight") for side in sides}
    channels = length("synthesis.b4.torgb.weight")
    if channels not in (1, 3) or not SMALLEST_RESOLUTION <= sides[-1] <= LARGEST_RESOLUTION:
        raise PickleError(f"it draws {channels} channels at {sides[-1]} pixels, not 1 or 3 at 16 to 1024")
    clamp = generator.get("synthesis.b4.conv1", {}).get("conv_clamp")
    return GanConfig(
        family="stylegan2",
        resolution=sides[-1],
        channels=channels,
        channel_base=max(side * width for side, width in widths.items()),
        max_channels=max(widths.values()),
        latent_dim=length("mapping.fc0.weight"),
        mapping_layers=sum(name.startswith("mapping.fc") for name in generator),
        conv_clamp=None if clamp is None else float(_number(clamp, "clamp")),
    )
