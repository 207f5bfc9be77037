"""The families of GAN. A new one is a folder beside this file and a line in `FAMILIES`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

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
    """`stages` is called as `stages(gan, recipe, lpips=...)`. `ignores` names fields of `GanConfig`."""

    build: Callable[[GanConfig], Gan]
    stages: Callable[..., list[Stage]]
    ignores: tuple[str, ...] = ()


_STYLE = ("mapping_layers", "conv_clamp")
FAMILIES: dict[str, Family] = {
    "stylegan2": Family(StyleGan2, stylegan2_stages),
    "wgan": Family(FAnoGan, wgan_stages, _STYLE),
    "pggan": Family(PgAnoGan, pggan_stages, _STYLE),
    "restorer": Family(Restorer, restorer_stages, (*_STYLE, "channel_base")),
}


def _family(name: str) -> Family:
    if name not in FAMILIES:
        raise UsageError(f"The GAN family must be one of {', '.join(FAMILIES)}, not {name!r}.")
    return FAMILIES[name]


def build_gan(config: GanConfig) -> Gan:
    """Untrained networks, drawn from torch's global generator."""
    return _family(config.family).build(config)


def fields_in_use(config: GanConfig) -> dict[str, object]:
    return {name: value for name, value in asdict(config).items() if name not in _family(config.family).ignores}


def training_stages(gan: Gan, recipe: Recipe, *, lpips: nn.Module | None = None) -> list[Stage]:
    """What to train, in order. Load any starting weights into `gan` first."""
    return _family(gan.config.family).stages(gan, recipe, lpips=lpips)
