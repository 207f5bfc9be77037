import socket
import subprocess
import sys
from concurrent.futures import Future

import numpy as np
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster

from outlens.errors import UsageError
from outlens.scoring import cluster, worker
from outlens.scoring.options import ScoreOptions
from outlens.scoring.run import score
from tests.support.models import tiny_model, write_normals
from tests.support.scoring import outputs, read_table, write_greys
from tests.support.slides import tissue, write_slide
from tests.support.volumes import phantom, write_series

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster") / "in"
    write_slide(folder / "a-slide.tiff", tissue(32 * 24, 32 * 24))
    write_normals(folder / "images", patients=2, first=100)
    write_series(folder / "scan", phantom(5))
    (folder / "empty.png").touch()
    return folder


@pytest.fixture(scope="module")
def alone(source):
    score(tiny_model(), source, output=source.parent / "alone", options=ScoreOptions(report=False))
    return source.parent / "alone"


def assert_same(folder, alone):
    assert outputs(folder).keys() == outputs(alone).keys()
    for table in ("cases.csv", "scores.csv"):
        for row, expected in zip(read_table(folder / table), read_table(alone / table), strict=True):
            for column, cell in expected.items():
                assert row[column] == cell or float(row[column]) == pytest.approx(float(cell), rel=1e-4, abs=1e-6)
    for file in (alone / "maps").rglob("*.npy"):
        np.testing.assert_allclose(np.load(folder / file.relative_to(alone)), np.load(file), atol=1e-4)


def test_a_local_cluster_listens_on_loopback_and_gives_the_same_results(source, alone, tmp_path):
    listening, me = set(), psutil.Process()

    def watch(task, done, total):
        for process in (me, *me.children()) if done else ():
            listening.update(found.laddr.ip for found in process.net_connections() if found.status == "LISTEN")

    score(tiny_model(), source, output=tmp_path, options=ScoreOptions(workers=1), progress=watch)
    assert listening == {LOOPBACK}
    assert_same(tmp_path, alone)


def test_killing_a_worker_loses_nothing(source, alone, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "BATCHES_A_TASK", 1)
    with (
        LocalCluster(n_workers=0, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0") as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--nthreads", "1", "--no-nanny"]
        command += ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        workers = [subprocess.Popen([*command, "--name", str(name)], cwd=tmp_path) for name in range(2)]
        killed = []

        def kill_a_busy_worker(task, done, total):
            busy = [state.name for state in list(scheduler.scheduler.workers.values()) if state.processing]
            if task == "Scoring" and done and not killed:
                killed.append(done)
                workers[int(busy[0]) if busy else 0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            options = ScoreOptions(report=False, scheduler=scheduler.scheduler_address)
            score(tiny_model(), source, output=tmp_path / "out", options=options, progress=kill_a_busy_worker)
            loads = client.run(lambda: sys.modules["outlens.scoring.worker"]._model.cache_info()[:2])
        finally:
            for process in workers:
                process.kill()
                process.wait()
    assert 0 < killed[0] < 1, "the kill must fall within the slide"
    ((hits, misses),) = loads.values()
    assert (hits > 1, misses) == (True, 1)
    assert_same(tmp_path / "out", alone)


def test_a_case_that_kills_every_worker_fails_alone(tmp_path, monkeypatch):
    class Deadly:
        def __enter__(self):
            return self

        def __exit__(self, *error):
            pass

        def nthreads(self):
            return {"worker": 1}

        def submit(self, task, key):
            future = Future()
            if any(job.number == 2 for job in task.arguments[0]):
                future.set_exception(KilledWorker(key, None, 3))
            else:
                future.set_result(task())
            return future

    monkeypatch.setattr(cluster, "_connect", lambda options: Deadly())
    result = score(tiny_model(), write_greys(tmp_path, [90] * 5), options=ScoreOptions(maps=False, scheduler="mock"))
    assert [case.status for case in result.cases] == ["ok", "ok", "error", "ok", "ok"]


def test_a_worker_refuses_another_model():
    with pytest.raises(UsageError, match="not the one"):
        worker._model(tiny_model().folder, "another fingerprint", "cpu")


def test_a_scheduler_that_does_not_answer_is_a_wrong_call(source, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind((LOOPBACK, 0))
        options = ScoreOptions(scheduler=f"tcp://{LOOPBACK}:{unanswered.getsockname()[1]}")
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            score(tiny_model(), source, output=tmp_path / "out", options=options)
    assert not (tmp_path / "out").exists()
