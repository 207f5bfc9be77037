"""The families of GAN. A new one is a folder beside this file and a line in `FAMILIES`."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from outlens.errors import UsageError
from outlens.gans.base import Gan, GanConfig
from outlens.gans.pggan.networks import PgAnoGan
from outlens.gans.pggan.stages import pggan_stages
from outlens.gans.restorer.networks import Restorer
from outlens.gans.restorer.stages import restorer_stages
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.gans.stylegan2.stages import stylegan2_stages
from outlens.gans.wgan.networks import FAnoGan
from outlens.gans.wgan.stages import wgan_stages
from outlens.training.recipe import Recipe
from outlens.training.stage import Stage


@dataclass(frozen=True)
class Family:
    """`stages` is called as `stages(gan, recipe, lpips=..., backbone=...)`."""

    build: Callable[[GanConfig], Gan]
    stages: Callable[..., list[Stage]]


FAMILIES: dict[str, Family] = {
    "stylegan2": Family(StyleGan2, stylegan2_stages),
    "wgan": Family(FAnoGan, wgan_stages),
    "pggan": Family(PgAnoGan, pggan_stages),
    "restorer": Family(Restorer, restorer_stages),
}


def _family(name: str) -> Family:
    if name not in FAMILIES:
        raise UsageError(f"The GAN family must be one of {', '.join(FAMILIES)}, not {name!r}.")
    return FAMILIES[name]


def build_gan(config: GanConfig) -> Gan:
    """Untrained networks, drawn from torch's global generator."""
    return _family(config.family).build(config)


def training_stages(
    gan: Gan, recipe: Recipe, *, lpips: nn.Module | None = None, backbone: nn.Module | None = None
) -> list[Stage]:
    """What to train, in order. Load any starting weights into `gan` first."""
    return _family(gan.config.family).stages(gan, recipe, lpips=lpips, backbone=backbone)
