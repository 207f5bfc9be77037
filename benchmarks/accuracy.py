"""The default detectors' accuracy: an ablation over seeds, flag rates, maps and plainly wrong input, beside the rivals.

    python benchmarks/accuracy.py DATA -o OUT [--seeds 0 1 2] [--budget 10m] [--rivals]

DATA holds `lymph-node/` and `liver-ct/`. Models and figures are kept under OUT, so a stopped run goes on.
The detectors were designed on one half of each test set. The other half is the one to trust, and both are printed.
"""

import argparse
import csv
import json
import logging
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from wrong_inputs import wrong_inputs

import outlens
from outlens.cli.console import show_progress
from outlens.evaluation.auroc import auroc
from outlens.files import write_json

DETECTORS = {
    "pathology": ("lymph-node", {"mpp": 0.97}),
    "general-colour": ("lymph-node", {"mpp": 0.97}),
    "liver-ct": ("liver-ct", {"window": (60, 200)}),
    "general-body": ("liver-ct", {}),
    "general-grey": ("liver-ct", {}),
}
RIVAL_OPTIONS = {"lymph-node": ["--size=96", "--tissue"], "liver-ct": ["--size=128"]}
DESIGN_PATIENTS = {"lits04", "lits14", "lits47"}
GAN_SIGNAL = "residual"
WRONG_IMAGES = 60
NEAR_PIXELS = 8


def unseen_half(data, files):
    """By patient where a manifest names them. Otherwise the later half of the files."""
    if not (data / "manifest.csv").exists():
        return np.arange(len(files)) >= len(files) // 2
    with (data / "manifest.csv").open(newline="") as table:
        patient = {data / row["path"]: row["patient"] for row in csv.DictReader(table)}
    return np.array([patient[file] not in DESIGN_PATIENTS for file in files])


def mostly_tissue(files):
    return np.array([(np.asarray(Image.open(file).convert("HSV"))[..., 1] > 20).mean() > 0.8 for file in files])


def peaks_on_target(result, files, masks):
    hits = []
    for index, file in enumerate(files):
        outside = (np.asarray(Image.open(masks / file.name)) == 0).astype(np.uint8)
        distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        hits.append(distance.flat[result.map(index).argmax()] <= NEAR_PIXELS)
    return np.array(hits)


def ablation(detector, result):
    fusion = detector.model.fusion
    features = replace(fusion, signals=tuple(signal for signal in fusion.signals if signal.name != GAN_SIGNAL))
    components = result.components
    return {"both": result.scores, "features alone": features(components)[0], "GAN alone": components[GAN_SIGNAL]}


def measure(detector, data, progress):
    """{figure: [on the unseen half, on all]}"""
    figures, scores, chosen = {}, {}, {}
    for folder in sorted((data / "test").iterdir()):
        masks = data / "masks" / folder.name
        result = detector.score(folder, maps=masks.is_dir(), report=False, progress=progress)
        files = [Path(case.path) for case in result.cases]
        unseen = unseen_half(data, files)
        scores[folder.name] = ablation(detector, result)
        chosen[folder.name] = {"": (unseen, np.ones_like(unseen))}
        if detector.model.preprocessing.channels == 3:
            tissue = mostly_tissue(files)
            chosen[folder.name][" over 80% tissue"] = (unseen & tissue, tissue)
        figures[f"flagged: {folder.name}"] = [result.flagged[unseen].mean(), result.flagged.mean()]
        if masks.is_dir():
            hits = peaks_on_target(result, files, masks)
            figures[f"peak on target: {folder.name}"] = [hits[unseen].mean(), hits.mean()]
    for name in sorted(scores.keys() - {"normal"}):
        for subset, halves in chosen[name].items():
            for variant, found in scores[name].items():
                pairs = zip(chosen["normal"][subset], halves, strict=True)
                normal = scores["normal"][variant]
                figures[f"AUROC: {name}{subset}, {variant}"] = [auroc(normal[a], found[b]) for a, b in pairs]
    normals = sorted((data / "test" / "normal").iterdir())
    sample = [np.asarray(Image.open(file)) for file in normals[:: len(normals) // WRONG_IMAGES][:WRONG_IMAGES]]
    for kind, images in wrong_inputs(sample).items():
        figures[f"flagged: {kind}"] = [None, detector.score(images, report=False).flagged.mean()]
    return figures


def print_table(preset, runs):
    print(f"\n| {preset}, {len(runs)} seeds: mean (lowest to highest) | Unseen half | All |\n|---|---|---|")
    by_figure = defaultdict(list)
    for run in runs:
        for name, values in run.items():
            by_figure[name].append(values)
    for name, rows in sorted(by_figure.items()):
        cells = [
            "" if None in column else f"{np.mean(column):.3f} ({min(column):.3f} to {max(column):.3f})"
            for column in zip(*rows, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--presets", nargs="+", choices=DETECTORS, default=["pathology", "liver-ct"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--rivals", action="store_true", help="also PatchCore and PaDiM; needs the bench extra")
    arguments = parser.parse_args()
    logging.getLogger("outlens").setLevel(logging.ERROR)  # Every anomalous set would be reported as drift.
    for preset in arguments.presets:
        name, options = DETECTORS[preset]
        data, runs = arguments.data.resolve() / name, []
        for seed in arguments.seeds:
            model = arguments.output / f"{preset}-{arguments.budget}-{seed}"
            if not (kept := model.with_name(f"{model.name}.json")).exists():
                with show_progress() as progress:
                    detector = outlens.Detector(preset, budget=arguments.budget, seed=seed, **options)
                    detector.fit(data / "train", output=model, progress=progress)
                    write_json(kept, measure(detector, data, progress))
            runs.append(json.loads(kept.read_bytes()))
        print_table(preset, runs)
        for rival in ("patchcore", "padim") if arguments.rivals else ():
            command = [Path(__file__).with_name("rivals.py"), rival, data / "train", data / "test"]
            subprocess.run([sys.executable, *command, *RIVAL_OPTIONS[name]], check=True)


if __name__ == "__main__":
    main()
