"""A `Gan` to go on training from, or to calibrate as it is."""

import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from outlens.errors import UsageError
from outlens.gans.base import Gan
from outlens.gans.registry import build_gan
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.gans.transfer.official import read_official


def starting_gan(source: Path | Gan, *, channels: int) -> Gan:
    """A copy of another model's networks, or of those in an official `.pkl`, for images of `channels` channels.

    The result keeps the source's family, resolution and widths. A `.pkl` has no encoder, so that is untrained.
    """
    gan = _import_official(source) if isinstance(source, Path) else source
    config, weights = gan.config, gan.state_dict()
    if config.channels != channels:
        if (config.family, channels) != ("stylegan2", 1):
            raise UsageError(
                f"The starting weights are a {config.family} for {config.channels} channels, and these images have "
                f"{channels}: only a colour StyleGAN2 can be converted, to grey."
            )
        weights = {name: _to_grey(name, tensor) for name, tensor in weights.items()}
    start = build_gan(replace(config, channels=channels))
    start.load_state_dict(weights)
    return start.eval()


def _import_official(path: Path) -> StyleGan2:
    networks = read_official(path)
    weights = {f"generator.{name}": tensor for name, tensor in networks.generator.items()}
    weights |= {f"discriminator.{name}": tensor for name, tensor in networks.discriminator.items()}
    # Shapes are compared before any memory is given to the widths that the file claims.
    with torch.device("meta"):
        expected = StyleGan2(networks.config).state_dict()
    shapes = {name: tensor.shape for name, tensor in expected.items() if name.startswith(("generator", "discrim"))}
    faults = {
        "it lacks": shapes.keys() - weights.keys(),
        "it has the unexpected": weights.keys() - shapes.keys(),
        "it has another shape for": {name for name in shapes.keys() & weights if weights[name].shape != shapes[name]},
    }
    for fault, names in faults.items():
        if names:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            listed = ", ".join(sorted(names)[:3])
            raise UsageError(f"{path} cannot be used as a StyleGAN2 network: {fault} {listed}{more}.")
    gan = StyleGan2(networks.config)
    gan.load_state_dict(weights, strict=False)
    gan.measure_latents()
    return gan


def _to_grey(name: str, tensor: Tensor) -> Tensor:
    """G then draws the mean of R, G and B, and D and the encoder answer as they did to a grey image repeated."""
    if name.endswith(("torgb.weight", "torgb.bias")):
        return tensor.mean(0, keepdim=True)
    if name.endswith("fromrgb.weight") or name == "encoder.convs.0.weight":
        return tensor.sum(1, keepdim=True) / math.sqrt(3)  # The gain 1/√fan_in grows by √3.
    return tensor
