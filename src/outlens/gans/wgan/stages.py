"""First the WGAN-GP. Then, on normals that it never saw, the encoder."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from outlens.gans.wasserstein import critic_loss
from outlens.gans.wgan.networks import FAnoGan
from outlens.training import processes
from outlens.training.augmentation import mirror
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

CRITIC_STEPS = 5
GAN_PART = 7 / 8
"""The pathology paper gives 87,521 patches to the GAN and 12,503 to the encoder."""


@contextmanager
def _only_training(gan: FAnoGan, network: nn.Module) -> Iterator[None]:
    """Let one network use and update its batch statistics. Between steps the `Gan` is always fit to score."""
    gan.eval()
    network.train()
    try:
        yield
    finally:
        network.eval()


class WassersteinStage(Stage):
    """A step is one batch of the critic's. Every fifth also trains the generator."""

    name = "GAN"
    portion = (0.0, GAN_PART)

    def __init__(self, gan: FAnoGan, recipe: Recipe) -> None:
        super().__init__()
        self.gan, self.recipe = gan.requires_grad_(True), recipe
        self.share = 1 - recipe.encoder_share
        self.optimizers = {
            "generator": adam(gan.generator.parameters(), lr=recipe.lr, betas=recipe.betas),
            "critic": adam(gan.critic.parameters(), lr=recipe.lr, betas=recipe.betas),
        }
        self._descend = {name: Descent(optimizer, recipe) for name, optimizer in self.optimizers.items()}

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        real = mirror(real) if self.recipe.mirror else real
        with _only_training(self.gan, self.gan.generator):
            numbers = self._descend["critic"](self._critic_loss, real)
            del numbers["loss"]
            if (position.step + 1) % CRITIC_STEPS == 0:
                z = self.gan.sample_latents(len(real))
                numbers["generator"] = self._descend["generator"](self._generator_loss, z)["loss"]
        _share_statistics(self.gan.generator)
        return numbers

    def _critic_loss(self, real: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            fake = self.gan.generator(self.gan.sample_latents(len(real)))
        return critic_loss(self.gan.critic, real, fake)

    def _generator_loss(self, z: Tensor) -> dict[str, Tensor]:
        """−D(G(z))"""
        return {"loss": -self.gan.critic(self.gan.generator(z)).mean()}


class IzifStage(Stage):
    """Image to z to image, with the generator and the critic frozen."""

    name = "encoder"
    portion = (GAN_PART, 1.0)

    def __init__(self, gan: FAnoGan, recipe: Recipe) -> None:
        super().__init__()
        self.gan, self.recipe = gan.requires_grad_(True), recipe
        self.share = recipe.encoder_share
        self.optimizers = {"encoder": torch.optim.RMSprop(gan.encoder.parameters(), lr=recipe.encoder_lr, alpha=0.9)}
        self._descend = Descent(self.optimizers["encoder"], recipe)

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        with _only_training(self.gan, self.gan.encoder):
            numbers = self._descend(self._loss, mirror(real) if self.recipe.mirror else real)
        _share_statistics(self.gan.encoder)
        del numbers["loss"]
        return numbers

    def _loss(self, real: Tensor) -> dict[str, Tensor]:
        """mean((x − x̂)²) + κ·mean((f(x) − f(x̂))²), with κ = 1."""
        fake = self.gan.generator(self.gan.encode(real))
        with torch.no_grad():
            target = self.gan.features(real)
        pixels, features = (fake - real).square().mean(), (self.gan.features(fake) - target).square().mean()
        return {"loss": pixels + features, "pixel error": pixels, "feature error": features}


def _share_statistics(network: nn.Module) -> None:
    """Each process sees its own part of a batch, so their running statistics would drift apart."""
    if processes.count() > 1:
        for buffer in network.buffers():
            if buffer.is_floating_point():
                buffer.copy_(processes.mean(buffer))


def wgan_stages(gan: FAnoGan, recipe: Recipe, *, lpips: nn.Module | None = None) -> list[Stage]:
    """A stage with no share of the budget is left out."""
    return [stage for stage in (WassersteinStage(gan, recipe), IzifStage(gan, recipe)) if stage.share > 0]
