import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.scoring.run import score
from tests.support.models import tiny_model, tiny_model_folder, write_normals
from tests.support.scoring import outputs, read_table, write_greys
from tests.support.slides import tissue, write_slide
from tests.support.volumes import phantom, write_nifti, write_series

KILLED_AT_CASE_70 = """
import os, signal
from outlens.cli import main
from outlens.scoring.journal import Journal

add_case = Journal.add_case
Journal.add_case = lambda self, n, case: os.kill(os.getpid(), signal.SIGKILL) if n == 70 else add_case(self, n, case)
main()
"""


def run(*arguments, model=None):
    return CliRunner().invoke(app, ["score", str(model or tiny_model_folder()), *map(str, arguments)])


def test_broken_files_among_good_ones(tmp_path):
    source, out = write_greys(tmp_path / "in", [0, 90]), tmp_path / "out"
    (source / "cut.png").write_bytes((source / "0000.png").read_bytes()[:45])
    (source / "empty.jpg").touch()
    (source / ".DS_Store").touch()
    result = run(source, "-o", out)
    assert result.exit_code == 1
    assert "2 could not be judged. Skipped 1 file." in result.stdout
    cases = {row["case"]: row for row in read_table(out / "cases.csv")}
    assert [cases[name]["status"] for name in ("0000", "0001", "cut", "empty")] == ["ok", "ok", "error", "error"]
    assert all(cases[name]["message"] and not cases[name]["flagged"] for name in ("cut", "empty"))
    assert list(read_table(out / "scores.csv")[0])[6:] == list(tiny_model().columns)
    assert np.load(out / "maps" / "0001.npy").shape == (20, 24)
    assert read_table(out / "skipped.csv")[0]["path"].endswith(".DS_Store")
    assert (out / "report.html").exists()

    assert run(source / "0000.png", "-o", out, "--no-maps", "--no-report").exit_code == 0
    assert sorted(file.name for file in out.iterdir()) == [".outlens", "cases.csv", "scores.csv"]


def test_an_uncalibrated_projector_is_said_and_is_no_failure(tmp_path):
    result = run(write_greys(tmp_path / "in", [90]), "-o", tmp_path / "out", "--projector", "refine")
    assert (result.exit_code, "not calibrated" in result.stderr) == (0, True)
    for table in ("cases.csv", "scores.csv"):
        (row,) = read_table(tmp_path / "out" / table)
        assert (np.isfinite(float(row["score"])), row["p_value"], row["flagged"]) == (True, "", "")


@pytest.mark.parametrize(
    ("model", "arguments", "said"),
    [
        ("nowhere", ["in"], "nowhere"),
        (None, ["in", "missing"], "no file or folder"),
        (None, ["empty"], "no images, scans or slides in empty"),
        (None, ["in", "--masks", "missing"], "--masks"),
        (None, ["in", "--mpp", "nan"], "--mpp"),
        (None, ["in", "--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "not both"),
    ],
)
def test_a_wrong_call_is_one_sentence_and_writes_nothing(tmp_path, monkeypatch, model, arguments, said):
    monkeypatch.chdir(write_greys(tmp_path / "in", [90]).parent)
    (tmp_path / "empty").mkdir()
    result = run(*arguments, "-o", "out", model=model)
    assert result.exit_code == 2
    assert said in result.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_anonymous_output_holds_no_name(tmp_path):
    source, out = write_greys(tmp_path / "in" / "Zbigniew Kowal", [90]), tmp_path / "out"
    write_series(source / "Kowal ct", phantom(4), name="Kowal{}.dcm")
    broken = write_series(source / "Kowal cut", phantom(4), name="Kowal{}.dcm")[2]
    broken.write_bytes(broken.read_bytes()[:-500])
    write_slide(source / "Kowal slide.tiff", tissue(64, 64))
    (source / "Kowal.png").touch()
    (source / "Kowal notes.txt").write_text("notes")
    masks = write_nifti(tmp_path / "masks" / "Zbigniew liver.nii.gz", np.ones((2, 5, 5), np.uint8)).parent
    for options in ([], ["--masks", masks]):
        result = run(source.parent, "-o", out, "--anonymous", *options)
        assert [row["case"] for row in read_table(out / "cases.csv")] == [f"case-00000{n}" for n in range(1, 6)]
        files = [file for file in out.rglob("*") if file.is_file()]
        everything = b" ".join([result.output.encode(), *map(bytes, files), *(file.read_bytes() for file in files)])
        assert not re.findall(rb"Zbigniew|Kowal\b|Kowal\d\.", everything)


def test_after_kill_9_the_same_command_gives_an_unbroken_runs_outputs(tmp_path):
    write_normals(source := tmp_path / "in", patients=8, first=100)
    out, whole = tmp_path / "out", tmp_path / "whole"
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_CASE_70, "score", tiny_model_folder(), source, "-o", out])
    assert killed.returncode == -signal.SIGKILL
    assert [file.name for file in out.glob("[!.]*")] == ["maps"]
    result = run(source, "-o", out)
    assert (result.exit_code, "finished 70 of 96 cases" in result.stderr) == (0, True)
    unbroken = score(tiny_model(), source, output=whole)
    assert outputs(out).keys() == outputs(whole).keys()
    assert [float(row["score"]) for row in read_table(out / "scores.csv")] == pytest.approx(unbroken.scores, rel=1e-4)
    pictures = [(folder / "report.html").read_text().count("data:image") for folder in (out, whole)]
    assert pictures[0] == pictures[1] >= 96
    assert not list(out.rglob(".partial-*"))
