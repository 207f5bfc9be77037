import json
import runpy

import pytest
import torch
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.gpu_check import run
from outlens.gpu_check.agreement import judge


def gpu_check(*arguments):
    return CliRunner().invoke(app, ["gpu-check", *map(str, arguments)])


def test_a_rehearsal_on_the_cpu_runs_every_part_without_a_download(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = gpu_check("--device", "cpu", "-o", tmp_path / "check.json")
    assert result.exit_code == 0, result.output
    found = json.loads((tmp_path / "check.json").read_text())
    assert found["passed"] and found["scale"] == "tiny"
    parts = found["parts"]
    assert parts["Speed of training"]["seconds_per_kimg"] > 0
    assert parts["Speed of scoring"]["patches_per_second"] > 0
    assert parts["Speed of projection at 16"]["image_steps_per_second"] > 0
    assert parts["Agreement in bf16"]["relative_errors"]["generator"] > 0


@pytest.mark.parametrize(("value", "passed"), [(1.0005, True), (1.002, False), (torch.nan, False)])
def test_a_difference_past_the_tolerance_fails(value, passed):
    assert judge({"x": torch.ones(4)}, {"x": torch.full((4,), value)}, 1e-3)["passed"] is passed


def test_a_part_that_raises_fails_the_check_and_the_rest_still_run(tmp_path, monkeypatch):
    parts = {"broken": lambda device, scale: 1 / 0, "sound": lambda device, scale: {"passed": True}}
    monkeypatch.setattr(run, "_parts", lambda *arguments, compiled: parts)
    monkeypatch.setattr("sys.argv", ["gpu_check", "--device", "cpu", "-o", str(tmp_path / "check.json")])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_module("outlens.gpu_check", run_name="__main__")
    found = json.loads((tmp_path / "check.json").read_text())
    assert not found["passed"] and found["parts"]["sound"]["passed"]
    assert "ZeroDivisionError" in found["parts"]["broken"]["error"]


def test_parts_that_there_was_no_time_for_do_not_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "LAST_START_SECONDS", -1)
    assert not run.check_device("cpu", tmp_path / "check.json")
    assert {part["error"] for part in json.loads((tmp_path / "check.json").read_text())["parts"].values()} == {
        "Not run."
    }


def test_a_missing_device_and_an_existing_file_are_refused(tmp_path):
    result = gpu_check("--device", "cuda:99", "-o", tmp_path / "check.json")
    assert result.exit_code == 2 and "no device 'cuda:99'" in result.output
    (tmp_path / "check.json").write_text("mine")
    assert gpu_check("--device", "cpu", "-o", tmp_path / "check.json").exit_code == 2
    assert (tmp_path / "check.json").read_text() == "mine"
