"""Training the encoder to invert a finished generator."""

import math

import torch
from torch import Tensor, nn

from outlens.gans.resampling import resize
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.projection.objective import LARGEST_SIDE
from outlens.training.augmentation import mirror
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

_PAIRS_ONLY = 0.3
_LPIPS_FROM = 0.6
_LPIPS_WEIGHT = 0.8
_LPIPS_PART = 4
_PAIR_WEIGHT = 0.1
_WARM_UP_STEPS = 10


class InversionStage(Stage):
    """The losses join in order of their cost, so that a short budget still buys many steps.

    First come pairs (G(w), w), which need no gradient through the generator. Then real images join, by their
    squared error. Last comes LPIPS, on a quarter of each batch, as VGG16 costs far more than a narrow generator.
    """

    name = "encoder"

    def __init__(self, gan: StyleGan2, recipe: Recipe, lpips: nn.Module | None) -> None:
        super().__init__()
        self.gan, self.recipe = gan, recipe
        # In a tuple it is no submodule, so its frozen weights stay out of every checkpoint.
        self._frozen = (lpips,)
        self.share = recipe.encoder_share
        encoder = gan.encoder.requires_grad_(True)
        self.optimizers = {"encoder": adam(encoder.parameters(), lr=recipe.encoder_lr, betas=(0.9, 0.99))}
        self._descend = Descent(self.optimizers["encoder"], recipe)

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        if position.step == 0:
            self.gan.measure_latents()
        rise, fall = (position.step + 1) / _WARM_UP_STEPS, 4 * (1 - position.fraction)
        self.optimizers["encoder"].param_groups[0]["lr"] = self.recipe.encoder_lr * min(1.0, rise, fall)
        if position.fraction < _PAIRS_ONLY:
            return {"latent error": self._descend(lambda real: {"loss": self._pair_error(len(real))}, real)["loss"]}
        real = mirror(real) if self.recipe.mirror else real
        numbers = self._descend(lambda real: self._loss(real, perceptual=position.fraction >= _LPIPS_FROM), real)
        return {name: value for name, value in numbers.items() if name != "loss"}

    def _pair_error(self, count: int) -> Tensor:
        """‖E(G(w)) − w‖² / σ², which is 1 for an encoder that always says the mean."""
        with torch.no_grad():
            w = self.gan.sample_latents(count)
            images = self.gan.synthesize(w, self.gan.generator.synthesis.draw_noise(count, w.device)).clamp(-1, 1)
        return ((self.gan.encode(images) - w) / self.gan.latent_unit).square().mean()

    def _loss(self, real: Tensor, *, perceptual: bool) -> dict[str, Tensor]:
        fake, pairs = self.gan.synthesize(self.gan.encode(real)), math.ceil(len(real) / 2)
        numbers = {"pixel error": (fake - real).square().mean(), "latent error": self._pair_error(pairs)}
        loss = numbers["pixel error"] + _PAIR_WEIGHT * numbers["latent error"]
        (lpips,) = self._frozen
        if perceptual and lpips is not None:
            count, side = math.ceil(len(real) / _LPIPS_PART), min(real.shape[-1], LARGEST_SIDE)
            numbers["LPIPS"] = lpips.to(real.device)(resize(fake[:count], side), resize(real[:count], side)).mean()
            loss = loss + _LPIPS_WEIGHT * numbers["LPIPS"]
        return {"loss": loss, **numbers}
