"""Whether training gave a generator that can serve as a detector."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from outlens.errors import OutlensError
from outlens.gans.base import Gan
from outlens.gans.resampling import resize
from outlens.items.base import Pixels
from outlens.model import to_images

ITEMS = 32
DIVERGED_SIZE = 50.0
"""The mean absolute value of what the generator draws. An image lies in [-1, 1]."""
COLLAPSED_VARIETY = 0.02
POOR_VARIETY = 0.25
SETTLING_IMAGES = 5000
"""Until it has seen this many, a generator that draws one image may just not have begun to learn."""

_BATCH = 4
_ADVICE = "fit again with another --seed, and --overwrite"


@dataclass(frozen=True, kw_only=True)
class Health:
    """
    Attributes:
        variety: How much the generator's images differ from one another, where the normal ones do by 1.
        psnr: Of the encoder's reconstructions of held-out normals, in dB.
        psnr_of_mean: The same for the mean training image, which any useful generator beats.
    """

    variety: float
    psnr: float
    psnr_of_mean: float
    problems: tuple[str, ...]


@torch.no_grad()
def check_health(gan: Gan, train: Pixels, held_out: Pixels, *, settled: bool) -> Health:
    """Refuse a generator that diverged or collapsed. One that is undertrained, or not yet `settled`, gets a note."""
    trained, real = (_images(pixels, gan) for pixels in (train, held_out))
    latents = gan.sample_latents(ITEMS, torch.Generator().manual_seed(0))
    samples = torch.cat([gan.synthesize(part) for part in latents.split(_BATCH)])
    fake = torch.cat([gan.synthesize(gan.encode(part)) for part in real.split(_BATCH)])
    if not all(images.abs().mean() < DIVERGED_SIZE for images in (samples, fake)):
        raise OutlensError(f"Training diverged, and the generator draws no images: {_ADVICE}.")
    samples, fake = samples.clamp(-1, 1), fake.clamp(-1, 1)

    variety = max(_spread(samples), _spread(fake)) / max(_spread(trained), 1e-6)
    if variety < COLLAPSED_VARIETY and settled:
        raise OutlensError(f"The generator collapsed, and draws nearly the same image every time: {_ADVICE}.")
    psnr, psnr_of_mean = _psnr(real, fake), _psnr(real, trained.mean(0))
    problems = []
    if variety < POOR_VARIETY:
        problems.append(f"The generator's images vary only {variety:.0%} as much as the normal ones: train it longer.")
    if psnr <= psnr_of_mean:
        problems.append(
            f"The GAN is undertrained: its reconstructions (PSNR {psnr:.1f} dB) are no closer than the mean normal "
            f"image is ({psnr_of_mean:.1f} dB). It may miss anomalies: give it a larger --budget."
        )
    return Health(variety=variety, psnr=psnr, psnr_of_mean=psnr_of_mean, problems=tuple(problems))


def _images(pixels: Pixels, gan: Gan) -> Tensor:
    return resize(to_images(pixels, gan.latent_mean.device), gan.config.resolution)


def _spread(images: Tensor) -> float:
    return float(images.var(0, correction=0).mean().sqrt())


def _psnr(real: Tensor, fake: Tensor) -> float:
    """Of the mean error over all the images, which span 2."""
    return 10 * math.log10(4 / max(float((real - fake).square().mean()), 1e-10))
