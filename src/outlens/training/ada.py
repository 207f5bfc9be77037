"""Adaptive discriminator augmentation: as much as keeps the discriminator from learning the real images by heart."""

import torch
from torch import Tensor, nn

from outlens.hardware import full_precision
from outlens.training.augmentation import draw_geometry, recolour
from outlens.training.recipe import Recipe
from outlens.training.warping import warp_bilinear, warp_sym6

_INTERVAL = 4


class AdaptiveAugmentation(nn.Module):
    """Every image that the discriminator sees passes through this. Each transform fires with `probability`."""

    probability: Tensor
    sign_sum: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.register_buffer("probability", torch.zeros(()))
        self.register_buffer("sign_sum", torch.zeros(()))

    def forward(self, images: Tensor) -> Tensor:
        if self.recipe.ada == "off":
            return images
        warp = warp_sym6 if self.recipe.ada == "sym6" else warp_bilinear
        with full_precision(images.device):
            matrices = draw_geometry(len(images), images.shape[-1], self.probability)
            return recolour(warp(images, matrices), self.probability)

    def adapt(self, real_sign: Tensor, step: int) -> None:
        """Take mean(sign(D(real))) over all processes. Every 4 steps, p moves by sign(r − target)·4B/horizon."""
        self.sign_sum += real_sign.nan_to_num()
        if (step + 1) % _INTERVAL == 0:
            direction = (self.sign_sum / _INTERVAL - self.recipe.ada_target).sign()
            self.probability.add_(direction * (_INTERVAL * self.recipe.batch / (1000 * self.recipe.ada_kimg)))
            self.probability.clamp_(0, 1)
            self.sign_sum.zero_()
