import errno
import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from outlens.errors import UsageError
from outlens.training import loop
from outlens.training.budget import Budget
from outlens.training.checkpoint import FILE_NAME
from outlens.training.history import History
from outlens.training.stage import Stage
from tests.support.gans import ToyGan
from tests.support.training import Interrupted, differing, random_images, run, stop_after, tiny_gan


class Counting(Stage):
    """Adds 1 to the generator's bias at each step, which takes one second of a made-up clock."""

    def __init__(self, gan, clock, name, share, loss):
        super().__init__()
        self.gan, self.clock, self.name, self.share, self.loss, self.optimizers = gan, clock, name, share, loss, {}
        self.steps = 0

    def batch_size(self, position):
        return 2

    def step(self, real, position):
        self.steps += 1
        self.clock.now += 1
        self.gan.generator.bias.data += 1
        return {"loss": torch.tensor(self.loss(position.step))}


@pytest.fixture
def count(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def count(budget, *, loss=float, images=None, **options):
        clock.now += 1000
        gan = ToyGan(16)
        nn.init.zeros_(gan.generator.bias)
        stages = [Counting(gan, clock, "GAN", 0.8, loss), Counting(gan, clock, "encoder", 0.2, loss)]
        images = random_images() if images is None else images
        history = loop.train(gan, stages, images, budget=Budget.parse(budget), folder=tmp_path, device="cpu", **options)
        return SimpleNamespace(bias=gan.generator.bias[0].item(), steps=[s.steps for s in stages], history=history)

    return count


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return folder, *run(folder)


@pytest.mark.parametrize("steps", [5, 11], ids=["in the GAN", "in the encoder"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, unbroken, steps):
    _, _, expected, expected_history = unbroken
    with pytest.raises(Interrupted):
        run(tmp_path, progress=stop_after(steps))
    _, stages, history = run(tmp_path, gan=tiny_gan(seed=5))
    assert differing(stages[0].state_dict(), expected[0].state_dict()) == []
    assert [row["generator"] for row in history.curves["GAN"]] == [
        r["generator"] for r in expected_history.curves["GAN"]
    ]


def test_the_history_is_json_and_its_grids_exist(unbroken):
    folder, gan, _, history = unbroken
    assert History(**json.loads(json.dumps(asdict(history), allow_nan=False))) == history
    assert history.images == {"GAN": 40, "encoder": 12}
    assert {Image.open(folder / name).size for name in history.samples} == {(64, 64)}
    assert not gan.training


def test_a_time_is_divided_by_the_shares(count):
    assert count("50s").steps == [40, 10]


def test_images_count_those_of_the_first_stage(count):
    assert count("80img").history.images == {"GAN": 80, "encoder": 20}


def test_every_stage_takes_a_step_however_short_the_budget(count):
    assert count("0.1s").steps == [1, 1]


@pytest.mark.parametrize("steps", [3, 39, 47])
def test_a_kill_loses_under_a_tenth_and_time_already_spent_counts(count, steps):
    with pytest.raises(Interrupted):
        count("50s", progress=stop_after(steps))
    resumed = count("50s")
    assert 50 <= steps + sum(resumed.steps) < 55
    assert (resumed.bias, resumed.history.seconds) == (50, 50)


def test_a_finished_run_is_only_loaded(count):
    count("16img")
    again = count("16img")
    assert (again.steps, again.bias) == ([0, 0], 10)


def test_the_best_snapshot_survives_a_resume_and_the_next_stage_starts_from_it(count):
    def judge(gan):
        steps = gan.generator.bias[0].item()
        return torch.nan if steps == 2 else abs(steps - 6)

    with pytest.raises(Interrupted):
        count("40img", judge=judge, progress=stop_after(13))
    resumed = count("40img", judge=judge)
    assert (resumed.history.chosen_images, resumed.bias) == (12, 6 + 5)
    assert [row["images"] for row in resumed.history.ratings] == list(range(8, 41, 4))


def test_divergence_stops_the_run_and_spares_the_checkpoint(count):
    with pytest.raises(loop.DivergenceError, match="GAN diverged after 30 images"):
        count("40img", loss=lambda step: torch.nan if step >= 5 else 0.0)
    assert count("40img").steps == [15, 5]


def test_one_wild_step_is_borne(count):
    history = count("16img", loss=lambda step: torch.inf if step == 3 else 1.0).history
    assert [row.get("loss") for row in history.curves["GAN"]] == [1, 1, 1, None, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, not 1"),
        ({"budget": "8img"}, "budget in images was 4, not 8"),
        ({"images": random_images(3)}, "number of images was 10, not 3"),
    ],
)
def test_a_changed_run_is_refused(count, change, message):
    count("4img")
    with pytest.raises(UsageError, match=message):
        count(**{"budget": "4img"} | change)


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_cut_checkpoint_is_a_sentence(count, tmp_path, keep):
    count("4img")
    (tmp_path / FILE_NAME).write_bytes((tmp_path / FILE_NAME).read_bytes()[:keep])
    with pytest.raises(UsageError, match="is damaged"):
        count("4img")


def test_a_full_disk_leaves_the_last_checkpoint_whole(count, monkeypatch):
    with pytest.raises(Interrupted):
        count("16img", progress=stop_after(3))

    def fill_up(path, content):
        with path.open("wb") as file:
            file.write(content[:50])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_up)
        count("16img")
    assert count("16img").steps == [5, 2]


@pytest.mark.parametrize("shape, dtype", [((0, 1, 8, 8), "uint8"), ((2, 3, 8, 8), "uint8"), ((2, 1, 8, 8), "float32")])
def test_unfit_images_are_refused(count, shape, dtype):
    with pytest.raises(UsageError, match="image"):
        count("4img", images=np.zeros(shape, dtype))


def test_the_callers_random_state_is_left_alone(count):
    before = torch.get_rng_state()
    count("4img")
    assert torch.equal(torch.get_rng_state(), before)
