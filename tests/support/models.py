"""A real, tiny model fitted on generated phantoms with no download, and tiny versions of every preset.

The model is fitted once a process. `tiny_model()` loads a fresh copy, which a test may change. Leave its
folder as it is.
"""

import atexit
import functools
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from outlens.demo.phantoms import patient_slices, write_patients
from outlens.fitting.run import fit
from outlens.presets import PRESETS
from outlens.scores.backbone import DEFAULT_BACKBONE, Backbone
from outlens.scores.lpips import Lpips
from outlens.settings import FitOptions
from outlens.storage.model_folder import load_model
from outlens.training.budget import Budget

SIDE = 32
LPIPS_WIDTHS = (4, 4, 8, 8, 8)


def normal_images(count, *, seed=1000, side=SIDE):
    """uint8 [count, side, side], each from another patient whom the tiny model never saw."""
    return np.concatenate([patient_slices(seed + patient, 1, side) for patient in range(count)])


def write_normals(folder, *, patients=10, slices=12, side=SIDE, first=0):
    return write_patients(Path(folder), range(first, first + patients), slices=slices, side=side)


def _shrunk(preset):
    settings = preset.settings
    gan = replace(settings.gan, resolution=SIDE, channel_base=128, max_channels=8, latent_dim=8)
    return replace(
        preset,
        length=Budget(images=32),
        size=preset.size and SIDE,
        settings=replace(
            settings,
            gan=replace(gan, mapping_layers=min(gan.mapping_layers, 1)),
            recipe=replace(settings.recipe, batch=8, encoder_share=0.4),
            projection=replace(settings.projection, steps=3, refine_steps=2),
            lpips=settings.lpips and LPIPS_WIDTHS,
        ),
    )


@contextmanager
def tiny_presets():
    """Inside it, every preset is a few channels wide at 32 pixels, and pretrained networks are small and random.

    Without a budget a fit sees 32 images and calibrates the paper's projector, of 3 steps.
    """
    shrunk = {name: _shrunk(preset) for name, preset in PRESETS.items()}
    with (
        mock.patch.dict(PRESETS, shrunk),
        mock.patch.object(Lpips, "pretrained", lambda: Lpips.random(LPIPS_WIDTHS)),
        mock.patch.object(Backbone, "pretrained", lambda name, size: random_backbone(size)),
        mock.patch("outlens.fitting.plan.narrow", _keep_size),
    ):
        yield


def random_backbone(size):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return Backbone(DEFAULT_BACKBONE, size)


def _keep_size(gan, recipe, budget, device, *, resolution, adversarial):
    return replace(gan, resolution=resolution or gan.resolution), recipe


@functools.cache
def tiny_model_folder():
    """`stylegan2-ct` for grey items of 32 pixels: window 50/350, 1 micron a pixel, `encoder` calibrated at 5%."""
    root = Path(tempfile.mkdtemp(prefix="outlens-tiny-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    options = FitOptions(preset="stylegan2-ct", projector="encoder", window=(50.0, 350.0), mpp=1.0, device="cpu")
    with tiny_presets():
        fit(write_normals(root / "normal", patients=15), root / "model", options)
    return root / "model"


def tiny_model():
    return load_model(tiny_model_folder(), "cpu")


class StopError(Exception):
    """Stands for a kill."""


def stop_at(task):
    """A progress callback that stops a fit once it is half-way through `task`, or as calibration begins."""

    def progress(name, done, total):
        if name.startswith(task) and (done >= total / 2 or task == "Calibrating"):
            raise StopError

    return progress
