"""Tiny StyleGAN2 runs."""

from dataclasses import replace

import numpy as np
import torch

from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan, training_stages
from outlens.training.budget import Budget
from outlens.training.loop import train
from outlens.training.recipe import Recipe

TINY = GanConfig(
    family="stylegan2", resolution=16, channels=1, channel_base=64, max_channels=8, latent_dim=8, mapping_layers=1
)
# Everything that holds state is on, and moves within a few steps.
EVERYTHING = Recipe(batch=4, r1_interval=3, ema_rampup=0.5, mirror=True, ada="sym6", ada_kimg=0.05, ada_target=0.0)
RECONSTRUCTION = Recipe(
    batch=4, lr=0.015, betas=(0.9, 0.99), gamma=None, r1_interval=3, reconstruct=True, encoder_share=0
)


class Interrupted(Exception):
    pass


def tiny_gan(seed=0, **changes):
    torch.manual_seed(seed)
    return build_gan(replace(TINY, **changes))


def random_images(count=10, side=16):
    return np.random.default_rng(0).integers(0, 256, (count, 1, side, side), np.uint8)


def half_lit(count):
    """A dark right half, beside a left half whose brightness is uniform from −0.6 to 1."""
    images = torch.full((count, 1, 16, 16), -0.6)
    images[..., :8] = torch.linspace(-0.6, 1, count).view(-1, 1, 1, 1)
    return images


def stop_after(steps):
    """A progress callback that breaks the run off, as a kill would."""
    remaining = iter(range(steps - 1, -1, -1))

    def progress(task, done, total):
        if next(remaining) == 0:
            raise Interrupted

    return progress


def run(folder, *, budget="40img", recipe=EVERYTHING, gan=None, images=None, lpips=None, **options):
    gan = gan or tiny_gan()
    stages = training_stages(gan, recipe, lpips=lpips)
    images = random_images() if images is None else images
    history = train(gan, stages, images, budget=Budget.parse(budget), folder=folder, device="cpu", **options)
    return gan, stages, history


def differing(first, second):
    """The names of the tensors that are not bit for bit the same in two state dicts."""
    assert first.keys() == second.keys()
    return [name for name in first if not torch.equal(first[name], second[name])]
