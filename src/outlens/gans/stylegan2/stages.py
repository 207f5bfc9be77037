"""What is trained, and in what order."""

from torch import nn

from outlens.gans.stylegan2.adversarial import AdversarialStage
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.gans.stylegan2.inversion import InversionStage
from outlens.gans.stylegan2.reconstruction import ReconstructionStage
from outlens.training.recipe import Recipe
from outlens.training.stage import Stage


def stylegan2_stages(gan: StyleGan2, recipe: Recipe, *, lpips: nn.Module | None = None) -> list[Stage]:
    """The GAN and then its encoder. A stage with no share of the budget is left out."""
    stages: list[Stage] = []
    if recipe.encoder_share < 1:
        stages.append(ReconstructionStage(gan, recipe, lpips) if recipe.reconstruct else AdversarialStage(gan, recipe))
    if recipe.encoder_share > 0:
        stages.append(InversionStage(gan, recipe, lpips))
    return stages
