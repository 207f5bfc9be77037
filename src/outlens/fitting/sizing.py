"""The networks that a budget can train, and how long training takes. Both are reckoned, not measured."""

from dataclasses import replace

import torch

from outlens.gans.base import GanConfig
from outlens.gans.pggan import plan as pggan
from outlens.gans.wgan import plan as wgan
from outlens.settings import Settings
from outlens.training.budget import Budget
from outlens.training.fid import STANDARD_SAMPLES
from outlens.training.planning import FULL_SIZE_KIMG, plan_stylegan2, seconds_for_kimg_of, seconds_per_kimg
from outlens.training.recipe import Recipe
from outlens.wording import duration

SOUND_SAMPLES = 500

_SHORT_RECIPES = {"wgan": wgan.SHORT_RECIPE, "pggan": pggan.SHORT_RECIPE}
_GRADIENT_PENALTY_COST = 2.5
"""These two families take a second derivative at every step, where StyleGAN2 does at every sixteenth."""

_RESTORER_COST_A_PIXEL = 35_600
"""In multiply-adds: one core trains it on about 60 images of 128 pixels a second."""

_SHORT_ENCODER_SHARE = 0.2
_NARROWEST_BASE = 256
_IMAGES_A_SAMPLE, _FEWEST_SAMPLES = 200, 16


def narrow(
    gan: GanConfig, recipe: Recipe, budget: Budget, device: torch.device, *, resolution: int | None, adversarial: bool
) -> tuple[GanConfig, Recipe]:
    """The paper's own networks and recipe if the budget affords them. A given `resolution` is kept in any case."""
    gan = replace(gan, resolution=resolution or gan.resolution)
    if gan.family in _SHORT_RECIPES:
        return _narrow_comparison(gan, recipe, budget, device)
    if affordable(gan, recipe, budget, device) >= FULL_SIZE_KIMG * 1000:
        return gan, recipe
    short = recipe if adversarial else replace(recipe, encoder_share=_SHORT_ENCODER_SHARE)
    plan = plan_stylegan2(
        budget, device, resolution=gan.resolution, channels=gan.channels, recipe=short, adversarial=adversarial
    )
    if resolution is None:
        return plan.config, plan.recipe
    # The finest layers keep at least 4 channels.
    base = max(plan.config.channel_base, 4 * resolution)
    return replace(plan.config, resolution=resolution, channel_base=base), plan.recipe


def _narrow_comparison(
    gan: GanConfig, recipe: Recipe, budget: Budget, device: torch.device
) -> tuple[GanConfig, Recipe]:
    """Halve the width until the budget buys enough images: 30 kimg at a base of 512, and 8 times that at 2048."""
    while gan.channel_base > _NARROWEST_BASE:
        if affordable(gan, recipe, budget, device) >= 30_000 * (gan.channel_base / 512) ** 1.5:
            break
        base = gan.channel_base // 2
        gan = replace(gan, channel_base=base, max_channels=min(gan.max_channels, base // 8), latent_dim=64)
        recipe = _SHORT_RECIPES[gan.family]
    return gan, recipe


def affordable(gan: GanConfig, recipe: Recipe, budget: Budget, device: torch.device) -> int:
    """About how many real images the first stage will see."""
    return budget.images or int(budget.amount / _seconds_an_image(gan, recipe, device))


def estimate(settings: Settings, budget: Budget, device: torch.device) -> str:
    seconds = budget.amount * _seconds_an_image(settings.gan, settings.recipe, device)
    advice = " A --budget such as 10m trains networks that fit the time." if seconds > 6 * 3600 else ""
    return f"Training on {budget} will take roughly {duration(seconds)} on this {device.type.upper()}.{advice}"


def snapshot_samples(settings: Settings, budget: Budget, device: torch.device) -> int:
    """Few enough that rating the snapshots takes a small part of the budget."""
    images = affordable(settings.gan, settings.recipe, budget, device)
    return min(max(images // _IMAGES_A_SAMPLE, _FEWEST_SAMPLES), STANDARD_SAMPLES)


def _seconds_an_image(gan: GanConfig, recipe: Recipe, device: torch.device) -> float:
    """For each image of the first stage, with the later stage's share."""
    if gan.family == "restorer":
        return seconds_for_kimg_of(_RESTORER_COST_A_PIXEL * gan.resolution**2, recipe, device) / 1000
    cost = _GRADIENT_PENALTY_COST if gan.family in _SHORT_RECIPES else 1.0
    return cost * seconds_per_kimg(gan, recipe, device) / 1000 / ((1 - recipe.encoder_share) or 1)
