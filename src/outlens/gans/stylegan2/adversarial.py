"""The GAN's own training: the non-saturating loss, lazy R1 and path length, style mixing, ADA and the average."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from outlens.errors import UsageError
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.hardware import full_precision
from outlens.training import processes
from outlens.training.ada import AdaptiveAugmentation
from outlens.training.augmentation import mirror
from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe
from outlens.training.stage import Position, Stage

_W_AVG_DECAY = 0.995
_PATH_LENGTH_DECAY = 0.01


def discriminator_adam(gan: StyleGan2, recipe: Recipe, *, lr: float, betas: tuple[float, float]) -> torch.optim.Adam:
    """Freezes the layers that the recipe names, and optimises the rest."""
    layers = gan.discriminator.requires_grad_(True).layers()
    if recipe.frozen_layers >= len(layers):
        raise UsageError(f"frozen_layers is {recipe.frozen_layers}, but the discriminator has only {len(layers)}.")
    for layer in layers[: recipe.frozen_layers]:
        layer.requires_grad_(False)
    trained = [parameter for parameter in gan.discriminator.parameters() if parameter.requires_grad]
    interval = recipe.r1_interval if recipe.r1_weight(gan.config.resolution) else None
    return adam(trained, lr=lr, betas=betas, lazy_interval=interval)


def discriminator_loss(on_fake: Tensor, on_real: Tensor) -> dict[str, Tensor]:
    """softplus(D(fake)) + softplus(−D(real))"""
    loss = (softplus(on_fake) + softplus(-on_real)).mean()
    return {"loss": loss, "discriminator": loss, "real sign": on_real.sign().mean()}


def r1_loss(discriminate: Callable[[Tensor], Tensor], real: Tensor, weight: float) -> dict[str, Tensor]:
    """(weight/2)·‖∂D/∂x‖². A lazy penalty's weight is γ times its interval."""
    real = real.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(discriminate(real).sum(), real, create_graph=True)
    penalty = gradient.square().sum((1, 2, 3)).mean()
    return {"loss": penalty * (weight / 2), "penalty": penalty}


