"""What a user asks of a fit, and what a model then is."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from outlens.calibration.calibration import check_rate
from outlens.errors import UsageError, check
from outlens.gans.base import GanConfig
from outlens.items.base import CutOptions
from outlens.projection.base import ProjectorName
from outlens.projection.settings import ProjectorSettings
from outlens.scores.lpips import VGG_HUB_NAME
from outlens.scores.settings import ScoreSettings
from outlens.training.budget import Budget
from outlens.training.recipe import Recipe

MIN_SIZE, MAX_SIZE = 16, 1024
DEFAULT_RATE = 0.05
MAX_SEED = 2**32 - 1
_GAN_RANGES = {
    "resolution": (MIN_SIZE, MAX_SIZE),
    "channels": (1, 3),
    "channel_base": (1, 2**17),
    "max_channels": (1, 2048),
    "latent_dim": (1, 4096),
    "mapping_layers": (0, 32),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A detector's design: all that is needed to build its networks and to measure with them.

    Attributes:
        columns: The component scores, in the order of the table.
        signals: The components that make the score, each with its share of the false alarms.
        anatomy: The component that tells whether a slice shows the body region of the normal ones.
        maps: The components whose maps make the anomaly map.
        projector: The one that scoring uses unless it is asked for another.
        lpips: The widths of the LPIPS network, where the model holds one.
        backbone: The timm name of the frozen network that describes images, where the model holds one.
        remembered: How many normal items the learned scores drew their descriptors from.
    """

    preset: str
    gan: GanConfig
    recipe: Recipe
    columns: tuple[str, ...]
    signals: dict[str, float]
    anatomy: str
    maps: tuple[str, ...]
    projector: ProjectorName = "encoder"
    projection: ProjectorSettings = field(default_factory=ProjectorSettings)
    scoring: ScoreSettings = field(default_factory=ScoreSettings)
    lpips: tuple[int, int, int, int, int] | None = None
    backbone: str | None = None
    remembered: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _GAN_RANGES.items():
            value = getattr(self.gan, name)
            check(f"The GAN's {name}", value, low <= value <= high, f"from {low} to {high}")
        for name, used in (("signals", self.signals), ("anatomy", [self.anatomy]), ("maps", self.maps)):
            among_columns = bool(used) and set(used) <= set(self.columns)
            check(f"The {name}", list(used), among_columns, f"among the columns {', '.join(self.columns)}")
        check("The LPIPS widths", self.lpips, min(self.lpips or [1]) >= 1, "at least 1")
        check("The remembered items", self.remembered, self.remembered >= 0, "0 or more")
        check_projector(self.projector)

    @property
    def pretrained(self) -> tuple[str, ...]:
        """The hub names of the weights that a fit downloads."""
        return tuple(filter(None, [self.lpips and VGG_HUB_NAME, self.backbone and f"timm/{self.backbone}"]))


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """None leaves a choice to the preset and the data.

    Attributes:
        budget: Wall time for the whole fit, or the number of real images to train the GAN on.
        window: Level and width for input in Hounsfield units.
        mpp: Microns per pixel of the training patches, and so the scale at which slides are tiled.
        size: The side of an item, in pixels.
        projector: The one to calibrate and to score with.
        backbone: Any timm model, for the presets that compare frozen features.
        start_from: A model folder, or an official StyleGAN2 `.pkl`, to take the first weights from.
        calibrate_only: Keep the generator of `start_from` as it is.
        experiment: For a paper's experiment: its own loss however short the run, and no calibration or model card.
        inception: The standard Inception weights, with which snapshots are chosen by FID.
        keep_images: Whether the model card may show normal images.
        fast: Train in bf16 where the hardware has it, and compiled on a GPU, though a paper did not.
        micro_batch: The most images that one process trains on at once. The batch stays as it is.
        cut: Masks and annotations, which choose the slices and tiles to learn from.
    """

    preset: str | None = None
    budget: Budget | None = None
    false_alarm_rate: float = DEFAULT_RATE
    seed: int = 0
    window: tuple[float, float] | None = None
    mpp: float | None = None
    size: int | None = None
    projector: ProjectorName | None = None
    backbone: str | None = None
    start_from: Path | None = None
    calibrate_only: bool = False
    experiment: bool = False
    inception: Path | None = None
    keep_images: bool = False
    device: str = "auto"
    fast: bool = False
    micro_batch: int | None = None
    cut: CutOptions = field(default_factory=CutOptions)

    def __post_init__(self) -> None:
        check_rate(self.false_alarm_rate)
        check("--seed", self.seed, 0 <= self.seed <= MAX_SEED, f"from 0 to {MAX_SEED}")
        if self.window is not None:
            sound = len(self.window) == 2 and math.isfinite(self.window[0]) and 0 < self.window[1] < math.inf
            check("--window", self.window, sound, "a level and a width above 0")
        if self.mpp is not None:
            check("--mpp", self.mpp, 0 < self.mpp < math.inf, "above 0")
        if self.size is not None:
            check("--size", self.size, MIN_SIZE <= self.size <= MAX_SIZE, f"from {MIN_SIZE} to {MAX_SIZE}")
        if self.micro_batch is not None:
            check("--micro-batch", self.micro_batch, self.micro_batch >= 1, "at least 1")
        if self.projector is not None:
            check_projector(self.projector)
        if self.calibrate_only and self.start_from is None:
            raise UsageError("--calibrate-only keeps the generator of --start-from, which was not given.")
        for name, path in (("--start-from", self.start_from), ("--inception", self.inception)):
            if path is not None and not path.exists():
                raise UsageError(f"{name} names {path}, which does not exist.")


def check_projector(name: str) -> None:
    names = get_args(ProjectorName)
    check("The projector", name, name in names, f"one of {', '.join(names)}")
