import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import outlens
from outlens.cli.app import app
from outlens.demo.phantoms import write_plane
from outlens.model import Model, digest
from outlens.outputs.folder import locked
from outlens.scores.learned.neighbours import Neighbours
from outlens.scores.learned.registry import SEARCHES
from outlens.training import loop
from tests.support import official_pickles, slides, volumes
from tests.support.models import StopError, normal_images, stop_at, tiny_model_folder, tiny_presets, write_normals

QUICK = ("--preset", "s2-anogan", "--budget", "8img")
KILLED_BEFORE_THE_LAST_FILE = """
import os, signal
from pathlib import Path

replace = Path.replace
Path.replace = lambda old, new: os.kill(os.getpid(), signal.SIGKILL) if new.name == "model.json" else replace(old, new)
import tests.support.tiny_command
"""


@pytest.fixture(autouse=True, scope="module")
def tiny():
    tiny_model_folder()
    with tiny_presets():
        yield


@pytest.fixture(scope="module")
def normals(tmp_path_factory):
    return write_normals(tmp_path_factory.mktemp("normals"), patients=6, slices=10)


@pytest.fixture(scope="module")
def finished(normals, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert fit(normals, "-o", folder, *QUICK).exit_code == 0
    return folder


def fit(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)])


def refusal(*arguments):
    result = fit(*arguments)
    assert result.exit_code == 2, result.output
    (sentence,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return sentence


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir() if path.is_file()}


def test_bad_input_gets_one_sentence_and_leaves_nothing(normals, tmp_path):
    (tmp_path / "empty").mkdir()
    broken = shutil.copytree(normals, tmp_path / "broken") / "patient-03" / "slice-04.png"
    broken.write_bytes(broken.read_bytes()[:90])
    for index in range(40):
        write_plane(tmp_path / "blank" / f"{index}.png", np.zeros((32, 32)))
    causes = {
        tmp_path / "empty": "no images",
        normals / "patient-00": "at least 40",
        tmp_path / "broken": "slice-04.png",
        tmp_path / "blank": "all the same",
    }
    for folder, cause in causes.items():
        assert cause in refusal(folder, "-o", tmp_path / "model", *QUICK)
        assert not (tmp_path / "model").exists()


def test_repeating_a_finished_fit_does_nothing(normals, finished, tmp_path):
    before = contents(finished)
    assert fit(shutil.copytree(normals, tmp_path / "moved"), "-o", finished, *QUICK).exit_code == 0
    assert contents(finished) == before


def test_a_lost_card_is_written_again_and_the_model_is_left_alone(normals, finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "model")
    (folder / "card.html").unlink()
    before = contents(folder)
    assert fit(normals, "-o", folder, *QUICK).exit_code == 0
    assert contents(folder).keys() - before.keys() == {"card.html"}
    assert before.items() <= contents(folder).items()


def test_numpy_numbers_are_saved_and_other_types_are_named(normals, tmp_path):
    numbers = {"seed": np.int64(2), "window": np.array([60, 200]), "false_alarm_rate": np.float32(0.25)}
    fitted = outlens.Detector("s2-anogan", budget="8img", **numbers).fit(normals, output=tmp_path)
    assert outlens.load(tmp_path).model.fingerprint == fitted.model.fingerprint
    for name, value in {"window": 60, "seed": 1.5, "false_alarm_rate": "5%"}.items():
        with pytest.raises(outlens.UsageError, match=f"{name} must be"):
            outlens.Detector(**{name: value})


def test_a_finished_model_is_kept_and_the_difference_is_named(normals, finished):
    before = contents(finished)
    assert "--seed was 0, and is now 1" in refusal(normals, "-o", finished, *QUICK, "--seed", 1)
    assert "was 60 images" in refusal(*sorted(normals.iterdir())[1:], "-o", finished, *QUICK)
    assert "output folder" in refusal(normals, "-o", finished, *QUICK, "--start-from", finished, "--overwrite")
    with locked(finished):
        assert "Another outlens run" in refusal(normals, "-o", finished, *QUICK)
        assert "Another outlens run" in CliRunner().invoke(app, ["calibrate", str(finished), str(normals)]).stderr
    assert contents(finished) == before


