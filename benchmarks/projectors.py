"""The projectors' speed side by side, and whether `refine` loses AUROC against `paper` on the same slices.

python -m benchmarks.projectors MODEL --normal DIR                                  # speed only
python -m benchmarks.projectors MODEL --normal DIR --anomalous lung=DIR brain=DIR   # and the paired comparison
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from outlens.evaluation.auroc import BOOTSTRAP_DRAWS, auroc
from outlens.items.base import CutOptions, Pixels
from outlens.items.cutting import open_cut
from outlens.model import Model
from outlens.projection.descent import CPU_GROUP
from outlens.projection.registry import build_projector
from outlens.readers.discover import discover
from outlens.results import Values
from outlens.storage.model_folder import load_model
from tests.support.projection import project_one


def draw_items(folder: str, model: Model, count: int, rng: np.random.Generator) -> Pixels:
    """One item from each of up to `count` cases, chosen at random."""
    items = []
    with discover([folder]) as found:
        for number in rng.permutation(len(found.cases))[:count]:
            with closing(open_cut(found.cases[number], model.preprocessing, CutOptions())) as cut:
                index = int(rng.integers(len(cut)))
                items += [item.pixels for item in cut.items(index, index + 1)]
    return np.stack(items)


def seconds(work: Callable[[], torch.Tensor]) -> float:
    started = time.perf_counter()
    work().cpu()  # Waits for a GPU.
    return time.perf_counter() - started


def time_projectors(model: Model, pixels: Pixels, steps: int, rounds: int) -> dict[str, object]:
    """Seconds an image: the median of rounds in which all take turns. `paper` is scaled up from a short run."""
    images = torch.tensor(pixels, device=model.device) / 127.5 - 1
    images = torch.nn.functional.interpolate(images, model.gan.config.resolution, mode="area")
    full = model.settings.projection
    short = replace(full, steps=steps)
    paper, refine, encoder = (
        build_projector(name, model.gan, short, model.lpips) for name in ("paper", "refine", "encoder")
    )
    runs = {
        "paper, one at a time": (lambda: project_one(model.gan, model.lpips, images[:1], short)[1], full.steps / steps),
        "paper": (lambda: paper(images).images, full.steps / steps / len(images)),
        "refine": (lambda: refine(images).images, 1 / len(images)),
        "encoder": (lambda: encoder(images).images, 1 / len(images)),
    }
    _warm_up, *taken = ({name: seconds(run) * scale for name, (run, scale) in runs.items()} for _ in range(rounds + 1))
    median = {name: float(np.median([turn[name] for turn in taken])) for name in runs}
    return {
        "seconds_an_image": median,
        "paper_steps": full.steps,
        "paper_steps_timed": steps,
        "batched_against_one_at_a_time": median["paper, one at a time"] / median["paper"],
        "refine_against_paper": median["paper"] / median["refine"],
    }


def paired_difference(ours: Values, theirs: Values, normal: np.ndarray, anomalous: np.ndarray) -> dict[str, float]:
    """AUROC(ours) − AUROC(theirs), with a 95% interval from drawing the same slices for both."""

    def difference(normal: np.ndarray, anomalous: np.ndarray) -> float:
        return auroc(ours[normal], ours[anomalous]) - auroc(theirs[normal], theirs[anomalous])

    rng = np.random.default_rng(0)
    draws = [difference(*(rng.choice(rows, len(rows)) for rows in (normal, anomalous))) for _ in range(BOOTSTRAP_DRAWS)]
    low, high = np.quantile(draws, [0.025, 0.975])
    return {"difference": difference(normal, anomalous), "low": float(low), "high": float(high)}


def compare_aurocs(model: Model, normals: Pixels, sets: dict[str, Pixels]) -> dict[str, object]:
    """Each component's AUROC under both projectors, for the anomalous sets together and for each alone."""
    pixels = np.concatenate([normals, *sets.values()])
    normal, anomalous = np.split(np.arange(len(pixels)), [len(normals)])
    ends = np.cumsum([len(items) for items in sets.values()])
    groups = {"all": anomalous, **dict(zip(sets, np.split(anomalous, ends[:-1]), strict=True))}
    scores, taken = {}, {}
    for name in ("refine", "paper"):
        started = time.perf_counter()
        scores[name] = model.measure(pixels, projector=name).components
        taken[name] = time.perf_counter() - started
    rows = [
        {
            "score": column,
            "set": group,
            "anomalous": len(members),
            **{name: auroc(found[column][normal], found[column][members]) for name, found in scores.items()},
            **paired_difference(scores["refine"][column], scores["paper"][column], normal, members),
        }
        for group, members in groups.items()
        for column in model.columns
    ]
    speed = taken["paper"] / taken["refine"]
    return {"normal": len(normals), "seconds": taken, "refine_against_paper": speed, "rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a model that holds LPIPS: one of the papers' presets")
    parser.add_argument("--normal", required=True, metavar="DIR")
    parser.add_argument("--anomalous", nargs="+", action="extend", default=[], metavar="NAME=DIR")
    parser.add_argument("--slices", type=int, default=50, help="to compare: half normal, the rest shared by the sets")
    parser.add_argument("--steps", type=int, help="of `paper`, in place of the model's own number")
    parser.add_argument("--timed-steps", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    model, rng = load_model(arguments.model, arguments.device), np.random.default_rng(arguments.seed)
    if model.lpips is None:
        parser.error(f"{arguments.model} holds no LPIPS network")
    if arguments.steps:
        model.settings = replace(model.settings, projection=replace(model.settings.projection, steps=arguments.steps))

    normals = draw_items(arguments.normal, model, arguments.slices // 2, rng)
    speed = time_projectors(model, normals[:CPU_GROUP], arguments.timed_steps, arguments.rounds)
    figures = {"device": str(model.device), "threads": torch.get_num_threads(), "speed": speed}
    if folders := dict(entry.split("=", 1) for entry in arguments.anomalous):
        shares = np.array_split(range(arguments.slices - len(normals)), len(folders))
        sets = {
            name: draw_items(folders[name], model, len(share), rng) for name, share in zip(folders, shares, strict=True)
        }
        figures["comparison"] = compare_aurocs(model, normals, sets)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
