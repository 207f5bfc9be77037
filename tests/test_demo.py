import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.demo import run
from outlens.demo.phantoms import FAULTS, patient_slices, posed_slices
from outlens.training.budget import Budget
from tests.support.models import tiny_presets


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_changes_a_copy_of_the_slice(fault):
    (plane,) = patient_slices(0, 1, 64)
    assert np.abs(FAULTS[fault](plane).astype(int) - plane).max() > 40
    np.testing.assert_array_equal(plane, patient_slices(0, 1, 64)[0])


def test_posed_patients_differ_enough_that_their_mean_is_a_poor_reconstruction():
    plain, posed = (np.stack([draw(n, 1, 32)[0] for n in range(12)]) for draw in (patient_slices, posed_slices))
    assert posed.var(axis=0).mean() > 2 * plain.var(axis=0).mean()


def test_the_demo_fits_scores_and_reports_and_can_be_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "BUDGET", Budget(images=16))
    monkeypatch.setattr(run, "_PATIENTS", 10)
    monkeypatch.setattr(run, "_NEW_NORMALS", 4)
    with tiny_presets():
        for _ in range(2):
            result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)])
            assert result.exit_code == 0, result.output
    with (tmp_path / "cases.csv").open(encoding="utf-8-sig") as table:
        cases = {row["case"]: row["flagged"] for row in csv.DictReader(table)}
    assert set(FAULTS) < set(cases)
    assert set(cases.values()) <= {"true", "false"}
    assert (tmp_path / "report.html").is_file()


def test_fetch_downloads_what_the_presets_need(monkeypatch):
    fetched = []
    monkeypatch.setattr("outlens.weights.fetch", fetched.append)
    assert CliRunner().invoke(app, ["fetch", "s2-anogan", "f-anogan"]).exit_code == 0
    assert fetched == ["timm/vgg16.tv_in1k"]
