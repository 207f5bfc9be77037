"""Projection in one pass of the encoder."""

import torch
from torch import Tensor

from outlens.gans.base import Gan
from outlens.progress import Progress, silent
from outlens.projection.base import Projection, quantize
from outlens.projection.settings import ProjectorSettings


class EncoderProjector:
    """x̂ = G(E(x)), with the generator's stored noise."""

    def __init__(self, gan: Gan, settings: ProjectorSettings) -> None:
        self.gan = gan
        self.settings = settings

    @torch.no_grad()
    def __call__(self, images: Tensor, progress: Progress = silent) -> Projection:
        latents = self.gan.encode(images)
        drawn = self.gan.synthesize(latents).float()
        return Projection(latents.float(), quantize(drawn) if self.settings.quantize else drawn)
