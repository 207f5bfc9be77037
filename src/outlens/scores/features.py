"""Scores that compare an image with its reconstruction in a network's features."""

import torch
import torch.nn.functional as F

from outlens.errors import UsageError
from outlens.scores.base import Comparison, Measure
from outlens.scores.lpips import Lpips, images_per_pass


def lpips(comparison: Comparison) -> Measure:
    """LPIPS at the images' own size. Its map is the sum of the five layers' maps, each enlarged to that size."""
    network = comparison.lpips
    if not isinstance(network, Lpips):
        raise UsageError("The lpips score needs the LPIPS network, which this model does not hold.")
    count, size = images_per_pass(comparison.real), comparison.real.shape[2:]
    values, maps = [], []
    for real, fake in zip(comparison.real.split(count), comparison.fake.split(count), strict=True):
        layers = network.layer_maps(fake, network.embed(real))
        values.append(torch.stack([layer.mean((1, 2)) for layer in layers]).sum(0))
        if comparison.maps:
            maps.append(torch.cat([F.interpolate(layer[:, None], size, mode="bilinear") for layer in layers], 1).sum(1))
    return Measure(torch.cat(values), torch.cat(maps) if maps else None)


def disc(comparison: Comparison) -> Measure:
    """A_D = mean (f(x) − f(x̂))², where f is the discriminator's last map before any statistic of the batch."""
    features = comparison.gan.features
    return Measure((features(comparison.real).float() - features(comparison.fake).float()).square().mean(1))
