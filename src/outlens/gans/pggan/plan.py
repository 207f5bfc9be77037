"""pg-AnoGAN as the pathology paper ran it, and as a short budget can."""

from dataclasses import replace

from outlens.gans.base import GanConfig
from outlens.training.recipe import Recipe

PAPER_CONFIG = GanConfig(family="pggan", resolution=64, channels=1, channel_base=16384, mapping_layers=0)
PAPER_IMAGES = 7_000_000
PAPER_RECIPE = Recipe(batch=32, lr=0.001, betas=(0.0, 0.99), precision="fp32")
SHORT_RECIPE = replace(PAPER_RECIPE, batch=8, lr=0.005, ema_rampup=0.05)
"""More and larger steps, for a budget that buys thousands of images and not millions."""
