"""Pictures of what a generator draws. They never hold a training image."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from outlens.files import atomic
from outlens.gans.base import Gan

_COLUMNS = 4


@contextmanager
def evaluating(gan: Gan) -> Iterator[None]:
    """Use a GAN in the middle of its training as scoring would."""
    modes = {module: module.training for module in gan.modules()}
    gan.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def draw_samples(gan: Gan, count: int = _COLUMNS**2) -> NDArray[np.uint8]:
    """[count, channels, side, side], from the same z on every call."""
    with evaluating(gan):
        latents = gan.sample_latents(count, torch.Generator().manual_seed(0))
        images = torch.cat([gan.synthesize(part) for part in latents.split(_COLUMNS)])
    return ((images + 1) * 127.5).nan_to_num().round().clamp(0, 255).byte().cpu().numpy()


def save_sample_grid(gan: Gan, path: Path) -> None:
    tiles = draw_samples(gan).transpose(0, 2, 3, 1)
    grid = np.vstack([np.hstack(list(row)) for row in np.split(tiles, _COLUMNS)])
    with atomic(path, durable=False) as partial:
        Image.fromarray(grid.squeeze()).save(partial, compress_level=1)
