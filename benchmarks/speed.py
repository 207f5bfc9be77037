"""Time and peak memory of each way to use outlens, with anomalib's PatchCore and PaDiM in the same run.

    python benchmarks/speed.py DATA [--sections help folder rivals] [--scales 1 10] [--json FILE]

DATA holds `lymph-node/` and `liver-ct/`, each with `train/`, `test/normal/` and `test/<anomaly>/`. Every figure is
of a fresh process. Commands are timed whole, imports included. Run it on an idle Linux machine.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MPP = 0.97
TISSUE, CT = "lymph-node", "liver-ct"
FIT_OPTIONS = {TISSUE: ("--preset", "pathology", "--mpp", MPP), CT: ("--preset", "liver-ct", "--window", 60, 200)}
RIVAL_SIZES = {TISSUE: 96, CT: 128}
BARE = ("--no-maps", "--no-report")
SECTIONS = ("help", "fit", "image", "folder", "series", "slide", "sparse", "evaluate", "workers", "serve", "rivals")


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_mb: float
    stdout: str

    @property
    def answer(self) -> dict:
        return json.loads(self.stdout.splitlines()[-1])


@dataclass(frozen=True)
class Row:
    what: str
    seconds: float
    peak_mb: float
    items: int | None = None
    auroc: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = f"{self.items:,} | {self.items / self.seconds:,.1f}" if self.items else " | "
        aurocs = ", ".join(f"{name} {value:.3f}" for name, value in self.auroc.items())
        return f"| {self.what} | {self.seconds:,.2f} | {self.peak_mb:,.0f} | {counts} | {aurocs} |"


def python(*arguments: object) -> Process:
    """A child's peak memory starts at its parent's, which is why this module imports only the standard library."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=ROOT, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode:
            sys.exit(f"{' '.join(command)} ended with status {child.returncode}:\n{stderr.read()[-3000:]}")
        return Process(seconds, usage.ru_maxrss / 1024, stdout.read())


def workload(function: str, *arguments: object) -> Process:
    return python("-m", "benchmarks.workloads", function, json.dumps(arguments, default=str))


