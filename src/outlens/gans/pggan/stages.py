"""Progressive growing, with the encoder trained in the same steps."""

import copy
import math

import torch
from torch import Tensor, nn

from outlens.gans.pggan.networks import PgAnoGan, fade_images
from outlens.gans.wasserstein import critic_loss
from outlens.training.augmentation import mirror
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

GROWING_SHARE = 4800 / 7000
"""In the pathology paper's 7,000 kimg, eight phases of 600 kimg lead to 64×64. Any budget is divided likewise."""

_DRIFT = 0.001
_AVERAGE_DECAY = 0.999
_ENCODER_Z_SCALE = 0.1


def scheduled_depth(fraction: float, doublings: int) -> float:
    """Equal phases, steady and fading in turn, and then the full resolution."""
    cycle, within = divmod(fraction / GROWING_SHARE * doublings, 1)
    return min(cycle + max(0.0, 2 * within - 1), doublings)


def _phase(depth: float) -> int:
    return math.floor(depth) + math.ceil(depth)


class GrowingStage(Stage):
    """Trains a copy of the generator, of which the `Gan` holds the running average. Grown networks never shrink."""

    name = "GAN"
    share = 1.0
    phase_steps: Tensor

    def __init__(self, gan: PgAnoGan, recipe: Recipe) -> None:
        super().__init__()
        self.gan, self.recipe = gan.requires_grad_(True), recipe
        self.generator = copy.deepcopy(gan.generator)
        self.register_buffer("phase_steps", torch.zeros(()))
        networks = {"critic": gan.critic, "generator": self.generator, "encoder": gan.encoder}
        self.optimizers = {
            name: adam(network.parameters(), lr=recipe.lr, betas=recipe.betas) for name, network in networks.items()
        }
        self._descend = {name: Descent(optimizer, recipe) for name, optimizer in self.optimizers.items()}

    def batch_size(self, position: Position) -> int:
        """The recipe's batch from 64×64 up, twice that at 32×32, and four times that below."""
        side = 4 * 2 ** math.ceil(self._depth(position))
        return self.recipe.batch * min(max(64 // side, 1), 4)

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        depth = self._grow(position)
        real = fade_images(mirror(real) if self.recipe.mirror else real, depth)
        numbers = {"depth": self.gan.depth.clone()}
        if self.recipe.encoder_share < 1:
            numbers |= self._descend["critic"](lambda real: self._critic_loss(real, depth), real)
            del numbers["loss"]
            z = self.gan.sample_latents(len(real))
            numbers["generator"] = self._descend["generator"](lambda z: self._generator_loss(z, depth), z)["loss"]
            self._update_average()
        z = self.gan.sample_latents(len(real)) * _ENCODER_Z_SCALE
        numbers["encoder"] = self._descend["encoder"](lambda z: self._encoder_loss(z, depth), z)["loss"]
        return numbers

    def _depth(self, position: Position) -> float:
        # Rounded as the buffer will hold it, so that a phase is the same before and after it is stored.
        scheduled = torch.tensor(scheduled_depth(position.fraction, len(self.generator.blocks) - 1))
        return max(float(scheduled), float(self.gan.depth))

    def _grow(self, position: Position) -> float:
        depth = self._depth(position)
        if _phase(depth) != _phase(float(self.gan.depth)):
            self.phase_steps.zero_()
            for optimizer in self.optimizers.values():
                optimizer.state.clear()
        self.phase_steps += 1
        self.gan.depth.fill_(depth)
        return depth

    def _critic_loss(self, real: Tensor, depth: float) -> dict[str, Tensor]:
        with torch.no_grad():
            fake = self.generator(self.gan.sample_latents(len(real)), depth)
        return critic_loss(lambda images: self.gan.critic(images, depth), real, fake, drift=_DRIFT)

    def _generator_loss(self, z: Tensor, depth: float) -> dict[str, Tensor]:
        """−D(G(z))"""
        return {"loss": -self.gan.critic(self.generator(z, depth), depth).mean()}

    def _encoder_loss(self, z: Tensor, depth: float) -> dict[str, Tensor]:
        """mean|G(z) − G(E(G(z)))|, on generated images alone."""
        with torch.no_grad():
            images = self.generator(z, depth)
        return {"loss": (self.generator(self.gan.encoder(images, depth), depth) - images).abs().mean()}

    @torch.no_grad()
    def _update_average(self) -> None:
        """With `ema_rampup`, the half-life is at most that part of this phase's steps, as a short phase needs."""
        decay = _AVERAGE_DECAY
        if self.recipe.ema_rampup is not None:
            decay = min(decay, 0.5 ** (1 / (float(self.phase_steps) * self.recipe.ema_rampup)))
        for kept, current in zip(self.gan.generator.parameters(), self.generator.parameters(), strict=True):
            kept.lerp_(current, 1 - decay)


def pggan_stages(gan: PgAnoGan, recipe: Recipe, *, lpips: nn.Module | None = None) -> list[Stage]:
    return [GrowingStage(gan, recipe)]
