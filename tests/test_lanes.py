import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from outlens.scoring.lanes import LANES, in_lanes
from outlens.scoring.options import ScoreOptions
from outlens.scoring.run import score
from tests.support.scoring import DarknessModel, outputs, write_greys
from tests.support.slides import tissue, write_slide
from tests.support.volumes import phantom, write_series


@pytest.fixture
def five_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(5)
    yield
    torch.set_num_threads(before)


def test_results_keep_their_order_and_little_is_read_ahead(five_threads):
    batches = iter(range(20))
    results = in_lanes(lambda number: time.sleep(0.01 * (number % 2 == 0)) or number, batches)
    assert [next(results) for _ in range(10)] == list(range(10))
    assert next(batches) == 10 + LANES


def test_the_lanes_share_the_threads_and_no_other_thread_loses_any(five_threads):
    together = threading.Barrier(LANES)

    def threads(_):
        together.wait(timeout=60)
        return torch.get_num_threads()

    assert sorted(in_lanes(threads, iter(range(LANES)))) == [2, 3]
    assert list(in_lanes(lambda _: torch.get_num_threads(), iter([0]))) == [5]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 5


def test_an_error_arrives_in_its_turn_and_leaves_no_thread(five_threads):
    results = in_lanes(lambda number: 6 // number, iter([3, 2, 0, 1, 1, 1]))
    assert (next(results), next(results)) == (2, 3)
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("outlens-lane")]


@pytest.mark.parametrize("stop", [1, 2, 4])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, five_threads, stop):
    def interrupt(model, pixels):
        if len(model.batches) >= stop:
            raise KeyboardInterrupt

    source, options = write_greys(tmp_path / "in", range(100)), ScoreOptions(report=False)
    write_slide(source / "slide.tiff", tissue(256, 256))
    score(DarknessModel(), source, output=tmp_path / "whole", options=options)
    with pytest.raises(KeyboardInterrupt):
        score(DarknessModel(interrupt), source, output=tmp_path / "out", options=options)
    score(DarknessModel(), source, output=tmp_path / "out", options=options)
    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")


def test_a_scan_that_fails_takes_no_other_case_with_it(tmp_path, five_threads):
    def fail_on_black(model, pixels):
        if not pixels.any():
            raise RuntimeError("black")

    def run(name):
        model = DarknessModel(fail_on_black)
        model.preprocessing = replace(model.preprocessing, channels=1, mpp=None)
        return score(model, tmp_path / "in", output=tmp_path / name, options=ScoreOptions(report=False))

    values = np.resize(phantom(10, 32, 32), (200, 32, 32))
    write_series(tmp_path / "in" / "a", np.full_like(values, -1000), np.eye(4), patient="A")
    write_series(tmp_path / "in" / "b", values, np.eye(4), patient="B")
    write_greys(tmp_path / "in" / "c", range(1, 200))
    assert [case.status for case in run("lanes").cases] == ["error"] + ["ok"] * 200
    torch.set_num_threads(1)
    run("alone")
    assert outputs(tmp_path / "lanes") == outputs(tmp_path / "alone")
