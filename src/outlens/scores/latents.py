"""Scores of where an image lands in the latent space."""

from outlens.scores.base import Comparison, Measure


def origin(comparison: Comparison) -> Measure:
    """A_0 = −‖z‖₂ / √dim. The sign is Berg et al.'s, who found anomalies nearer the origin."""
    return Measure(-comparison.latents.norm(dim=1) / comparison.latents.shape[1] ** 0.5)


def latent(comparison: Comparison) -> Measure:
    """‖w − μ‖₂ / σ: about 1 for a typical normal image, and more for one that lies far from them."""
    gan = comparison.gan
    return Measure((comparison.latents - gan.latent_mean).norm(dim=1) / gan.latent_spread)
