import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from outlens.training.batches import Batches
from tests.support.training import differing, random_images, tiny_gan


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    done = subprocess.run(
        [*command, "-m", "tests.support.two_processes", str(folder)],
        cwd=Path(__file__).parents[1],
        env=os.environ | loopback | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return lambda name: [load_file(folder / f"{name}{rank}.safetensors") for rank in (0, 1)]


@pytest.mark.parametrize("run", ["whole", "joint"])
def test_replicas_that_start_apart_train_as_one(saved, run):
    first, second = saved(run)
    assert differing(first, second) == []
    assert not torch.equal(first["generator.synthesis.b4.const"], tiny_gan().generator.synthesis.b4.const)
    assert first["mean_path_length"] > 0


def test_replicas_reconstruct_as_one(saved):
    first, second = saved("redrawn")
    assert differing(first, second) == []
    assert first["encoder.out.weight"].any()


def test_a_resumed_run_equals_an_unbroken_one(saved):
    for whole, resumed in zip(saved("whole"), saved("resumed"), strict=True):
        assert differing(whole, resumed) == []


def test_the_gradient_and_adas_statistic_are_means_over_all_processes(saved):
    for parts in saved("parts"):
        assert parts["weight"].item() == pytest.approx(0.5)
        assert parts["probability"].item() == pytest.approx(0.4)


def test_the_processes_share_the_batch_that_one_would_take(saved):
    first, second = (parts["batch"] for parts in saved("parts"))
    whole = Batches(random_images(), resolution=16, seed=0, device=torch.device("cpu")).take(0, 8)
    assert torch.equal(torch.stack([first, second], 1).flatten(0, 1), whole)
