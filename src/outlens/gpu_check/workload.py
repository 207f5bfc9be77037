"""Generated images and untrained networks. Neither speed nor agreement depends on what a network has learned."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from outlens.gans.base import Gan, GanConfig
from outlens.gans.registry import build_gan
from outlens.items.preprocessing import Preprocessing
from outlens.model import Model
from outlens.scores.lpips import WIDTHS, Lpips
from outlens.settings import Settings

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True, kw_only=True)
class Scale:
    """
    Attributes:
        compared: The networks that run on both devices, and so must be quick on a CPU.
        trained: Those whose training is timed.
        projected: Those whose projection is timed.
        scored: What replaces fields of the preset's own GAN.
        seconds: The least time that each timing lasts.
    """

    name: str
    compared: GanConfig
    trained: GanConfig
    projected: tuple[GanConfig, ...]
    scored: dict[str, int]
    lpips: tuple[int, int, int, int, int]
    batch: int
    steps: int
    remembered: int
    seconds: float


_CONFIG_F = GanConfig(family="stylegan2", resolution=512, channels=3)
_NARROW = {"resolution": 16, "channel_base": 64, "max_channels": 8, "latent_dim": 8, "mapping_layers": 1}
_TINY = replace(_CONFIG_F, **_NARROW)  # type: ignore[arg-type]

FULL = Scale(
    name="full",
    compared=replace(_CONFIG_F, resolution=64, channel_base=2048, max_channels=128, latent_dim=128),
    trained=_CONFIG_F,
    projected=(replace(_CONFIG_F, resolution=64, channels=1), replace(_CONFIG_F, channels=1)),
    scored={"resolution": 96, "channels": 3},
    lpips=WIDTHS,
    batch=32,
    steps=16,
    remembered=8192,
    seconds=5.0,
)
TINY = Scale(
    name="tiny",
    compared=_TINY,
    trained=_TINY,
    projected=(_TINY,),
    scored=_NARROW,
    lpips=(4, 4, 4, 4, 4),
    batch=4,
    steps=4,
    remembered=16,
    seconds=0.0,
)


def blobs(count: int, config: GanConfig) -> Tensor:
    """Images in [-1, 1] with flat regions and sharp edges, so that every score has something to measure."""
    side = config.resolution
    coarse = torch.randn(count, config.channels, side // 8, side // 8, generator=torch.Generator().manual_seed(0))
    return (4 * F.interpolate(coarse, side, mode="bicubic")).tanh()


def random_gan(config: GanConfig) -> Gan:
    return _awake(build_gan(config))


def random_model(settings: Settings, scale: Scale) -> Model:
    """A preset's networks with its encoder as the projector."""
    gan = replace(settings.gan, **scale.scored)  # type: ignore[arg-type]
    settings = replace(
        settings, gan=gan, projector="encoder", lpips=settings.lpips and scale.lpips, remembered=scale.remembered
    )
    model = Model.empty(settings, Preprocessing(size=gan.resolution, channels=cast(Literal[1, 3], gan.channels)))
    if model.lpips is not None:
        model.lpips = Lpips.random(scale.lpips)
    for buffer in model.memory.buffers():
        if not buffer.any():
            buffer.normal_(std=0.1)
    return _awake(model)


def _awake(network: Network) -> Network:
    """Weights that start at 0, such as the strength of the noise, would hide whole paths from a comparison."""
    for parameter in network.requires_grad_(False).parameters():
        if not parameter.any():
            parameter.normal_(std=0.1)
    return network.eval()
