"""f-AnoGAN as the pathology paper ran it, and as a short budget can."""

from dataclasses import replace

from outlens.gans.base import GanConfig
from outlens.training.recipe import Recipe

PAPER_CONFIG = GanConfig(family="wgan", resolution=64, channels=1, channel_base=4096, latent_dim=128, mapping_layers=0)
PAPER_IMAGES = 50 * 87_521
_ENCODER_IMAGES = 50_000 * 64
PAPER_RECIPE = Recipe(
    batch=64,
    lr=1e-4,
    betas=(0.0, 0.9),
    mirror=True,
    encoder_share=_ENCODER_IMAGES / (PAPER_IMAGES + _ENCODER_IMAGES),
    encoder_lr=5e-5,
    precision="fp32",
)
SHORT_RECIPE = replace(PAPER_RECIPE, batch=16, lr=1e-3, encoder_share=0.25, encoder_lr=1e-3)
"""More and larger steps, for a budget that buys thousands of images and not millions."""
