"""Training the restorer: first as an autoencoder that undoes damage, then against a discriminator as well."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from outlens.gans.restorer.networks import PRIOR_RANK, Restorer
from outlens.training import processes
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

ADVERSARIAL_FROM = 0.6
_ADVERSARIAL_WEIGHT, _MATCHING_WEIGHT = 0.003, 0.03
_LATENT_NOISE = 0.1
_ZOOM, _SHIFT = 0.08, 0.06
_PRIOR_MEMORY = 0.98
_WARM_UP_STEPS = 20


def restorer_stages(gan: Restorer, recipe: Recipe, *, lpips: nn.Module | None = None) -> list[Stage]:
    return [RestorerStage(gan, recipe)]


class RestorerStage(Stage):
    name = "GAN"
    share = 1.0

    def __init__(self, gan: Restorer, recipe: Recipe) -> None:
        super().__init__()
        self.gan, self.recipe = gan, recipe
        drawing = [*gan.encoder.parameters(), *gan.generator.parameters(), gan.place]
        judging = [*gan.discriminator.parameters(), *gan.verdict.parameters()]
        self.optimizers = {
            "generator": adam(drawing, lr=recipe.lr, betas=recipe.betas),
            "discriminator": adam(judging, lr=recipe.lr, betas=(0.5, recipe.betas[1])),
        }
        self._descend = {name: Descent(optimizer, recipe) for name, optimizer in self.optimizers.items()}

    def batch_size(self, position: Position) -> int:
        return self.recipe.batch

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        rate = self.recipe.lr * min((position.step + 1) / _WARM_UP_STEPS, 1, 0.02 + 2.5 * (1 - position.fraction))
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = rate
        real, adversarial = _jitter(real), position.fraction >= ADVERSARIAL_FROM
        latents: list[Tensor] = []
        fakes: list[Tensor] = []

        def generator_loss(real: Tensor, damaged: Tensor) -> dict[str, Tensor]:
            latents.append(self.gan.encode(damaged))
            fakes.append(self.gan.synthesize(latents[-1] + _LATENT_NOISE * torch.randn_like(latents[-1])))
            error = (fakes[-1] - real).abs().mean()
            return {"loss": error + (self._adversarial_loss(real, fakes[-1]) if adversarial else 0), "error": error}

        numbers = {"reconstruction error": self._descend["generator"](generator_loss, real, _damage(real))["error"]}
        if adversarial:
            fake = torch.cat(fakes).detach()[-len(real) :]
            numbers["discriminator loss"] = self._descend["discriminator"](self._hinge_loss, real, fake)["loss"]
        self._follow(torch.cat(latents).detach().float(), position)
        return numbers

    def _adversarial_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """−D(x̂), and the distance between D's maps of x and x̂, which keeps the invented detail in its place."""
        with torch.no_grad():
            wanted = self.gan.layers(real)
        drawn = self.gan.layers(fake)
        pairs = zip(drawn, wanted, strict=True)
        matching = torch.stack([(a - b).abs().mean() / (b.abs().mean() + 1e-6) for a, b in pairs]).mean()
        return _MATCHING_WEIGHT * matching - _ADVERSARIAL_WEIGHT * self.gan.verdict(drawn[-1]).mean()

    def _hinge_loss(self, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        of_real, of_fake = self.gan.verdict(self.gan.layers(torch.cat([real, fake]))[-1]).chunk(2)
        return {"loss": (1 - of_real).relu().mean() + (1 + of_fake).relu().mean()}

    def _follow(self, latents: Tensor, position: Position) -> None:
        """Keep the latents' mean, and a sketch of their covariance in which many images are mixed."""
        gan, kept = self.gan, min(_PRIOR_MEMORY, position.step / (position.step + 1))
        gan.latent_mean.lerp_(processes.mean(latents.mean(0)), 1 - kept)
        mixing = torch.randn(PRIOR_RANK, len(latents), device=latents.device)
        sketch = processes.mean(mixing @ (latents - gan.latent_mean))
        gain = math.sqrt((1 - kept) * processes.count() / mixing.numel())
        gan.prior.mul_(math.sqrt(kept)).add_(sketch, alpha=gain)
        gan.latent_spread.copy_(gan.prior.norm().clamp_min(1e-6))


def _jitter(images: Tensor) -> Tensor:
    """Zoom and shift a little, so that a few patients stand for more."""
    change = (torch.rand(len(images), 2, 3, device=images.device) * 2 - 1) * images.new_tensor([_ZOOM, _ZOOM, _SHIFT])
    grid = functional.affine_grid(torch.eye(2, 3, device=images.device) + change, list(images.shape), False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _damage(images: Tensor) -> Tensor:
    """Cover a rectangle of about half the images with another image's, turned. It resembles no anomaly."""
    count, side, device = len(images), images.shape[-1], images.device
    centre = torch.rand(count, 2, 1, device=device)
    reach = 0.05 + 0.15 * torch.rand(count, 2, 1, device=device)
    rows, columns = ((torch.linspace(0, 1, side, device=device) - centre).abs() < reach).unbind(1)
    covered = rows[:, :, None] & columns[:, None] & (torch.rand(count, 1, 1, device=device) < 0.5)
    return torch.where(covered[:, None], images.roll(1, 0).mT, images)
