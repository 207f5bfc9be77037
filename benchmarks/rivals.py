"""AUROC and speed of what a user would pick instead: anomalib's PatchCore and PaDiM. Needs the `bench` extra.

    python benchmarks/rivals.py padim|patchcore TRAIN TEST --size 96

TEST holds `normal/` and a folder for each kind of anomaly. The last line printed is the result, as JSON.
"""

import argparse
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from PIL import Image

from outlens.evaluation.auroc import auroc

BATCH = 32
CORESET = 0.01
PADIM_IMAGES = 1500
PATCHCORE_PATCHES = 150_000  # Its coreset search is quadratic.
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def image_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.suffix in (".jpg", ".png"))


def load(files: list[Path], size: int) -> Iterator[torch.Tensor]:
    for first in range(0, len(files), BATCH):
        planes = [Image.open(file).convert("RGB").resize((size, size)) for file in files[first : first + BATCH]]
        yield (torch.from_numpy(np.stack(planes)).permute(0, 3, 1, 2) / 255 - IMAGENET_MEAN) / IMAGENET_STD


def fit(rival: str, files: list[Path], size: int, most: int | None) -> tuple[torch.nn.Module, int]:
    if rival == "padim":
        model, usual = PadimModel(backbone="resnet18", layers=["layer1", "layer2", "layer3"]), PADIM_IMAGES
    else:
        model = PatchcoreModel(backbone="wide_resnet50_2", layers=["layer2", "layer3"])
        usual = PATCHCORE_PATCHES // (size // 8) ** 2
    sample = random.Random(0).sample(files, min(most or usual, len(files)))
    model.train()
    for batch in load(sample, size):
        model(batch)
    if rival == "padim":
        model.fit()
    else:
        model.subsample_embedding(CORESET)
    return model.eval(), len(sample)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rival", choices=["padim", "patchcore"])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--size", type=int, required=True, help="the side that images are brought to")
    parser.add_argument("--train-images", type=int, help="how many to fit on, if not the rival's usual number")
    parser.add_argument("--tissue", action="store_true", help="also the AUROC on patches that are mostly tissue")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    began = time.perf_counter()
    model, fitted_on = fit(arguments.rival, image_files(arguments.train), arguments.size, arguments.train_images)
    fitted = time.perf_counter()
    scores, forward_seconds = {}, 0.0
    for folder in sorted(filter(Path.is_dir, arguments.test.iterdir())):
        found = []
        for batch in load(image_files(folder), arguments.size):
            before = time.perf_counter()
            found.append(model(batch).pred_score.flatten())
            forward_seconds += time.perf_counter() - before
        scores[folder.name] = torch.cat(found).numpy()
    scored = time.perf_counter()
    aurocs = {name: auroc(scores["normal"], found) for name, found in scores.items() if name != "normal"}
    if arguments.tissue:
        from accuracy import mostly_tissue  # Late, as its imports would count in the rival's peak memory.

        rich = {name: found[mostly_tissue(image_files(arguments.test / name))] for name, found in scores.items()}
        aurocs |= {f"{name} over 80% tissue": auroc(rich["normal"], rich[name]) for name in list(aurocs)}
    result = {
        "fitted_on": fitted_on,
        "fit_seconds": fitted - began,
        "items": sum(map(len, scores.values())),
        "score_seconds": scored - fitted,
        "forward_seconds": forward_seconds,
        "auroc": aurocs,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
