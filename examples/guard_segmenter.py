"""Guard a segmenter: train a tiny one on phantoms, shift its input, and see how many of its failures are caught.

Run: python examples/guard_segmenter.py OUT
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

import outlens
from outlens.cli.console import show_progress
from outlens.cli.evaluation_text import show_evaluation
from outlens.evaluation.evaluate import evaluate
from outlens.evaluation.results import Evaluation

SIDE = 32
SHIFTS = {
    "darker": lambda image, amount, rng: image * (1 - 0.5 * amount),
    "brighter": lambda image, amount, rng: image * (1 + amount),
    "noisy": lambda image, amount, rng: image + rng.normal(0, 100 * amount, image.shape),
    "blurred": lambda image, amount, rng: gaussian_filter(image, 4 * amount),
}


def phantoms(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Bodies that each hold an organ and a bone, and the organs' masks."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE

    def ellipses(*shape: float) -> np.ndarray:
        left, top, across, down = rng.normal(shape, 0.015, (count, 4)).T[..., None, None]
        return ((x - left) / across) ** 2 + ((y - top) / down) ** 2 < 1

    body, organ, bone = ellipses(0.5, 0.5, 0.45, 0.36), ellipses(0.36, 0.45, 0.18, 0.16), ellipses(0.6, 0.68, 0.1, 0.1)
    return np.select([organ, bone, body], [150, 230, 90]) + body * rng.normal(0, 4, body.shape), organ


def as_input(images: np.ndarray) -> torch.Tensor:
    return torch.tensor(images.clip(0, 255), dtype=torch.float32)[:, None] / 64 - 2


def train_segmenter(images: np.ndarray, masks: np.ndarray) -> nn.Module:
    segmenter = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1))
    optimizer = torch.optim.Adam(segmenter.parameters(), lr=0.02)
    inputs, targets = as_input(images), torch.tensor(masks, dtype=torch.float32)[:, None]
    for batch in torch.randint(len(images), (200, 8)):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(segmenter(inputs[batch]), targets[batch]).backward()
        optimizer.step()
    return segmenter.requires_grad_(False)


def main(output: Path, budget: str | None) -> Evaluation:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)

    # The guard learns from the segmenter's own training images. It never sees a mask, a shift or a failure.
    images, masks = phantoms(300, rng)
    segmenter = train_segmenter(images, masks)
    with show_progress() as progress:
        normals = list(images.clip(0, 255).astype(np.uint8))
        guard = outlens.Detector(budget=budget).fit(normals, output=output / "model", progress=progress)

    # In use, some input is shifted: a little, which the segmenter survives, or a lot.
    images, masks = phantoms(120, rng)
    rows = ["case,dice"]
    (output / "new").mkdir(exist_ok=True)
    for number, (image, mask) in enumerate(zip(images, masks, strict=True)):
        shift = str(rng.choice(list(SHIFTS))) if number % 3 == 0 else "usual"
        seen = image if shift == "usual" else SHIFTS[shift](image, rng.uniform(), rng)
        found = (segmenter(as_input(seen[None]))[0, 0] > 0).numpy()
        name = f"{number:03}-{shift}.png"
        Image.fromarray(seen.clip(0, 255).astype(np.uint8)).save(output / "new" / name)
        rows.append(f"{name},{2 * (found & mask).sum() / (found.sum() + mask.sum()):.4f}")
    (output / "dice.csv").write_text("\n".join(rows) + "\n")

    guard.score(output / "new", output=output / "scored")
    return evaluate(guard.model, inputs=output / "new", outcomes=output / "dice.csv", output=output / "evaluation")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder to write to")
    parser.add_argument("--budget", default="1m", help="how long to fit the guard")
    arguments = parser.parse_args()
    show_evaluation(main(arguments.output, arguments.budget))
    print(f"See the flagged cases in {arguments.output / 'scored' / 'report.html'}")
