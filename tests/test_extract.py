import csv

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from outlens.cli.app import app
from tests.support.slides import INK, ring, tissue, write_asap, write_slide
from tests.support.volumes import phantom, write_nifti, write_series


def run(*arguments):
    return CliRunner().invoke(app, ["extract", *map(str, arguments)])


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def archive(tmp_path):
    """Five patients with two slides each. The second slide of the first two holds an annotated green lesion."""
    for patient, node in np.ndindex(5, 2):
        name = f"patient_{patient:03}_node_{node}"
        pixels = tissue(192, 192, seed=patient)
        if patient < 2 and node:
            pixels[:64, :140] = INK
            write_asap(tmp_path / "lesions" / f"{name}.xml", [("metastases", ring(0, 0, 140, 64))])
        write_slide(tmp_path / "slides" / f"centre_{patient % 2}" / f"{name}.tif", pixels)
    return tmp_path / "slides", "--annotations", tmp_path / "lesions"


def test_slides_are_split_by_patient_and_no_lesion_is_called_normal(archive, tmp_path):
    out = tmp_path / "out"
    result = run(*archive, "-o", out)
    assert result.exit_code == 0, result.output
    assert "8 of 10 slides have no annotation file" in result.output
    rows = table(out / "manifest.csv")
    assert {row["path"] for row in rows} == {path.relative_to(out).as_posix() for path in out.rglob("*.png")}
    assert len({row["patient"] for row in rows}) == len({(row["patient"], row["split"]) for row in rows}) == 5
    for row in rows:
        green = (np.asarray(Image.open(out / row["path"])) == INK).all(axis=2)
        assert green.all() if row["label"] == "tumour" else not green.any()
    folders = [row["path"].split("/patient")[0] for row in rows]
    assert [folders.count(name) for name in ("train", "test/normal", "test/tumour")] == [69, 15, 2]


def test_options_for_the_patches(archive, tmp_path):
    arguments = ["--annotated-only", "--grey", "--size", 16, "--patch-mpp", 2, "--max-patches", 3]
    assert run(*archive, "-o", tmp_path / "out", *arguments).exit_code == 0
    rows = table(tmp_path / "out" / "manifest.csv")
    assert (len(rows), {row["side"] for row in rows}) == (9, {"32"})
    assert np.asarray(Image.open(tmp_path / "out" / rows[0]["path"])).shape == (16, 16)


def test_a_finished_run_and_others_files_stay(archive, tmp_path):
    out = tmp_path / "out"
    first = run(*archive, "-o", out, "--max-patches", 1)
    written = (out / "manifest.csv").stat().st_mtime_ns
    assert run(*archive, "-o", out, "--max-patches", 1).stdout == first.stdout
    assert run(*archive, "-o", out, "--max-patches", 2).exit_code == 2
    assert (out / "manifest.csv").stat().st_mtime_ns == written
    (tmp_path / "manifest.csv").write_text("mine")
    assert run(*archive, "-o", tmp_path).exit_code == 2
    assert (tmp_path / "manifest.csv").read_text() == "mine"


def test_a_ct_archive_keeps_its_tags_and_its_anomalous_patients_out_of_training(tmp_path):
    for number in range(4):
        write_series(tmp_path / "ct" / f"Doe{number}", phantom(3, seed=number), patient=f"MRN{number}")
    write_series(tmp_path / "ct" / "head", phantom(2, seed=9), patient="MRN1")
    (tmp_path / "ct" / "broken.nii").touch()
    out = tmp_path / "out"
    result = run(tmp_path / "ct", "-o", out, "--anomalous", f"brain={tmp_path / 'ct' / 'head'}")
    assert result.exit_code == 1
    assert "--window 50 350" in result.output
    rows = table(out / "manifest.csv")
    assert [sum(row["split"] == split for row in rows) for split in ("train", "test")] == [9, 5]
    assert len({row["patient"] for row in rows if row["split"] == "test"}) == 1
    assert not any(word in (out / "manifest.csv").read_text() for word in ("MRN", "Doe"))
    assert [row["source"].split("/")[-1] for row in table(out / "sources.csv") if row["message"]] == ["broken.nii"]


def test_masks_choose_the_slices(tmp_path):
    mask = np.zeros((6, 64, 64), np.int16)
    mask[1:3, 20:40, 20:40] = 1
    write_nifti(tmp_path / "ct.nii.gz", phantom())
    write_nifti(tmp_path / "liver.nii.gz", mask)
    result = run(tmp_path / "ct.nii.gz", "--masks", tmp_path / "liver.nii.gz", "-o", tmp_path / "out")
    assert "test/normal/ is empty" in result.output
    assert [row["item"] for row in table(tmp_path / "out" / "manifest.csv")] == ["1", "2"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--test-share", 1],
        ["--size", 0],
        ["--anomalous", "x"],
        ["--annotated-set", "../x"],
        ["--patient-pattern", "q+"],
    ],
)
def test_a_wrong_call_writes_nothing(archive, tmp_path, arguments):
    assert run(*archive, "-o", tmp_path / "out", *arguments).exit_code == 2
    assert not (tmp_path / "out").exists()
