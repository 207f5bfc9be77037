import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import outlens
from outlens.cli.app import app
from outlens.outputs.promise import promise
from outlens.storage import publishing
from tests.support.models import normal_images, tiny_model_folder, tiny_presets, write_normals


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_model_folder(), tmp_path / "model")


def calibrate(*arguments):
    return CliRunner().invoke(app, ["calibrate", *map(str, arguments)])


def test_a_new_rate_changes_the_flags_and_not_the_p_values(folder):
    images = normal_images(60)
    before = outlens.load(folder).score(images)
    assert calibrate(folder, "--false-alarm-rate", 0.4).exit_code == 0
    after = outlens.load(folder).score(images)
    np.testing.assert_array_equal(after.p_values, before.p_values)
    np.testing.assert_array_equal(after.flagged, before.p_values <= 0.4)
    assert "40" in (folder / "card.html").read_text()


def test_the_rate_that_is_printed_is_the_one_that_the_normals_support(folder):
    said = calibrate(folder, "--false-alarm-rate", 0.001).stdout
    normals = outlens.load(folder).model.calibrations["encoder"].items.size
    assert f"set to flag about {100 / (1 + normals):.2g}% of" in said
    assert "The 0.1% asked for needs 999 " in said


def test_a_new_sites_normals_bring_its_false_alarms_back_to_the_rate(folder):
    detector = outlens.load(folder)
    sites = [normal_images(300) // 8, 255 - normal_images(300)]
    site = max(sites, key=lambda images: detector.score(images[:20]).scores.mean())
    assert detector.score(site[100:]).flagged.mean() > 0.5
    assert 0.02 < detector.calibrate(site[:100], false_alarm_rate=0.1).score(site[100:]).flagged.mean() < 0.2


def test_another_projector_is_calibrated_into_a_new_folder(folder, tmp_path):
    normals, before = write_normals(tmp_path / "site", patients=4, slices=6, first=50), outlens.load(folder).model
    assert calibrate(folder, normals, "--projector", "refine", "-o", tmp_path / "new").exit_code == 0
    after = outlens.load(tmp_path / "new").model
    assert after.calibrations["encoder"] == before.calibrations["encoder"]
    assert after.calibrations["refine"].patients == 4
    assert outlens.load(folder).model.fingerprint == before.fingerprint
    assert "already holds a model" in calibrate(folder, normals, "-o", tmp_path / "new").stderr


def test_a_wrong_call_changes_nothing(folder, tmp_path):
    before = (folder / "model.json").read_bytes()
    calls = {
        "Give normal images": (),
        "at least 20": (write_normals(tmp_path / "few", patients=1),),
        "learned from": (tiny_model_folder().parent / "normal",),
        "no calibration to change": ("--projector", "paper", "--false-alarm-rate", 0.1),
        "at most 0.5": ("--false-alarm-rate", 5),
    }
    for cause, arguments in calls.items():
        result = calibrate(folder, *arguments)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.output
    assert (folder / "model.json").read_bytes() == before


def test_a_full_disk_leaves_the_old_calibration(folder, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert "disk is full" in calibrate(folder, "--false-alarm-rate", 0.2).stderr
    assert outlens.load(folder).model.calibrations["encoder"].rate == 0.05


def test_a_folder_that_got_another_model_meanwhile_is_left_alone(folder):
    model = outlens.load(folder).model
    model.gan.latent_mean += 1
    with pytest.raises(outlens.UsageError, match="another model"):
        publishing.update(model, folder)


def test_a_default_preset_keeps_its_rate_at_a_new_site():
    with tiny_presets():
        detector = outlens.Detector("general-grey", device="cpu").fit(normal_images(60, seed=0))
    site = normal_images(400) // 2
    assert detector.score(site[:20]).flagged.mean() > 0.5
    assert 0.03 < detector.calibrate(site[:150], false_alarm_rate=0.1).score(site[150:]).flagged.mean() < 0.18


@pytest.mark.parametrize(
    ("preset", "patients", "scans"),
    [
        ("general-grey", "2 patients", "33% of whole normal scans or slides to be flagged, as 5% needs 19"),
        ("f-anogan", "1 patient", "no set rate"),
    ],
)
def test_two_patients_fit_and_no_rate_is_promised(preset, patients, scans, tmp_path):
    with tiny_presets():
        detector = outlens.Detector(preset, budget="16img", device="cpu").fit(
            write_normals(tmp_path, patients=2, slices=20)
        )
    assert detector.model.calibrations["encoder"].held_out_patients == 1
    said = " ".join(promise(detector.model, "encoder"))
    assert f"calibrated on only {patients}, too few to promise" in said
    assert scans in said
    assert np.isfinite(detector.score(normal_images(2)).p_values).all()
