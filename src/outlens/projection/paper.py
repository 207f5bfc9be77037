"""The projector of both papers (Karras et al. 2020, "Analyzing and Improving the Image Quality of StyleGAN")."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from outlens.gans.base import Gan
from outlens.projection.base import Projection
from outlens.projection.descent import DescentProjector, ramp_down, take_step
from outlens.projection.noise import NoiseMaps
from outlens.projection.objective import Objective
from outlens.projection.settings import ProjectorSettings

PEAK_RATE = 0.1
RAMP_UP = 0.05
RAMP_DOWN = 0.25
JITTER = 0.05
JITTER_END = 0.75
NOISE_WEIGHT = 1e5


class PaperProjector(DescentProjector):
    """Minimises LPIPS(x, G(w, n)) + 10⁵·reg(n) over one latent w and all noise maps n, from w = μ.

    Each image gets the random draws that it would get alone: the stream starts afresh from the seed, on the CPU.
    So they depend neither on its batch, nor on its pixels, nor on the device.
    """

    def __init__(self, gan: Gan, settings: ProjectorSettings, lpips: nn.Module) -> None:
        super().__init__(gan, settings, Objective(lpips), settings.steps)

    def _descend(self, targets: Tensor, steps: Iterator[int]) -> Projection:
        gan, rng = self.gan, torch.Generator().manual_seed(self.settings.seed)
        distance = self.objective.towards(targets)
        latents = gan.latent_mean.repeat(len(targets), 1).requires_grad_()
        noise = NoiseMaps(gan.noise_sides, targets, rng)
        optimizer = torch.optim.Adam([latents, *noise.stacks])
        for step in steps:
            t = step / self.steps
            jitter = torch.randn(latents.shape[1], generator=rng) * (JITTER * max(0.0, 1 - t / JITTER_END) ** 2)
            shaken = latents + jitter.to(latents.device, non_blocking=True) * gan.latent_spread
            loss = distance(gan.synthesize(shaken, noise.maps())) + NOISE_WEIGHT * noise.correlation()
            take_step(optimizer, loss, PEAK_RATE * min(1.0, t / RAMP_UP) * ramp_down(t, RAMP_DOWN))
            noise.standardise()
        with torch.no_grad():
            final_noise = noise.maps() if self.settings.final_noise == "optimised" else None
            return Projection(latents.detach(), gan.synthesize(latents, final_noise))
