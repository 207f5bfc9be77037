import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from outlens.cli.app import app
from tests.support.volumes import phantom, write_series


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
