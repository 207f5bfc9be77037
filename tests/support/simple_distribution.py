"""Images with one degree of freedom: a bright left half and a dark right half, at some strength."""

import numpy as np
import torch

from outlens.gans.registry import build_gan, training_stages
from outlens.training.budget import Budget
from outlens.training.loop import train


def halves(count=256, side=8):
    strength = np.random.default_rng(0).uniform(0.1, 0.8, (count, 1, 1, 1))
    images = strength * np.where(np.arange(side) < side // 2, 1.0, -1.0) * np.ones((side, 1))
    return ((images + 1) * 127.5).round().astype(np.uint8)


def trained(config, recipe, folder, images, **arguments):
    torch.manual_seed(0)
    gan = build_gan(config)
    stages = training_stages(gan, recipe)
    data = halves(side=config.resolution)
    train(gan, stages, data, budget=Budget(images=images), folder=folder, device="cpu", **arguments)
    return gan


@torch.no_grad()
def describe(gan):
    """The samples' mean strength (really .45), its deviation (.2), what else they hold, and the encoder's error."""
    real = torch.from_numpy(halves(side=gan.config.resolution)) / 127.5 - 1
    samples, pattern = gan.synthesize(gan.sample_latents(256, torch.Generator().manual_seed(0))), real[0].sign()
    strength = (samples * pattern).mean((1, 2, 3), keepdim=True)
    rest, error = (samples - strength * pattern).std(), (gan.synthesize(gan.encode(real)) - real).std()
    return float(strength.mean()), float(strength.std()), float(rest), float(error)
