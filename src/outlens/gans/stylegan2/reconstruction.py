"""Training for short budgets: the generator learns to redraw real images from the encoder's guess of their w."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from outlens.gans.stylegan2.adversarial import discriminator_adam, discriminator_loss, r1_loss
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.gans.stylegan2.generator import MAPPING_LR_MULTIPLIER
from outlens.projection.objective import Objective
from outlens.training.augmentation import mirror
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

PIXELS_ONLY = 0.25
_PIXEL_WEIGHT = 0.5
_ADVERSARIAL_WEIGHT = 0.002
# Noise on a code that is pulled towards 0 limits what it can carry, and so what the generator can be made to draw.
_CODE_NOISE, _CODE_WEIGHT = 0.3, 0.005
_PRIOR_SAMPLES = 64
_WARM_UP_STEPS, _RAMP_DOWN = 20, 0.4
_DISCRIMINATOR_LR, _DISCRIMINATOR_BETAS = 0.0025, (0.0, 0.99)


class ReconstructionStage(Stage):
    """An autoencoder with an adversary. In a few thousand images, the adversarial loss alone gives only blobs.

    The absolute error comes first, since it is cheap and finds the layout. LPIPS and the discriminator then join.
    The mapping network learns the distribution of the codes, so that the prior's samples look like the normals too.
    The rate falls to 0 at the end, which does the work of a running average.
    """

    name = "GAN"

    def __init__(self, gan: StyleGan2, recipe: Recipe, lpips: nn.Module | None) -> None:
        super().__init__()
        self.gan, self.recipe = gan.requires_grad_(True), recipe
        self.share = 1 - recipe.encoder_share
        self.gamma = recipe.r1_weight(gan.config.resolution)
        self._perceptual = None if lpips is None else Objective(lpips)
        autoencoder = [*gan.encoder.parameters(), *gan.generator.synthesis.parameters()]
        self.optimizers = {
            "generator": adam(autoencoder, lr=recipe.lr, betas=recipe.betas),
            "mapping": adam(gan.generator.mapping.parameters(), lr=recipe.lr, betas=recipe.betas),
            "discriminator": discriminator_adam(gan, recipe, lr=_DISCRIMINATOR_LR, betas=_DISCRIMINATOR_BETAS),
        }
        self._descend = {name: Descent(optimizer, recipe) for name, optimizer in self.optimizers.items()}

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        if position.step == 0:
            self.gan.measure_latents()
        rate = self.recipe.lr * min(1.0, (position.step + 1) / _WARM_UP_STEPS, (1 - position.fraction) / _RAMP_DOWN)
        self.optimizers["generator"].param_groups[0]["lr"] = rate
        self.optimizers["mapping"].param_groups[0]["lr"] = rate / MAPPING_LR_MULTIPLIER

        real = mirror(real) if self.recipe.mirror else real
        fake, latents = torch.empty_like(real), real.new_empty(len(real), self.gan.config.latent_dim)
        warm = position.fraction >= PIXELS_ONLY
        numbers = self._descend["generator"](lambda *parts: self._loss(*parts, warm=warm), real, fake, latents)
        del numbers["loss"]
        numbers["prior distance"] = self._descend["mapping"](self._prior_loss, latents)["loss"]
        return numbers | self._step_discriminator(real, fake, position.step) if warm else numbers

    @torch.no_grad()
    def finish(self) -> None:
        """The encoder speaks in units of μ and σ, so its last layer takes up their change."""
        gan, last = self.gan, self.gan.encoder.out
        mean, unit = gan.latent_mean.clone(), gan.latent_unit
        gan.measure_latents()
        gan.generator.mapping.w_avg.copy_(gan.latent_mean)
        last.weight.mul_(unit / gan.latent_unit)
        last.bias.copy_((mean + unit * last.bias - gan.latent_mean) / gan.latent_unit)

    def _loss(self, real: Tensor, keep_fake: Tensor, keep_latents: Tensor, *, warm: bool) -> dict[str, Tensor]:
        gan, code = self.gan, self.gan.encoder(real)
        latents = gan.latent_mean + gan.latent_unit * (code + _CODE_NOISE * torch.randn_like(code))
        fake = gan.synthesize(latents, gan.generator.synthesis.draw_noise(len(real), real.device))
        keep_fake.copy_(fake.detach())
        keep_latents.copy_(latents.detach())
        numbers = {"pixel error": (fake - real).abs().mean()}
        loss = _PIXEL_WEIGHT * numbers["pixel error"] + _CODE_WEIGHT * code.square().mean()
        if warm:
            numbers["generator"] = softplus(-gan.discriminator(fake)).mean()
            loss = loss + _ADVERSARIAL_WEIGHT * numbers["generator"]
        if warm and self._perceptual is not None:
            self._perceptual.network.to(real.device)
            numbers["LPIPS"] = self._perceptual.towards(real)(fake).mean()
            loss = loss + numbers["LPIPS"]
        return {"loss": loss, **numbers}

    def _prior_loss(self, latents: Tensor) -> dict[str, Tensor]:
        """The energy distance, less its constant term: 2·E‖w − latent‖ − E‖w − w′‖ for w and w′ from the prior."""
        drawn = self.gan.sample_latents(_PRIOR_SAMPLES)
        to_codes, to_others = (drawn[:, None] - latents).norm(dim=2), (drawn - drawn.roll(1, 0)).norm(dim=1)
        return {"loss": (2 * to_codes.mean() - to_others.mean()) / self.gan.latent_spread}

    def _step_discriminator(self, real: Tensor, fake: Tensor, step: int) -> dict[str, Tensor]:
        descend, network, interval = self._descend["discriminator"], self.gan.discriminator, self.recipe.r1_interval
        numbers = descend(lambda real, fake: discriminator_loss(network(fake), network(real)), real, fake)
        del numbers["loss"]
        if self.gamma and step % interval == 0:
            numbers["R1"] = descend(lambda real: r1_loss(network, real, self.gamma * interval), real)["penalty"]
        return numbers
