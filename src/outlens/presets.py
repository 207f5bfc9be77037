"""The named detectors. A new one is an entry in `PRESETS`, which also puts it under the contract tests."""

from dataclasses import dataclass, replace
from typing import Literal

from outlens.errors import UsageError
from outlens.gans.base import GanConfig
from outlens.gans.pggan import plan as pggan
from outlens.gans.wgan import plan as wgan
from outlens.items.survey import Survey
from outlens.projection.base import ProjectorName
from outlens.projection.settings import ProjectorSettings
from outlens.scores.backbone import DEFAULT_BACKBONE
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
        window: For normals in Hounsfield units, unless the user gives one.
        modality: What the normals are taken for, if they do not say.
        snapshots: Keep the snapshot with the lowest Fréchet distance, and not the last.
        start: The weights that the paper starts from, in words, if they are not random.
        size: The largest side of an item, for the presets that take their size from the data. The papers' have None.
        colour: Whether colour input stays in colour.
    """

    settings: Settings
    length: Budget
    window: tuple[float, float] | None = None
    framing: Literal["field", "body"] = "field"
    modality: str | None = None
    snapshots: bool = False
    start: str | None = None
    size: int | None = None
    colour: bool = False

    def channels_for(self, survey: Survey) -> Literal[1, 3]:
        return survey.channels if self.colour else 1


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


def _own(name: str, signals: dict[str, float], *, anatomy: str, maps: tuple[str, ...]) -> Settings:
    return Settings(
        preset=name,
        gan=GanConfig(family="restorer", resolution=128, channels=1, max_channels=64, latent_dim=16),
        recipe=Recipe(batch=16, lr=0.001, betas=(0.9, 0.99)),
        columns=tuple(signals),
        signals=signals,
        anatomy=anatomy,
        maps=maps,
        backbone=DEFAULT_BACKBONE,
    )


_TEN_MINUTES, _SOFT_TISSUE = Budget(seconds=600), (50.0, 350.0)
_BODY = {"layout": 0.52, "detail": 0.18, "strata": 0.28, "residual": 0.02}
_GREY = {"layout": 0.3, "appearance": 0.1, "texture": 0.1, "detail": 0.15, "density": 0.2}
_GREY_GUARDS = {"quality": 0.05, "histogram": 0.08, "residual": 0.02}
_TISSUE_MAPS = ("texture", "colour")


def _body(name: str) -> Preset:
    settings = _own(name, _BODY, anatomy="layout", maps=("detail", "strata", "residual"))
    return Preset(settings=settings, length=_TEN_MINUTES, window=_SOFT_TISSUE, framing="body", size=128)


def _tissue(name: str, signals: dict[str, float]) -> Preset:
    settings = _own(name, signals, anatomy="texture", maps=_TISSUE_MAPS)
    return Preset(settings=settings, length=_TEN_MINUTES, size=224, colour=True)


_CONFIG_F = GanConfig(family="stylegan2", resolution=64, channels=1)
# Neither paper has an encoder for StyleGAN2. Ours is trained afterwards, and leaves the GAN as it is.
_CONFIG_F_RECIPE = Recipe(precision="fp32", encoder_share=0.05)

_TABLE = (
    _tissue(
        "pathology",
        {"texture": 0.81, "colour": 0.09, "quality": 0.05, "histogram": 0.04, "residual": 0.01},
    ),
    replace(_body("liver-ct"), modality="CT"),
    _tissue(
        "general-colour",
        {
            "texture": 0.3,
            "makeup": 0.15,
            "appearance": 0.32,
            "spot": 0.02,
            "colour": 0.06,
            "quality": 0.05,
            "histogram": 0.09,
            "residual": 0.01,
        },
    ),
    Preset(
        settings=_own("general-grey", _GREY | _GREY_GUARDS, anatomy="layout", maps=("detail", "density", "residual")),
        length=_TEN_MINUTES,
        size=128,
    ),
    _body("general-body"),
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
        window=_SOFT_TISSUE,
        modality="CT",
        snapshots=True,
        start="StyleGAN2's FFHQ weights",
    ),
)
PRESETS = {preset.settings.preset: preset for preset in _TABLE}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise UsageError(f"There is no preset named {name!r}: choose from {', '.join(PRESETS)}.")
    return PRESETS[name]


def general_preset(survey: Survey, *, windowed: bool) -> Preset:
    """The preset for data of which the user says nothing, but perhaps a window."""
    if survey.channels == 3:
        return PRESETS["general-colour"]
    return PRESETS["general-body" if windowed or survey.hounsfield or survey.cross_sections else "general-grey"]
