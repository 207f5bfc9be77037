"""Images a second of StyleGAN2 training, through the whole loop, on generated data.

python benchmarks/training.py                  # the small network: 64 pixels, grey, batch 16, lazy R1
python benchmarks/training.py --config-f 512 --device cuda --precision bf16 --compile
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan, training_stages
from outlens.hardware import pick_device
from outlens.training import processes
from outlens.training.budget import Budget
from outlens.training.loop import train
from outlens.training.planning import seconds_per_kimg
from outlens.training.recipe import Augmentation, Precision, Recipe

SMALL = GanConfig(
    family="stylegan2", resolution=64, channels=1, channel_base=1024, max_channels=96, latent_dim=128, mapping_layers=2
)
SMALL_RECIPE = Recipe(batch=16, gamma=None, path_length_weight=0, reuse_fakes=True)


def measure(config: GanConfig, recipe: Recipe, device: torch.device, rounds: int) -> dict[str, float]:
    """Time whole rounds of the lazy R1 penalty, after one step that pays for allocation and compiling."""
    steps = rounds * recipe.r1_interval
    images = np.random.default_rng(0).integers(0, 256, (64, config.channels, *[config.resolution] * 2), np.uint8)
    gan = build_gan(config)
    clocks = []
    with tempfile.TemporaryDirectory() as folder:
        train(
            gan,
            training_stages(gan, replace(recipe, encoder_share=0)),
            images,
            budget=Budget(images=(steps + 1) * recipe.batch),
            folder=Path(folder),
            device=device,
            progress=lambda *_: clocks.append((time.perf_counter(), time.process_time())),
        )
    wall, cpu = np.subtract(clocks[-1], clocks[0]) / (steps * recipe.batch)
    return {
        "images_per_second": round(1 / wall, 1),
        "images_per_cpu_second": round(1 / cpu, 1),
        "seconds_per_kimg": round(1000 * wall, 1),
        "estimated_seconds_per_kimg": round(seconds_per_kimg(config, recipe, device), 1),
        "threads": torch.get_num_threads(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config-f", type=int, metavar="SIDE", help="config F in colour, with path length")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    parser.add_argument("--ada", choices=get_args(Augmentation), default="off")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--rounds", type=int, default=64, help="of 16 steps; 20 checkpoints are in the time")
    arguments = parser.parse_args()
    config, recipe = SMALL, SMALL_RECIPE
    if arguments.config_f:
        config, recipe = GanConfig(family="stylegan2", resolution=arguments.config_f, channels=3), Recipe()
    recipe = replace(recipe, precision=arguments.precision, ada=arguments.ada, compile=arguments.compile)
    figures = measure(config, recipe, pick_device(arguments.device), arguments.rounds)
    if processes.rank() == 0:
        print(json.dumps(figures))


if __name__ == "__main__":
    main()