class Benchmark:
    """A method for each of `SECTIONS`."""

    def __init__(self, settings: argparse.Namespace, work: Path) -> None:
        self._settings, self._work, self._data = settings, work, settings.data
        self._models = {TISSUE: settings.tissue_model, CT: settings.ct_model}
        self._rows: list[Row] = []

    def help(self) -> None:
        runs = [python("-m", "outlens", "--help") for _ in range(5)]
        self._record(Row("--help, median of 5", statistics.median(run.seconds for run in runs), runs[0].peak_mb))

    def fit(self) -> None:
        for domain in FIT_OPTIONS:
            self._fit(domain)

    def image(self) -> None:
        self._score_every_way("one image", TISSUE, self._make("folder", self._data / TISSUE / "test", 1), repeats=20)

    def folder(self) -> None:
        for count in self._scaled(self._settings.images):
            self._score_every_way(
                f"{count:,} images", TISSUE, self._make("folder", self._data / TISSUE / "test", count)
            )

    def series(self) -> None:
        slices = self._settings.slices
        for count in self._scaled(1):
            self._score_every_way(f"{count} × {slices}-slice series", CT, self._make("series", count, slices))

    def slide(self) -> None:
        for side in map(math.isqrt, self._scaled(self._settings.slide_side**2)):
            self._score_every_way(f"slide of side {side:,}", TISSUE, self._slide(side, side))

    def sparse(self) -> None:
        side = self._settings.sparse_side
        self._score(f"score, sparse slide of side {side:,}", TISSUE, self._slide(side, self._settings.slide_side))

    def evaluate(self) -> None:
        for count in self._scaled(self._settings.images):
            self._evaluate(
                f"evaluate, {count:,} images", TISSUE, self._make("folder", self._data / TISSUE / "test", count)
            )

    def workers(self) -> None:
        count, cores = self._scaled(self._settings.images)[-1], str(len(os.sched_getaffinity(0)))
        source = self._make("folder", self._data / TISSUE / "test", count)
        self._score(
            f"score {' '.join(BARE)} --workers {cores}, {count:,} images", TISSUE, source, *BARE, "--workers", cores
        )

    def serve(self) -> None:
        self._serve("one image", TISSUE, self._make("folder", self._data / TISSUE / "test", 1), repeats=20)
        self._serve(f"{self._settings.slices}-slice series", CT, self._make("series", 1, self._settings.slices))
        side = self._settings.slide_side
        self._serve(f"slide of side {side:,}", TISSUE, self._slide(side, side))

    def rivals(self) -> None:
        fewer = ("--train-images", self._settings.rival_images) if self._settings.rival_images else ()
        for domain, size in RIVAL_SIZES.items():
            train, test = self._data / domain / "train", self._data / domain / "test"
            self._score(f"{domain}: outlens score {' '.join(BARE)}", domain, test, *BARE)
            self._evaluate(f"{domain}: outlens evaluate", domain, test)
            for rival in ("patchcore", "padim"):
                run = python("benchmarks/rivals.py", rival, train, test, "--size", size, *fewer)
                found, name = run.answer, f"{domain}: {rival} at {size} pixels"
                self._record(Row(f"{name}, fit", found["fit_seconds"], run.peak_mb, found["fitted_on"]))
                self._record(Row(f"{name}, with decoding", found["score_seconds"], run.peak_mb, found["items"]))
                forward = Row(
                    f"{name}, forward pass", found["forward_seconds"], run.peak_mb, found["items"], found["auroc"]
                )
                self._record(forward)

    def _scaled(self, usual: int) -> list[int]:
        return [scale * usual for scale in self._settings.scales]

    def _fresh(self, name: str) -> Path:
        shutil.rmtree(self._work / name, ignore_errors=True)
        return self._work / name

    def _make(self, function: str, *arguments: object) -> Path:
        workload(function, target := self._fresh("input"), *arguments)
        return target

    def _slide(self, side: int, tissue: int) -> Path:
        return self._make("slide", self._data / TISSUE / "test", side, tissue, MPP)

    def _fit(self, domain: str) -> None:
        budget, folder = self._settings.budget, self._fresh(f"model-{domain}")
        run = python(
            "-m",
            "outlens",
            "fit",
            self._data / domain / "train",
            "-o",
            folder,
            "--budget",
            budget,
            *FIT_OPTIONS[domain],
        )
        self._record(Row(f"fit {domain} --budget {budget}", run.seconds, run.peak_mb))
        self._models[domain] = self._models[domain] or folder

    def _model(self, domain: str) -> Path:
        if self._models[domain] is None:
            self._fit(domain)
        return self._models[domain]

    def _score_every_way(self, what: str, domain: str, source: Path, repeats: int = 1) -> None:
        self._score(f"score {' '.join(BARE)}, {what}", domain, source, *BARE)
        self._score(f"score, {what}", domain, source)
        run = workload("api", self._model(domain), source, repeats)
        self._record(Row(f"Python, model loaded, {what}", run.answer["seconds"], run.peak_mb, run.answer["items"]))

    def _score(self, what: str, domain: str, source: Path, *options: str) -> None:
        run = python("-m", "outlens", "score", self._model(domain), source, "-o", out := self._fresh("out"), *options)
        with (out / "scores.csv").open() as table:
            self._record(Row(what, run.seconds, run.peak_mb, sum(1 for _ in table) - 1))

    def _serve(self, what: str, domain: str, source: Path, repeats: int = 3) -> None:
        found = workload("http", self._model(domain), source, repeats).answer
        self._record(Row(f"POST /score, {what}", found["seconds"], found["peak_mb"], found["items"]))

    def _evaluate(self, what: str, domain: str, test: Path) -> None:
        sets = sorted(folder for folder in test.iterdir() if folder.is_dir() and folder.name != "normal")
        named = [word for folder in sets for word in ("--anomalous", f"{folder.name}={folder}")]
        out = self._fresh("out")
        run = python("-m", "outlens", "evaluate", self._model(domain), "--normal", test / "normal", *named, "-o", out)
        rows = json.loads((out / "metrics.json").read_text())["rows"]
        aurocs = {row["set"]: row["auroc"] for row in rows if row["score"] == "score"}
        self._record(Row(what, run.seconds, run.peak_mb, sum(file.is_file() for file in test.rglob("*")), aurocs))

    def _record(self, row: Row) -> None:
        print(row, flush=True)
        self._rows.append(row)
        if self._settings.json:
            self._settings.json.write_text(json.dumps([asdict(row) for row in self._rows], indent=1))


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=absolute, metavar="DATA")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10], help="multiples of the usual sizes")
    parser.add_argument("--images", type=int, default=1000, help="in the usual folder")
    parser.add_argument("--slices", type=int, default=300, help="in a series; a scale gives that many series")
    parser.add_argument("--slide-side", type=int, default=5000, help="of the usual slide; a scale multiplies its area")
    parser.add_argument("--sparse-side", type=int, default=100_000, help="of the slide that is mostly glass")
    parser.add_argument("--budget", default="2m", help="of each fit")
    parser.add_argument("--tissue-model", type=absolute, help="score with this model instead of fitting one")
    parser.add_argument("--ct-model", type=absolute, help="likewise")
    parser.add_argument("--rival-images", type=int, help="fit the rivals on this many images")
    parser.add_argument("--json", type=absolute, help="also write the rows here")
    settings = parser.parse_args()

    print(f"{len(os.sched_getaffinity(0))} cores; load average {os.getloadavg()[0]:.1f}\n")
    print("| What | Seconds | Peak MB | Items | A second | AUROC |\n|---|--:|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="speed-") as work:
        benchmark = Benchmark(settings, Path(work))
        for section in settings.sections:
            getattr(benchmark, section)()


if __name__ == "__main__":
    main()
