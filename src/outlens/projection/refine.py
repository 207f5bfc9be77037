"""The encoder's guess, improved by a few gradient steps."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from outlens.gans.base import Gan
from outlens.projection.base import Projection
from outlens.projection.descent import DescentProjector, ramp_down, take_step
from outlens.projection.objective import Objective
from outlens.projection.settings import ProjectorSettings

RAMP_DOWN = 0.5
# So short a run has no time to shed the momentum of Adam's usual 0.9.
BETAS = (0.7, 0.99)


class RefineProjector(DescentProjector):
    """Minimises LPIPS(x, G(w)) from w = E(x). The noise stays the generator's own, and nothing is random."""

    def __init__(self, gan: Gan, settings: ProjectorSettings, lpips: nn.Module) -> None:
        super().__init__(gan, settings, Objective(lpips, taps=settings.refine_taps), settings.refine_steps)

    def _descend(self, targets: Tensor, steps: Iterator[int]) -> Projection:
        gan, distance = self.gan, self.objective.towards(targets)
        with torch.no_grad():
            latents = gan.encode(targets).to(targets.dtype, copy=True).requires_grad_()
        # Adam moves each coordinate by about the rate, so the rate follows the scale of this GAN's latents.
        peak_rate = self.settings.refine_rate * float(gan.latent_spread) / latents.shape[1] ** 0.5
        optimizer = torch.optim.Adam([latents], betas=BETAS)
        for step in steps:
            # A copy, because autocast would keep its first cast of the leaf itself for all steps.
            loss = distance(gan.synthesize(latents.clone()))
            take_step(optimizer, loss, peak_rate * ramp_down(step / self.steps, RAMP_DOWN))
        with torch.no_grad():
            return Projection(latents.detach(), gan.synthesize(latents.detach()))
