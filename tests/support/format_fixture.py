"""`python -m tests.support.format_fixture` saves the tiny model and its results under the present format version.

Run it once for each new version. Later releases must still open the older folders, and agree with their results.
"""

import json
import shutil
from pathlib import Path

import numpy as np

import outlens
from outlens.storage.description import FORMAT_VERSION
from outlens.storage.model_folder import DESCRIPTION, WEIGHTS
from tests.support.models import normal_images, tiny_model_folder

FIXTURES = Path(__file__).parents[1] / "fixtures"


def results(folder):
    result = outlens.load(folder, device="cpu").score(np.load(folder / "images.npy"))
    columns = {"score": result.scores, "p_value": result.p_values, **result.components}
    return {name: values.tolist() for name, values in columns.items()}


if __name__ == "__main__":
    folder = FIXTURES / f"model-format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (DESCRIPTION, WEIGHTS):
        shutil.copy(tiny_model_folder() / name, folder)
    np.save(folder / "images.npy", np.concatenate([normal_images(4), 255 - normal_images(1)]))
    (folder / "results.json").write_text(json.dumps(results(folder), indent=1) + "\n")
