"""The named detectors. A new one is an entry in `PRESETS`, which also puts it under the contract tests."""

from dataclasses import dataclass, replace
from typing import Literal

from outlens.errors import UsageError
from outlens.gans.base import GanConfig
from outlens.gans.pggan import plan as pggan
from outlens.gans.wgan import plan as wgan
from outlens.projection.base import ProjectorName
from outlens.projection.settings import ProjectorSettings
from outlens.scores.lpips import WIDTHS
from outlens.scores.registry import PAPER_SCORES
from outlens.scores.settings import ScoreSettings
from outlens.settings import Settings
from outlens.training.budget import Budget
from outlens.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Preset:
    """
    Attributes:
        settings: At full size. A budget narrows them.
        length: How long to train when the user gives no budget.
        window: For input in Hounsfield units, unless the user gives one.
        snapshots: Keep the snapshot with the lowest Fréchet distance, and not the last.
        start: The weights that the paper starts from, in words, if they are not random.
    """

    settings: Settings
    length: Budget
    window: tuple[float, float] | None = None
    framing: Literal["field", "body"] = "field"
    snapshots: bool = False
    start: str | None = None


def _paper(name: str, gan: GanConfig, recipe: Recipe, *, score: str, map_of: str, projector: ProjectorName) -> Settings:
    """Every paper's method gives all eleven columns, and judges by its own."""
    return Settings(
        preset=name,
        gan=gan,
        recipe=recipe,
        columns=PAPER_SCORES,
        signals={score: 1.0},
        anatomy="lpips",
        maps=(map_of,),
        projector=projector,
        lpips=WIDTHS,
    )


_CONFIG_F = GanConfig(family="stylegan2", resolution=64, channels=1)
# Neither paper has an encoder for StyleGAN2. Ours is trained afterwards, and leaves the GAN as it is.
_CONFIG_F_RECIPE = Recipe(precision="fp32", encoder_share=0.05)

_TABLE = (
    Preset(
        settings=_paper("s2-anogan", _CONFIG_F, _CONFIG_F_RECIPE, score="canny", map_of="lpips", projector="paper"),
        length=Budget(images=7_000_000),
    ),
    Preset(
        settings=_paper(
            "f-anogan", wgan.PAPER_CONFIG, wgan.PAPER_RECIPE, score="f_anogan", map_of="res", projector="encoder"
        ),
        length=Budget(images=wgan.PAPER_IMAGES),
    ),
    Preset(
        settings=_paper(
            "pg-anogan", pggan.PAPER_CONFIG, pggan.PAPER_RECIPE, score="pg_anogan", map_of="res", projector="encoder"
        ),
        length=Budget(images=pggan.PAPER_IMAGES),
    ),
    Preset(
        settings=replace(
            _paper(
                "stylegan2-ct",
                replace(_CONFIG_F, resolution=512),
                replace(_CONFIG_F_RECIPE, betas=(0.9, 0.99), mirror=True, ada="sym6", ema_rampup=0.05),
                score="wd",
                map_of="lpips",
                projector="paper",
            ),
            projection=ProjectorSettings(final_noise="stored", quantize=True),
            scoring=ScoreSettings(mse="body"),
        ),
        length=Budget(images=25_000_000),
        window=(50.0, 350.0),
        snapshots=True,
        start="StyleGAN2's FFHQ weights",
    ),
)
PRESETS = {preset.settings.preset: preset for preset in _TABLE}
DEFAULT_PRESET = "stylegan2-ct"


def find_preset(name: str | None) -> Preset:
    if name is not None and name not in PRESETS:
        raise UsageError(f"There is no preset named {name!r}: choose from {', '.join(PRESETS)}.")
    return PRESETS[name or DEFAULT_PRESET]
