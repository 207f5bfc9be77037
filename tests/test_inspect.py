import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from outlens.cli.app import app
from tests.support.volumes import phantom, write_nifti, write_series


def run(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


def test_every_sample_is_read_as_expected(shared_data):
    formats = shared_data / "formats"
    for entry in json.loads((formats / "expected.json").read_text()):
        result = run(formats / entry["path"], "--json")
        assert result.exit_code == 0, (entry["path"], result.output)
        cases = json.loads(result.stdout)["cases"]
        assert len(cases) == len(entry["cases"]), entry["path"]
        # Decoders of lossy JPEG may differ by one stored level.
        level = {"jpeg-baseline-8bit.dcm": 33, "jpeg-extended-12bit.dcm": 2.1}.get(entry["path"].split("/")[-1], 0.002)
        for case, expected in zip(cases, entry["cases"], strict=True):
            for key, value in expected.items():
                tolerance = level if key in ("min", "max", "mean") else 1e-4
                assert case[key] == pytest.approx(value, abs=tolerance), (entry["path"], key)


def test_cases_errors_and_skipped_files_are_shown(tmp_path):
    write_series(tmp_path / "liver", phantom(3))
    (tmp_path / "notes.txt").touch()
    assert "CT, 3 × 64 × 64, 5 × 2 × 2 mm" in run(tmp_path).stdout
    (tmp_path / "empty.png").touch()
    result = run(tmp_path, "--json")
    assert result.exit_code == 1
    assert {key: len(entries) for key, entries in json.loads(result.stdout).items()} == dict.fromkeys(
        ("cases", "errors", "skipped"), 1
    )
    assert run(tmp_path / "absent").exit_code == 2


def test_torch_is_not_loaded(tmp_path):
    write_series(tmp_path, phantom(2))
    program = "import sys; sys.modules['torch'] = None; from outlens.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "inspect", tmp_path], capture_output=True, text=True)
    assert result.returncode == 0 and "Cases: 1." in result.stdout


def test_each_scan_is_shown_with_its_mask_or_why_it_has_none(tmp_path):
    labels = np.zeros((4, 64, 64), np.uint8)
    labels[1:3, 20:30, 20:30], labels[0, 40:50, 40:50] = 1, 2
    write_nifti(tmp_path / "masks" / "case1.nii.gz", labels)
    write_series(tmp_path / "case1", phantom(4))
    write_series(tmp_path / "case2", phantom(4, seed=1))
    result = run(tmp_path, "--masks", tmp_path / "masks", "--label", 1)
    assert result.exit_code == 1
    assert "mask case1.nii.gz on 2 of 4 slices" in result.stdout and "case2: No mask" in result.stdout
    assert "choose with --label from 1, 2" in run(tmp_path, "--masks", tmp_path / "masks").stdout
    assert run(tmp_path, "--masks", tmp_path / "absent").exit_code == 2


def test_series_that_share_a_folder_are_told_apart_in_errors(tmp_path):
    for phase in "ab":
        write_series(tmp_path / "liver", phantom(3), name=phase + "{}.dcm")
    (tmp_path / "masks").mkdir()
    shown = run(tmp_path / "liver", "--masks", tmp_path / "masks").stdout
    assert "(case liver-1): There is no" in shown and "(case liver-2): There is no" in shown
