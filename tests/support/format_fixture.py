"""`python -m tests.support.format_fixture` saves tiny models and their results under the present format version.

Run it once for each new version. Later releases must still open the older archives, and agree with their results.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import outlens
from outlens.presets import PRESETS
from outlens.scores.backbone import Backbone
from outlens.storage.description import FORMAT_VERSION
from outlens.storage.model_folder import save_model
from tests.support.models import normal_images, random_backbone, tiny_presets

FIXTURES = Path(__file__).parents[1] / "fixtures"
_EVERY_FAMILY_AND_SCORE = ("stylegan2-ct", "f-anogan", "pg-anogan", "liver-ct", "general-colour", "general-grey")
_PERIOD = 509


def results(folder):
    result = outlens.load(folder / "model", device="cpu").score(np.load(folder / "images.npy"))
    columns = {"score": result.scores, "p_value": result.p_values, **result.components}
    return {name: values.tolist() for name, values in columns.items()}


def _periodic_backbone(name, size):
    """Its weights repeat, so that they take no room in an archive."""
    backbone = random_backbone(size)
    for weight in backbone.parameters():
        weight.copy_(weight.flatten()[torch.arange(weight.numel()) % _PERIOD].view_as(weight))
    return backbone


def _images(count, seed, colour):
    grey = normal_images(count, seed=seed)
    return np.stack([grey, grey // 2, 255 - grey], -1) if colour else grey


def _save(preset, folder):
    colour = PRESETS[preset].colour
    with tiny_presets(), mock.patch.object(Backbone, "pretrained", _periodic_backbone):
        detector = outlens.Detector(preset, projector="encoder", device="cpu")
        detector.fit(_images(40, 0, colour))
    for name, buffer in detector.model.memory.named_buffers():
        if name.endswith(("bank", "axes")):
            # A few levels take little room.
            buffer.copy_((buffer / buffer.std()).round() * buffer.std())
    save_model(detector.model, folder / "model")
    np.save(folder / "images.npy", np.concatenate([_images(4, 1000, colour), 255 - _images(1, 1000, colour)]))
    (folder / "results.json").write_text(json.dumps(results(folder), indent=1) + "\n")


if __name__ == "__main__":
    for preset in _EVERY_FAMILY_AND_SCORE:
        with tempfile.TemporaryDirectory() as scratch:
            _save(preset, Path(scratch))
            shutil.make_archive(FIXTURES / f"model-format-{FORMAT_VERSION}" / preset, "zip", scratch)
