"""The StyleGAN2 that a budget can train, and how long training takes.

Both come from counting arithmetic and never from a clock, so a repeated or resumed command gets the same plan.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from outlens.gans.base import GanConfig
from outlens.gans.stylegan2.reconstruction import PIXELS_ONLY
from outlens.projection.objective import LARGEST_SIDE
from outlens.training import processes
from outlens.training.budget import Budget
from outlens.training.recipe import Recipe

# Multiply-adds a second. The CPU's is one AVX2 core's. The GPU's is assumed: half of what NVIDIA's A100 times imply.
_CORE_RATE, _GPU_RATE = 3.5e10, 1e13
_THREAD_SCALING = 0.85
_SHORTEST_GPU_STEP = 0.05
_COST_OF_AN_ACTIVATION = 160
_LPIPS_COST_A_PIXEL = 700_000


class _Size(NamedTuple):
    """Networks, and the fewest thousands of images at which they are preferred to the size before."""

    kimg: int
    resolution: int
    channel_base: int
    max_channels: int
    latent_dim: int
    batch: int
    lr: float
    reconstruct: bool = False


_SHORT_RECONSTRUCTING = (
    _Size(0, 32, 512, 48, 32, 8, 0.015, reconstruct=True),
    _Size(1, 64, 512, 64, 32, 8, 0.015, reconstruct=True),
    _Size(15, 64, 1024, 96, 64, 8, 0.01, reconstruct=True),
)
_SHORT_ADVERSARIAL = (_Size(0, 32, 512, 48, 64, 8, 0.0025), _Size(5, 64, 1024, 96, 128, 8, 0.0025))
_LONG = (
    _Size(150, 64, 2048, 128, 128, 16, 0.0025),
    _Size(400, 128, 4096, 256, 256, 32, 0.0025),
    _Size(1000, 256, 8192, 512, 512, 32, 0.0025),
    _Size(2500, 512, 16384, 512, 512, 32, 0.0025),
)
FULL_SIZE_KIMG = 5000


@dataclass(frozen=True)
class Plan:
    """`images` is how many the GAN's stage is expected to see."""

    config: GanConfig
    recipe: Recipe
    images: int


def plan_stylegan2(
    budget: Budget,
    device: torch.device,
    *,
    resolution: int,
    channels: int,
    recipe: Recipe | None = None,
    adversarial: bool = False,
) -> Plan:
    """The largest networks, up to config F at `resolution` under `recipe`, that would see enough images.

    A budget in images gives one plan on every device. The shortest runs train by reconstruction, unless
    `adversarial`. Other narrow networks keep the recipe's mirroring, precision and share for the encoder, and whether
    it augments.
    """
    recipe = recipe or Recipe()
    full = GanConfig(family="stylegan2", resolution=1 << (resolution.bit_length() - 1), channels=channels)
    images = _affordable(budget, full, recipe, device)
    if images >= FULL_SIZE_KIMG * 1000:
        return Plan(full, recipe, images)
    for size in reversed((_SHORT_ADVERSARIAL if adversarial else _SHORT_RECONSTRUCTING) + _LONG):
        config = replace(
            full,
            resolution=min(full.resolution, size.resolution),
            channel_base=size.channel_base,
            max_channels=size.max_channels,
            latent_dim=size.latent_dim,
            mapping_layers=2,
        )
        short = _short_recipe(recipe, size)
        images = _affordable(budget, config, short, device)
        if images >= size.kimg * 1000:
            break
    return Plan(config, short, images)


def _short_recipe(recipe: Recipe, size: _Size) -> Recipe:
    recipe = replace(recipe, batch=size.batch, lr=size.lr, gamma=None, path_length_weight=0.0, reuse_fakes=True)
    if size.reconstruct:
        return replace(
            recipe, reconstruct=True, betas=(0.9, 0.99), mixing=0.0, mirror=False, ada="off", encoder_share=0.0
        )
    return replace(
        recipe,
        betas=(0.0, 0.99),
        ema_kimg=10 * size.batch / 32,
        ema_rampup=0.05,
        ada="off" if recipe.ada == "off" else "bilinear",
        ada_kimg=min(recipe.ada_kimg, max(50.0, size.kimg)),
    )


def _affordable(budget: Budget, config: GanConfig, recipe: Recipe, device: torch.device) -> int:
    seconds = budget.amount * (1 - recipe.encoder_share)
    return budget.images or int(1000 * seconds / seconds_per_kimg(config, recipe, device))


def seconds_per_kimg(config: GanConfig, recipe: Recipe, device: torch.device) -> float:
    """A rough estimate for the GAN's stage on a typical device of this kind, with all its threads and processes."""
    # In passes of one network: the generator's step takes 5, and the discriminator's 7, or 5 if they share the fakes.
    passes = 10.0 if recipe.reuse_fakes else 12.0
    passes += 7 / recipe.r1_interval if recipe.r1_weight(config.resolution) else 0
    passes += 3.5 / recipe.path_length_interval if recipe.path_length_weight else 0
    cost = passes * _cost_of_a_pass(config)
    if recipe.reconstruct:
        cost += (1 - PIXELS_ONLY) * _LPIPS_COST_A_PIXEL * min(config.resolution, LARGEST_SIDE) ** 2
    return seconds_for_kimg_of(cost, recipe, device)


def seconds_for_kimg_of(cost: float, recipe: Recipe, device: torch.device) -> float:
    """The time to train on 1,000 images that each take `cost` multiply-adds."""
    work = 1000 * cost / processes.count()
    if device.type == "cuda":
        return max(work / _GPU_RATE, 1000 / recipe.batch * _SHORTEST_GPU_STEP)
    return work / (_CORE_RATE * torch.get_num_threads() ** _THREAD_SCALING)


def _cost_of_a_pass(config: GanConfig) -> int:
    """Multiply-adds for one image. The generator and the discriminator mirror each other, so one count serves both."""
    cost = 0
    for side in config.sides:
        width, narrower = config.width(side), config.width(side // 2)
        cost += side**2 * width * (9 * width + 9 * narrower // 4 + 2 * _COST_OF_AN_ACTIVATION)
    return cost