def test_an_unfinished_fit_is_refused_for_other_settings_until_overwritten(normals, tmp_path):
    with pytest.raises(StopError):
        outlens.Detector("s2-anogan", budget="8img").fit(normals, output=tmp_path, progress=stop_at("Training"))
    (tmp_path / "notes.txt").write_text("mine")
    other = (normals, "-o", tmp_path, *QUICK, "--window", 40, 400)
    assert "--window was not set" in refusal(*other)
    assert fit(*other, "--overwrite").exit_code == 0
    assert outlens.load(tmp_path).model.preprocessing.window == (40, 400)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_dry_run_estimates_the_time_and_writes_nothing(normals, tmp_path):
    result = fit(normals, "-o", tmp_path / "model", "--preset", "stylegan2-ct", "--dry-run")
    assert "will take roughly" in result.stdout
    assert "not by FID" in result.stdout
    assert not (tmp_path / "model").exists()


def test_the_card_shows_normal_images_only_when_asked(normals, finished, tmp_path):
    assert fit(normals, "-o", tmp_path, *QUICK, "--keep-images").exit_code == 0
    without, kept = ((folder / "card.html").read_text().count('alt="Normal image') for folder in (finished, tmp_path))
    assert (without, kept) == (0, 8)


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the work moves: 20 s a step, and an item takes 1 s before training and 10 s after."""
    clock = SimpleNamespace(now=0.0, an_item=1.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now)
    step, measure = loop._Run._step, Model.measure_normals

    def slow_step(*arguments):
        clock.now, clock.an_item = clock.now + 20, 10.0
        return step(*arguments)

    def slow_measure(model, pixels, *arguments):
        clock.now += clock.an_item * len(pixels)
        return measure(model, pixels, *arguments)

    for module in ("fitting.run", "fitting.clock", "fitting.timing", "fitting.measuring", "training.loop"):
        monkeypatch.setattr(f"outlens.{module}.time", fake)
    monkeypatch.setattr("outlens.fitting.timing._slowdown", lambda: 1.0)
    monkeypatch.setattr(loop._Run, "_step", slow_step)
    monkeypatch.setattr(Model, "measure_normals", slow_measure)
    monkeypatch.setattr(Model, "batch_size", 2)
    return clock


def test_a_time_budget_covers_calibration_even_when_the_machine_slows_down(clock):
    model = outlens.Detector("s2-anogan", budget="10m", false_alarm_rate=0.25).fit(normal_images(300)).model
    assert 560 < clock.now <= 600
    assert 4 <= model.info["calibration"]["encoder"]["items"] < 60
    assert "name no patient" in model.info["notes"][0]


@pytest.mark.parametrize(("task", "calls"), [("Reading", 250), ("Training the GAN", 5), ("Calibrating", 3)])
def test_a_resumed_time_budget_counts_the_time_already_spent(clock, tmp_path, task, calls):
    detector, seen = outlens.Detector("s2-anogan", budget="10m", false_alarm_rate=0.25), []

    def stop(name, done, total):
        clock.now += 0.5 * name.startswith("Reading")
        seen.append(name.startswith(task))
        if sum(seen) == calls:
            raise StopError

    with pytest.raises(StopError):
        detector.fit(normal_images(300), output=tmp_path, progress=stop)
    clock.now += 5000
    detector.fit(normal_images(300), output=tmp_path)
    assert 560 < clock.now - 5000 <= 640


def test_a_kill_while_the_normals_are_learned_loses_only_the_part_in_hand(normals, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "batch_size", 10)
    detector, described, learned = outlens.Detector("liver-ct", budget="8img"), [], []
    learn = Neighbours.learn

    def stop(task, done, total):
        if task.startswith("Describing"):
            described.append(done)
            if described == [0, 10, 20]:
                raise StopError

    def learn_or_stop(*arguments):
        learned.append(arguments[0].search)
        if len(learned) == 2:
            raise StopError
        return learn(*arguments)

    monkeypatch.setattr(Neighbours, "learn", learn_or_stop)
    for _ in range(2):
        with pytest.raises(StopError):
            detector.fit(normals, output=tmp_path, progress=stop)
    resumed = detector.fit(normals, output=tmp_path, progress=stop).model
    assert described == [0, 10, 20, 20, 30, 40, 50]
    assert learned == [SEARCHES[name] for name in ("layout", "detail", "detail")]
    assert resumed.fingerprint == detector.fit(normals).model.fingerprint


def test_a_kill_during_calibration_loses_only_the_batch_in_hand(normals, tmp_path, monkeypatch):
    monkeypatch.setattr("outlens.fitting.measuring._SECONDS_UNSAVED", 0)
    monkeypatch.setattr(Model, "batch_size", 4)
    detector, calibrated = outlens.Detector("s2-anogan", budget="8img"), []

    def stop_once(task, done, total):
        if task == "Calibrating":
            calibrated.append(done)
            if calibrated == [0, 4, 8]:
                raise StopError

    with pytest.raises(StopError):
        detector.fit(normals, output=tmp_path, progress=stop_once)
    resumed = detector.fit(normals, output=tmp_path, progress=stop_once).model
    assert calibrated[:5] == [0, 4, 8, 8, 12]
    assert resumed.fingerprint == detector.fit(normals).model.fingerprint


def test_no_tenth_of_a_short_fit_passes_unsaved(normals, tmp_path, monkeypatch):
    costs = {"Reading the normal": 0.1, "Describing": 1, "Comparing": 1.5, "Training": 0.25, "Calibrating": 0.5}
    clock, saves, tasks, replace = SimpleNamespace(now=0.0), [0.0], set(), Path.replace

    def work(task, done, total):
        for name in filter(task.startswith, costs):
            tasks.add(name)
            clock.now += costs[name]

    def note_save(partial, path):
        if path.name != "clock.json" and path.suffix != ".png":
            saves.append(clock.now)
        return replace(partial, path)

    monkeypatch.setattr("time.monotonic", lambda: clock.now)
    monkeypatch.setattr("outlens.fitting.timing._slowdown", lambda: 1.0)
    monkeypatch.setattr(Path, "replace", note_save)
    monkeypatch.setattr(Model, "batch_size", 10)
    outlens.Detector("liver-ct", budget="30s").fit(normals, output=tmp_path, progress=work)
    assert costs.keys() == tasks
    assert np.diff(saves).max() <= saves[-1] / 10 <= 3


def test_a_full_disk_at_any_write_leaves_no_half_model_and_the_fit_goes_on(normals, tmp_path, monkeypatch):
    call, refused, replace = (normals, "--preset", "liver-ct", "--budget", "8img", "-o"), [], Path.replace

    def fill_once_for_each_file(partial, path):
        if path not in refused:
            refused.append(path)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(partial, path)

    assert fit(*call, tmp_path / "whole").exit_code == 0
    monkeypatch.setattr(Path, "replace", fill_once_for_each_file)
    for attempts in range(1, 30):
        if (result := fit(*call, tmp_path / "model")).exit_code == 0:
            break
        assert (result.exit_code, "disk is full" in result.stderr, len(refused)) == (1, True, attempts)
        with pytest.raises(outlens.UsageError, match=r"is unfinished|no model at"):
            outlens.load(tmp_path / "model")
    assert {"index.npz", "layout.safetensors", "checkpoint.safetensors", "model.json"} < {path.name for path in refused}
    assert outlens.load(tmp_path / "model").model.fingerprint == outlens.load(tmp_path / "whole").model.fingerprint


def test_after_kill_9_the_same_command_gives_an_unbroken_fit(normals, finished, tmp_path):
    command = [sys.executable, "-c", KILLED_BEFORE_THE_LAST_FILE, "fit", normals, "-o", tmp_path, *QUICK]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    with pytest.raises(outlens.UsageError, match="is unfinished"):
        outlens.load(tmp_path)
    result = fit(normals, "-o", tmp_path, *QUICK)
    assert (result.exit_code, "Resuming" in result.stderr) == (0, True)
    assert outlens.load(tmp_path).model.fingerprint == outlens.load(finished).model.fingerprint
    assert not list(tmp_path.rglob(".partial-*"))


def test_masks_choose_the_slices_and_each_scan_is_a_case(tmp_path):
    mask = np.zeros((12, 64, 64), np.uint8)
    mask[2:10, 20:40, 20:40] = 1
    for patient in range(6):
        volumes.write_nifti(tmp_path / "scans" / f"{patient}.nii", volumes.phantom(12, seed=patient))
        volumes.write_nifti(tmp_path / "masks" / f"{patient}.nii", mask)
    call = (tmp_path / "scans", "-o", tmp_path / "model", *QUICK, "--masks", tmp_path / "masks")
    assert "--window" in refusal(*call)
    assert fit(*call, "--window", 50, 350).exit_code == 0
    model = outlens.load(tmp_path / "model").model
    assert (model.info["data"]["items"], model.info["data"]["patients"]) == (48, 6)
    assert model.calibrations["encoder"].usual_items == 8


def test_slides_are_tiled_at_their_own_resolution(tmp_path):
    for seed in range(2):
        slides.write_slide(tmp_path / f"{seed}.tiff", slides.tissue(192, 192, seed=seed), mpp=0.5)
    model = outlens.Detector("s2-anogan", budget="8img").fit(tmp_path).model
    assert (model.preprocessing.mpp, model.info["data"]["items"]) == (0.5, 72)


def test_a_model_can_be_calibrated_as_it_is_or_trained_further(normals, finished):
    source = outlens.load(finished).model.gan.state_dict()
    kept = outlens.Detector("s2-anogan", start_from=finished, calibrate_only=True, projector="encoder").fit(normals)
    assert digest(kept.model.gan.state_dict()) == digest(source)
    assert kept.model.info["calibration"]["encoder"]["items"] == 60
    further = outlens.Detector("s2-anogan", start_from=finished, budget="8img", seed=5).fit(normals).model
    name = "generator.synthesis.b4.const"
    assert 0 < (further.gan.state_dict()[name] - source[name]).abs().max() < 0.1
    with pytest.raises(outlens.UsageError, match="holds a stylegan2"):
        outlens.Detector("f-anogan", start_from=finished).fit(normals)


def test_items_larger_than_the_restorer_can_start_from_a_model_of_the_same_size(normals, tmp_path):
    outlens.Detector("general-grey", budget="8img", size=48).fit(normals, output=tmp_path)
    call = (normals, "-o", tmp_path / "next", "--start-from", tmp_path, "--dry-run", "--size")
    assert fit(*call, 48).exit_code == 0
    assert "--start-from draws 32" in refusal(*call, 16)


@pytest.mark.parametrize(("projector", "stages"), [("paper", []), ("encoder", ["encoder"])])
def test_an_imported_pickle_keeps_its_generator(normals, tmp_path, projector, stages):
    gan, file = official_pickles.colour_gan(), tmp_path / "network.pkl"
    file.write_bytes(official_pickles.dumps(official_pickles.networks(gan)))
    model = outlens.Detector("s2-anogan", start_from=file, calibrate_only=True, projector=projector).fit(normals).model
    assert torch.equal(model.gan.generator.synthesis.b4.const, gan.generator.synthesis.b4.const)
    assert list(model.info["training"]["images"]) == stages
    assert list(model.calibrations) == [projector]


def test_two_processes_make_one_model(normals, tmp_path):
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous]
    done = subprocess.run(
        [*torchrun, "-m", "tests.support.tiny_command", "fit", normals, "-o", tmp_path, *QUICK, "--device", "cpu"],
        cwd=Path(__file__).parents[1],
        env=os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is in") == 1
    assert json.loads((tmp_path / "model.json").read_text())["info"]["training"]["images"]["GAN"] == 8
    assert outlens.load(tmp_path).score(normal_images(2)).summary.judged == 2


def test_importing_the_package_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import outlens, sys; sys.exit('torch' in sys.modules)"], check=True)
