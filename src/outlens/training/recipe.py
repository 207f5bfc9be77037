"""How a GAN is trained, apart from its shape and its budget. Never imports torch."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from outlens.errors import check

Precision = Literal["auto", "fp32", "bf16"]
Augmentation = Literal["off", "bilinear", "sym6"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are StyleGAN2's config F. Each family reads the fields that apply to it.

    Attributes:
        batch: Real images a step, over all processes.
        micro_batch: The most images that one process takes at once; gradients are accumulated beyond it.
        gamma: The weight of R1. None means 0.0002·R²/batch, and 0 turns it off.
        path_length_weight: 0 turns the penalty off.
        mixing: The probability of style mixing.
        ema_kimg: The half-life of the generator's average.
        ema_rampup: Caps that half-life at this part of the images seen. None does not cap it.
        mirror: Flip half of the real images from left to right.
        ada: Adaptive augmentation, and the filter of its geometry: `sym6` is the paper's, `bilinear` is cheaper.
        ada_kimg: The images that it takes the augmentation's probability to go from 0 to 1.
        reuse_fakes: Update both networks at once from the same generated images, which saves a pass of each.
        reconstruct: Train StyleGAN2 with its encoder to redraw real images, for runs too short for the adversarial
            loss alone. Path length, mixing, the average, ADA and `compile` then do not apply.
        frozen_layers: How many of the discriminator's layers, from the image side, are not trained.
        encoder_share: The part of the budget that trains the encoder. At 1 the GAN is left as it is.
        precision: `auto` is bf16 on a GPU or CPU that has it, and fp32 elsewhere.
        compile: Run the passes that need no second derivative through `torch.compile`.
    """

    batch: int = 32
    micro_batch: int | None = None
    lr: float = 0.002
    betas: tuple[float, float] = (0.0, 0.99)
    gamma: float | None = 10.0
    r1_interval: int = 16
    path_length_weight: float = 2.0
    path_length_interval: int = 4
    mixing: float = 0.9
    ema_kimg: float = 10.0
    ema_rampup: float | None = None
    mirror: bool = False
    ada: Augmentation = "off"
    ada_target: float = 0.6
    ada_kimg: float = 500.0
    reuse_fakes: bool = False
    reconstruct: bool = False
    frozen_layers: int = 0
    encoder_share: float = 0.2
    encoder_lr: float = 0.002
    precision: Precision = "auto"
    compile: bool = False

    def __post_init__(self) -> None:
        positive = ("batch", "micro_batch", "lr", "encoder_lr", "r1_interval", "path_length_interval")
        for name in (*positive, "ema_kimg", "ema_rampup", "ada_kimg"):
            self._require(name, (value := getattr(self, name)) is None or 0 < value < math.inf, "above 0")
        for name in ("gamma", "path_length_weight", "frozen_layers"):
            self._require(name, (value := getattr(self, name)) is None or 0 <= value < math.inf, "0 or more")
        for name in ("mixing", "ada_target", "encoder_share"):
            self._require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        self._require("betas", len(self.betas) == 2 and all(0 <= b < 1 for b in self.betas), "two numbers in [0, 1)")
        for name, choices in (("ada", get_args(Augmentation)), ("precision", get_args(Precision))):
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")

    def _require(self, name: str, holds: bool, what: str) -> None:
        check(f"The training setting {name}", getattr(self, name), holds, what)

    def r1_weight(self, resolution: int) -> float:
        return 0.0002 * resolution**2 / self.batch if self.gamma is None else self.gamma

    def for_transfer(self) -> "Recipe":
        """For a start from trained weights: ADA reacts faster, and the average has no early noise to forget."""
        return replace(self, ada_kimg=min(self.ada_kimg, 100.0), ema_rampup=None)

    def for_encoder_only(self) -> "Recipe":
        """For a generator that is already trained."""
        return replace(self, encoder_share=1.0, reconstruct=False)
