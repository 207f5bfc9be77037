"""What does the pathology paper's result need: more training, more projector steps, or another reading of its text?

    python benchmarks/training_study.py train DATA SNAPSHOTS --kimg 300
    python benchmarks/training_study.py project DATA SNAPSHOTS -o OUT

`project` keeps every projection under OUT/cache and reports on all that it finds there, so it can be stopped, run
while training goes on, or repeated with a larger --sample. Every figure rests on the same images.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from safetensors.torch import load_file, save_file
from study_readings import Projected, write_report

from outlens.cli.console import guarded, note, say, show_progress
from outlens.errors import UsageError
from outlens.evaluation.reproduce.dataset import NORMAL, open_test_images, tissue_fraction
from outlens.evaluation.reproduce.experiments import PATHOLOGY
from outlens.files import atomic, write_json
from outlens.gans.base import GanConfig
from outlens.gans.registry import training_stages
from outlens.gans.stylegan2.gan import StyleGan2
from outlens.hardware import pick_device
from outlens.items.base import Pixels
from outlens.items.framing import frame_plane
from outlens.items.preprocessing import Preprocessing
from outlens.progress import Progress
from outlens.projection.descent import CPU_GROUP
from outlens.projection.registry import build_projector
from outlens.projection.settings import ProjectorSettings
from outlens.readers.cases import Case
from outlens.readers.discover import discover
from outlens.readers.images import ImageCase, read_image
from outlens.scores.base import Comparison
from outlens.scores.lpips import Lpips
from outlens.scores.registry import build_scores
from outlens.scores.settings import ScoreSettings
from outlens.training.budget import Budget
from outlens.training.loop import train as run_training
from outlens.training.recipe import Recipe

SIDE = 64
NARROW = GanConfig(
    family="stylegan2",
    resolution=SIDE,
    channels=1,
    channel_base=1024,
    max_channels=96,
    latent_dim=128,
    mapping_layers=2,
)
NARROW_RECIPE = Recipe(
    batch=16,
    lr=0.0025,
    gamma=None,
    path_length_weight=0,
    ema_kimg=5,
    ema_rampup=0.05,
    mirror=True,
    reuse_fakes=True,
    encoder_share=0,
)

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)
Data = Annotated[Path, typer.Argument(help="A folder with train/, test/normal/ and test/<set>/ of 8-bit patches.")]
Snapshots = Annotated[Path, typer.Argument(help="A folder with a .safetensors and a .json for each snapshot.")]


class Scale(StrEnum):
    resized = "resized"
    cropped = "cropped"


def read_patch(case: Case, scale: Scale) -> Pixels:
    plane = read_image(case).values if isinstance(case, ImageCase) else None
    if plane is None or plane.dtype != np.uint8 or min(plane.shape[:2]) < SIDE:
        raise UsageError(f"{case.path} is not an 8-bit image of at least {SIDE} pixels.")
    if scale is Scale.cropped:
        top, left = ((length - SIDE) // 2 for length in plane.shape[:2])
        plane = plane[top : top + SIDE, left : left + SIDE]
    return frame_plane(np.ascontiguousarray(plane), Preprocessing(size=SIDE, channels=1))[0]


@app.command()
@guarded
def train(
    data: Data,
    snapshots: Snapshots,
    kimg: Annotated[float, typer.Option(help="How many thousands of images to train on.")] = 300,
    every: Annotated[float, typer.Option(min=0.001, help="Thousands of images between snapshots.")] = 10,
    scale: Annotated[Scale, typer.Option(help="Resize each patch, or keep its centre.")] = Scale.resized,
    full_width: Annotated[bool, typer.Option(help="Config F, which needs a GPU.")] = False,
    device: str = "auto",
) -> None:
    """Train a StyleGAN2 and keep snapshots. Repeat the command to go on after an interruption."""
    config, recipe = NARROW, NARROW_RECIPE
    if full_width:
        config, recipe = GanConfig(family="stylegan2", resolution=SIDE, channels=1), Recipe(encoder_share=0)
    with discover([data / "train"]) as found:
        images = np.stack([read_patch(case, scale) for case in found.cases])
    torch.manual_seed(0)
    gan, total = StyleGan2(config), recipe.batch * math.ceil(kimg * 1000 / recipe.batch)

    def keep_snapshots(task: str, fraction: float, whole: float) -> None:
        progress(task, fraction, whole)
        seen = round(fraction * total)
        if seen % (every * 1000) < recipe.batch or seen == total:
            gan.measure_latents()
            with atomic(snapshots / f"{seen:09d}.safetensors") as partial:
                save_file({name: tensor.contiguous() for name, tensor in gan.state_dict().items()}, partial)
            facts = {"images": seen, "scale": scale, "config": asdict(config), "recipe": asdict(recipe)}
            write_json(snapshots / f"{seen:09d}.json", facts)

    with show_progress() as progress:
        stages, budget, folder = training_stages(gan, recipe), Budget(images=total), snapshots / f"training-{scale}"
        run_training(gan, stages, images, budget=budget, folder=folder, device=device, progress=keep_snapshots)


@dataclass(frozen=True)
class Snapshot:
    weights: Path
    images: int
    scale: Scale
    config: GanConfig


def find_snapshots(folder: Path) -> list[Snapshot]:
    found = []
    for path in sorted(folder.glob("[0-9]*.json")):
        facts = json.loads(path.read_bytes())
        scale, config = Scale(facts.get("scale", Scale.resized)), GanConfig(**facts["config"])
        found.append(Snapshot(path.with_suffix(".safetensors"), facts["images"], scale, config))
    if not found:
        raise UsageError(f"There are no snapshots in {folder}.")
    return found


@cache
def pretrained_lpips(device: torch.device) -> Lpips:
    return Lpips.pretrained().to(device)


@dataclass(frozen=True)
class Projections:
    """Projects the sample in groups, each cached under the digest of the weights and of its pixels."""

    pixels: dict[Scale, Pixels]
    folder: Path
    device: torch.device

    def groups(self, snapshot: Snapshot, steps: int, scale: Scale) -> Iterator[tuple[Path, Pixels]]:
        with snapshot.weights.open("rb") as file:
            weights = hashlib.file_digest(file, "sha256").digest()
        for start in range(0, len(self.pixels[scale]), CPU_GROUP):
            group = self.pixels[scale][start : start + CPU_GROUP]
            digest = hashlib.sha256(weights + group.tobytes()).hexdigest()[:16]
            yield self.folder / f"{snapshot.images}-{steps}-{digest}.npz", group

    def make(self, snapshot: Snapshot, steps: int, scale: Scale, groups: int | None, progress: Progress) -> None:
        missing = [entry for entry in islice(self.groups(snapshot, steps, scale), groups) if not entry[0].exists()]
        if not missing:
            return
        gan, lpips = StyleGan2(snapshot.config).to(self.device).eval(), pretrained_lpips(self.device)
        gan.load_state_dict(load_file(snapshot.weights))
        projector = build_projector("paper", gan.requires_grad_(False), ProjectorSettings(steps=steps), lpips)
        scores = build_scores(PATHOLOGY.scores, ScoreSettings())
        for done, (path, group) in enumerate(missing):
            progress(f"{snapshot.images:,} images seen, {steps} steps, {scale}", done, len(missing))
            real = torch.from_numpy(group).to(self.device) / 127.5 - 1
            found = projector(real)
            arrays = {
                "real": real,
                "optimised": found.images,
                "stored": gan.synthesize(found.latents),
                "norm": found.latents.norm(dim=1),
                "offset": (found.latents - gan.latent_mean).norm(dim=1),
            }
            comparison = Comparison(real=real, fake=found.images, latents=found.latents, gan=gan, lpips=lpips)
            arrays |= {name: score(comparison).values for name, score in scores.items()}
            with atomic(path) as partial:
                np.savez(partial, allow_pickle=False, **{name: array.cpu().numpy() for name, array in arrays.items()})

    def load(self, snapshot: Snapshot, steps: int, scale: Scale) -> Projected | None:
        """As much of the sample, from its start, as has been projected."""
        parts = []
        for path, _ in self.groups(snapshot, steps, scale):
            if not path.exists():
                break
            with np.load(path) as part:
                parts.append(dict(part))
        if not parts:
            return None
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Projected(snapshot.images, steps, scale, scale is snapshot.scale, arrays)


@app.command()
@guarded
def project(
    data: Data,
    snapshots: Snapshots,
    output: Annotated[Path, typer.Option("--output", "-o")],
    sample: Annotated[int, typer.Option(min=4, help="Test images, normal and anomalous in turn.")] = 80,
    at: Annotated[list[float] | None, typer.Option(help="Project the snapshot nearest this kimg. Repeatable.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="Steps for each snapshot.")] = 20,
    other_steps: Annotated[list[int] | None, typer.Option(help="For the last snapshot. Default: 5 and 60.")] = None,
    long_steps: Annotated[int, typer.Option(min=1, help="For the PSNR of the first 8 images alone.")] = 250,
    curve_only: Annotated[bool, typer.Option(help="Leave out the last snapshot's further projections.")] = False,
    tissue: Annotated[float, typer.Option(help="Sample only patches with more than this share of tissue.")] = 0.0,
    device: str = "auto",
) -> None:
    """Project a seeded sample, and write study.png, study.md and study.json. The defaults take 15,200 image-steps."""
    found = find_snapshots(snapshots)
    wanted = [1000 * kimg for kimg in at] if at else [found[-1].images / 3**power for power in (3, 2, 1, 0)]
    nearest = {min(found, key=lambda snapshot: abs(snapshot.images - images)) for images in wanted}
    chosen = [snapshot for snapshot in found if snapshot in nearest]
    with open_test_images(data, seed=0) as images:
        pool = [image for image in images if not tissue or tissue_fraction(image.case) > tissue]
        normal, others = ([image for image in pool if (image.set == NORMAL) is side] for side in (True, False))
        pairs = [image for pair in zip(normal, others, strict=False) for image in pair]
        if len(pairs) < 4:
            raise UsageError(f"Fewer than 2 normal and 2 anomalous test images have over {tissue:.0%} tissue.")
        pixels = {scale: np.stack([read_patch(image.case, scale) for image in pairs]) for scale in Scale}
    projections = Projections({s: pixels[s][:sample] for s in Scale}, output / "cache", pick_device(device))

    last, jobs = chosen[-1], [(snapshot, steps, snapshot.scale, None) for snapshot in chosen]
    further: list[tuple[Snapshot, int, Scale, int | None]] = [
        *((last, count, last.scale, None) for count in other_steps or (5, 60)),
        *((last, steps, scale, None) for scale in Scale if scale is not last.scale),
        (last, long_steps, last.scale, 1),
    ]
    note(f"Snapshots at {', '.join(f'{snapshot.images / 1000:g}' for snapshot in chosen)} kimg.")
    with show_progress() as progress:
        for job in (*jobs, *([] if curve_only else further)):
            projections.make(*job, progress)
    cached = {tuple(map(int, path.name.split("-")[:2])) for path in projections.folder.glob("[0-9]*.npz")}
    results = [
        result
        for snapshot in found
        for count in sorted(count for seen, count in cached if seen == snapshot.images)
        for scale in Scale
        if (result := projections.load(snapshot, count, scale))
    ]
    say(write_report(output, results, pixels, steps=steps, sample=min(sample, len(pairs))))


if __name__ == "__main__":
    app()
