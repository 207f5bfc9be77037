"""The false-alarm rate of `liver-ct` over repeated splits of the patients, for slices and for whole scans.

    python benchmarks/false_alarms.py DATA/liver-ct [--splits 20]

Each split pools the normal patients of training and test, fits on 18 of them and scores the rest.
"""

import argparse
import csv
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import outlens
from outlens.calibration.verdicts import judge_case

FITTED_PATIENTS = 18


def one_split(patients, seed, budget, scratch):
    """For each new patient, the share of slices flagged, and whether the slices are flagged as one scan."""
    order = np.random.default_rng(seed).permutation(sorted(patients))
    for name in order[:FITTED_PATIENTS]:
        (scratch / name).mkdir()
        for file in patients[name]:
            shutil.copy(file, scratch / name)
    detector = outlens.Detector("liver-ct", window=(60, 200), budget=budget, seed=seed).fit(scratch)
    model, rates = detector.model, []
    for name in order[FITTED_PATIENTS:]:
        result = detector.score(patients[name], report=False)
        count, calibration = len(result.scores), model.calibrations[model.projector]
        scan = judge_case(
            "volume", result.components, model.fusion, calibration, positions_mm=range(count), in_mask=[True] * count
        )
        rates.append((result.flagged.mean(), scan.flagged))
    return np.array(rates, float)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--budget", default="10m", help="of each fit")
    parser.add_argument("--slices", type=int, default=1000, help="the most to take from a patient, evenly spaced")
    arguments = parser.parse_args()
    patients = defaultdict(list)
    with (arguments.data / "manifest.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            if row["label"] == "normal":
                patients[row["patient"]].append(arguments.data / row["path"])
    for name, files in patients.items():
        patients[name] = sorted(files)[:: -(-len(files) // arguments.slices)]
    found = []
    for seed in range(arguments.splits):
        with tempfile.TemporaryDirectory() as scratch:
            found.append(one_split(patients, seed, arguments.budget, Path(scratch)))
        slices, scans = found[-1].mean(0)
        print(f"Split {seed}: {slices:.1%} of slices, {scans:.0%} of scans", flush=True)
    by_split, every = np.array([rates[:, 0].mean() for rates in found]), np.concatenate(found)
    print(f"Slices: mean {by_split.mean():.1%}, sd {by_split.std(ddof=1):.1%}", end=", ")
    print(f"from {by_split.min():.1%} to {by_split.max():.1%}; the worst patient {every[:, 0].max():.0%}.")
    print(f"Scans: {every[:, 1].sum():.0f} of {len(every)}.")


if __name__ == "__main__":
    main()
