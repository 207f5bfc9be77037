import csv
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.errors import UsageError
from outlens.evaluation.auroc import auroc, auroc_interval
from outlens.evaluation.reproduce import ledger, writing
from outlens.evaluation.reproduce import rows as rows_module
from outlens.evaluation.reproduce.dataset import open_test_images
from outlens.evaluation.reproduce.experiments import PATHOLOGY, paper_auroc
from outlens.evaluation.reproduce.pacing import choose_steps
from outlens.evaluation.reproduce.run import ReproduceOptions, reproduce
from outlens.presets import PRESETS
from outlens.scores.lpips import Lpips
from outlens.settings import FitOptions
from outlens.training.budget import Budget

WIDTHS = (4, 4, 4, 4, 4)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(Lpips, "pretrained", lambda: Lpips.random(WIDTHS))
    monkeypatch.setattr(rows_module, "auroc_interval", partial(auroc_interval, draws=50))
    for name in ("s2-anogan", "f-anogan", "pg-anogan", "stylegan2-ct"):
        monkeypatch.setitem(
            PRESETS, name, replace(PRESETS[name], settings=replace(PRESETS[name].settings, lpips=WIDTHS))
        )


def skip_figures(monkeypatch):
    monkeypatch.setattr(writing, "save_figures", lambda out, *_: [(out / name).touch() for name in writing.CAPTIONS])


def make_data(folder, *sets):
    """Pink patches, of which every third is pale. The anomalous ones have a dark square."""
    rng = np.random.default_rng(0)
    for name, count in (("train", 48), *((f"test/{name}", 9) for name in ("normal", *sets))):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.normal((220, 220, 220) if number % 3 == 0 else (230, 170, 220), 3, (16, 16, 3))
            pixels[4:12, 4:12] *= 1 if name in ("train", "test/normal") else 0.1
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def test_pathology_fills_every_cell_from_the_scores_that_it_writes(tmp_path):
    data, out = make_data(tmp_path / "data", "tumour"), tmp_path / "out"
    call = ["reproduce", "pathology", str(data), "-o", str(out), "--budget", "64img", "--size", "16", "--note", "<i>x"]
    result = CliRunner().invoke(app, call)
    assert result.exit_code == 0, result.output
    metrics = json.loads((out / "metrics.json").read_text())
    rows = {(row["method"], row["score"], row["set"]): row for row in metrics["rows"]}
    with (out / "scores.csv").open() as stream:
        scores = list(csv.DictReader(stream))
    for method in PATHOLOGY.methods:
        for score in (*PATHOLOGY.scores, "edge_count"):
            sides = [
                [float(row[score]) for row in scores if (row["method"], row["set"]) == (method.preset, name)]
                for name in ("normal", "tumour")
            ]
            row = rows[method.preset, score, "tumour"]
            assert row["low"] <= row["auroc"] == auroc(*sides) <= row["high"]
    assert rows["s2-anogan", "edge_count", "tumour"]["auroc"] == 1
    assert rows["s2-anogan", "canny", "tumour"]["paper"] == 0.82
    assert rows["f-anogan", "canny", "tumour (over 80% tissue)"]["normal"] == 6
    stylegan = metrics["methods"]["s2-anogan"]
    assert (stylegan["projector_steps"], stylegan["test_sample"]) == (4, {"normal": 8, "tumour": 8})
    assert [line for line in stylegan["departures"] if "projector" in line] == [
        "The projector takes 4 steps, not 1,000."
    ]
    assert "does no better than edge count" in result.output
    assert "28.7" in result.output
    assert {"How its s2-AnoGAN departs:", "  - The projector takes 4 steps, not 1,000."} <= set(
        result.output.split("\n")
    )
    (problem, *_) = stylegan["problems"]
    assert f"  - s2-AnoGAN: {problem}" in result.output
    assert "&lt;i&gt;x" in (out / "summary.html").read_text()
    assert "already holds" in CliRunner().invoke(app, call).output


