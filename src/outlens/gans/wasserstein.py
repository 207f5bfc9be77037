"""The WGAN-GP loss (Gulrajani et al. 2017), which trains both f-AnoGAN and pg-AnoGAN."""

from collections.abc import Callable

import torch
from torch import Tensor

PENALTY_WEIGHT = 10.0


def critic_loss(
    critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, *, drift: float = 0.0
) -> dict[str, Tensor]:
    """D(fake) − D(real) + 10·(‖∇D(u)‖₂ − 1)² + drift·D(real)², with u a uniform blend of each real and fake."""
    fake = fake.to(real.dtype)
    blend = torch.lerp(real, fake, torch.rand(len(real), 1, 1, 1, device=real.device)).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(critic(blend).sum(), blend, create_graph=True)
    penalty = (gradient.flatten(1).norm(dim=1) - 1).square().mean()
    on_real = critic(real).float()
    distance = on_real.mean() - critic(fake).float().mean()
    loss = PENALTY_WEIGHT * penalty + drift * on_real.square().mean() - distance
    return {"loss": loss, "Wasserstein distance": distance, "gradient penalty": penalty}