class AdversarialStage(Stage):
    """Trains a copy of the generator against the discriminator. The `Gan` holds that copy's running average."""

    name = "GAN"
    mean_path_length: Tensor

    def __init__(self, gan: StyleGan2, recipe: Recipe) -> None:
        super().__init__()
        self.gan, self.recipe = gan, recipe
        self.share = 1 - recipe.encoder_share
        self.generator = copy.deepcopy(gan.generator).requires_grad_(True)
        self.ada = AdaptiveAugmentation(recipe)
        self.register_buffer("mean_path_length", torch.zeros(()))
        self.gamma = recipe.r1_weight(gan.config.resolution)

        self.optimizers = {
            "generator": adam(
                self.generator.parameters(),
                lr=recipe.lr,
                betas=recipe.betas,
                lazy_interval=recipe.path_length_interval if recipe.path_length_weight else None,
            ),
            "discriminator": discriminator_adam(gan, recipe, lr=recipe.lr, betas=recipe.betas),
        }
        if recipe.reuse_fakes:
            self._descend_generator = self._descend_discriminator = Descent(list(self.optimizers.values()), recipe)
        else:
            self._descend_generator = Descent(self.optimizers["generator"], recipe)
            self._descend_discriminator = Descent(self.optimizers["discriminator"], recipe)
        # The penalties call the networks directly, since compiled graphs have no second derivative.
        self._synthesize: Callable[..., Tensor] = self.generator.synthesis.forward
        self._discriminate: Callable[..., Tensor] = gan.discriminator.forward
        if recipe.compile:
            self._synthesize, self._discriminate = torch.compile(self._synthesize), torch.compile(self._discriminate)

    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        recipe = self.recipe
        real = mirror(real) if recipe.mirror else real

        loss = self._both_losses if recipe.reuse_fakes else self._generator_loss
        numbers = self._descend_generator(loss, real)
        if recipe.path_length_weight and position.step % recipe.path_length_interval == 0:
            path = self._descend_generator(self._path_length_loss, self._draw_z(max(1, len(real) // 2)))
            self.mean_path_length.lerp_(path["length"].nan_to_num(0, 0, 0), _PATH_LENGTH_DECAY)
            numbers["path length"] = path["length"]

        if not recipe.reuse_fakes:
            numbers |= self._descend_discriminator(self._discriminator_loss, real)
        del numbers["loss"]
        if self.gamma and position.step % recipe.r1_interval == 0:
            numbers["R1"] = self._descend_discriminator(self._r1_loss, real)["penalty"]

        self._update_average(position.images + recipe.batch)
        if recipe.ada != "off":
            self.ada.adapt(numbers["real sign"], position.step)
            numbers["ADA p"] = self.ada.probability.clone()
        return numbers

    def finish(self) -> None:
        self.gan.measure_latents()

    def _draw_z(self, count: int) -> Tensor:
        return torch.randn(count, self.gan.config.latent_dim, device=self.mean_path_length.device)

    def _styles(self, z: Tensor) -> Tensor:
        """[batch, slots, latent_dim]. When mixing, the slots from one cut onward take the w of a second z."""
        mapping, slots = self.generator.mapping, self.generator.synthesis.slots
        if torch.rand(()) >= self.recipe.mixing:
            return mapping(z)[:, None].repeat(1, slots, 1)
        first, second = mapping(torch.cat([z, torch.randn_like(z)]))[:, None].chunk(2)
        cut = int(torch.randint(1, slots, ()))
        return torch.cat([first.expand(-1, cut, -1), second.expand(-1, slots - cut, -1)], 1)

    def _generate(self, count: int) -> Tensor:
        z = self._draw_z(count)
        return self._synthesize(self._styles(z), self.generator.synthesis.draw_noise(count, z.device))

    def _judge(self, images: Tensor) -> Tensor:
        return self._discriminate(self.ada(images))

    def _generator_loss(self, real: Tensor) -> dict[str, Tensor]:
        """softplus(−D(G(z)))"""
        loss = softplus(-self._judge(self._generate(len(real)))).mean()
        return {"loss": loss, "generator": loss}

    def _discriminator_loss(self, real: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            fake = self._generate(len(real))
        return discriminator_loss(self._judge(fake), self._judge(real))

    def _both_losses(self, real: Tensor) -> dict[str, Tensor]:
        """One pass of the discriminator over the fakes serves both networks, and each gets only its own gradient."""
        fake = self._generate(len(real))
        shown = fake.detach().requires_grad_()
        on_fake = self.gan.discriminator(self.ada(shown))  # A compiled graph may be run backward only once.
        generator = softplus(-on_fake).mean()
        with full_precision(real.device):
            (pull,) = torch.autograd.grad(generator, shown, retain_graph=True)
        numbers = discriminator_loss(on_fake, self._judge(real))
        return numbers | {"loss": numbers["loss"] + (fake * pull).sum(), "generator": generator}

    def _r1_loss(self, real: Tensor) -> dict[str, Tensor]:
        """The gradient is taken back through the augmentation."""
        return r1_loss(lambda real: self.gan.discriminator(self.ada(real)), real, self.gamma * self.recipe.r1_interval)

    def _path_length_loss(self, z: Tensor) -> dict[str, Tensor]:
        """weight·(ℓ − a)², times the interval: ℓ is the size of ∂(image·y)/∂w, and a its running mean."""
        synthesis, ws = self.generator.synthesis, self._styles(z)
        images = synthesis(ws, synthesis.draw_noise(len(z), z.device))
        direction = torch.randn_like(images) / images.shape[-1]
        (gradient,) = torch.autograd.grad((images * direction).sum(), ws, create_graph=True)
        lengths = gradient.square().sum(2).mean(1).sqrt()
        target = self.mean_path_length.lerp(lengths.detach().mean(), _PATH_LENGTH_DECAY)
        weight = self.recipe.path_length_weight * self.recipe.path_length_interval
        return {"loss": (lengths - target).square().mean() * weight, "length": lengths.mean()}

    @torch.no_grad()
    def _update_average(self, images_seen: int) -> None:
        """G_ema ← β·G_ema + (1 − β)·G, with β = 0.5^(batch / half-life)."""
        recipe, average = self.recipe, self.gan.generator
        half_life = recipe.ema_kimg * 1000
        if recipe.ema_rampup is not None:
            half_life = min(half_life, images_seen * recipe.ema_rampup)
        for kept, current in zip(average.parameters(), self.generator.parameters(), strict=True):
            kept.lerp_(current, 1 - 0.5 ** (recipe.batch / half_life))
        w = self.generator.mapping(self._draw_z(recipe.batch))
        average.mapping.w_avg.lerp_(processes.mean(w.mean(0)), 1 - _W_AVG_DECAY)