def test_ct_resumes_to_the_same_result_and_reports_what_it_cannot_read(tmp_path, monkeypatch):
    data = make_data(tmp_path / "data", "pelvis", "other")
    (data / "test/other/0.png").write_bytes((data / "test/other/0.png").read_bytes()[:60])
    options = ReproduceOptions(fit=FitOptions(budget=Budget(images=32), size=16), steps=2, sample=27)
    whole = reproduce("ct", data, tmp_path / "whole", options)

    def interrupt(task, done, total):
        if "Scoring" in task and done > 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reproduce("ct", data, tmp_path / "broken", options, interrupt)
    with pytest.raises(UsageError, match="--steps was 2"):
        reproduce("ct", data, tmp_path / "broken", replace(options, steps=3))
    skip_figures(monkeypatch)
    assert reproduce("ct", data, tmp_path / "broken", options)["rows"] == whole["rows"]

    rows = {(row["score"], row["set"]): row for row in whole["rows"]}
    assert rows["ssim", "pelvis"]["auroc"] == pytest.approx(1 - rows["ssim_similarity", "pelvis"]["auroc"])
    assert (rows["wd", "pelvis"]["paper"], rows["wd", "other"]["paper"]) == (0.91, None)
    assert (rows["wd", "other"]["anomalous"], len(whole["errors"])) == (8, 1)
    assert "Sets are matched to the paper's by name: other (none), pelvis (cervix)." in whole["departures"]


def test_a_budget_that_is_already_spent_still_measures_every_set(tmp_path, monkeypatch):
    options = ReproduceOptions(fit=FitOptions(budget=Budget(seconds=0.001), size=16))
    monkeypatch.setattr(ledger.Ledger, "allowance", lambda *_: 0.001)
    skip_figures(monkeypatch)
    metrics = reproduce("ct", make_data(tmp_path / "data", "lung"), tmp_path / "out", options)
    facts = metrics["methods"]["stylegan2-ct"]
    assert (facts["projector_steps"], facts["test_sample"]) == (3, {"normal": 4, "lung": 4})
    assert facts["seconds_an_image_step"] > 0


def test_time_spent_before_a_resume_stays_spent(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger.time, "monotonic", lambda: 400.0)
    ledger.Ledger(tmp_path / "ledger.json", seconds=1000, started=100).save()
    resumed = ledger.Ledger(tmp_path / "ledger.json", seconds=1000, started=325)
    assert resumed.allowance(0.25, 0.5) == (1000 - 25 - 300 - 75) / 2


def test_steps_grow_with_the_budget_up_to_the_papers():
    steps = [choose_steps(work, images=3000, most=1000, fewest_images=8) for work in (0, 7500, 900_000, 10**8)]
    assert steps == [3, 50, 547, 1000]


def test_the_sample_is_balanced_seeded_and_knows_its_patients(tmp_path):
    data = make_data(tmp_path, "lung")
    (data / "manifest.csv").write_text("\ufeffpath,patient\ntest/lung/3.png,p1\n", encoding="utf-8")
    with open_test_images(data, 0) as images, open_test_images(data, 0) as same, open_test_images(data, 1) as other:
        assert [image.set for image in images] == ["normal", "lung"] * 9
        assert images == same != other
        assert [image.case.name for image in images if image.patient] == ["3"]


def test_a_folder_laid_out_otherwise_is_refused(tmp_path):
    result = CliRunner().invoke(
        app, ["reproduce", "ct", str(make_data(tmp_path / "data")), "-o", str(tmp_path / "out")]
    )
    assert result.exit_code == 2
    assert "at least one other folder" in result.output
    assert not (tmp_path / "out").exists()


def test_the_papers_ssim_in_both_directions():
    assert [paper_auroc("stylegan2-ct", score, "Head_Neck") for score in ("ssim_similarity", "ssim")] == [0.05, 0.95]
