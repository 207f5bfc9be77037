import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import pydicom
import pytest

from outlens.scoring.run import score
from outlens.storage.model_folder import load_model
from tests.support.scoring import read_table
from tests.support.serving import LOOPBACK, PATIENT, Node, client_of, facts, storescu, wait_for, write_tiny_model
from tests.support.volumes import phantom, write_series

HALF_AN_UPLOAD = (
    b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
    b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\nsome'
)


@contextmanager
def command(folder, quiet_seconds):
    arguments = ["serve", folder / "model", "--port", "0", "--dicom-port", "0", "-o", folder / "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "outlens", *arguments, "--quiet-seconds", quiet_seconds],
        env={**os.environ, "TMPDIR": str(folder / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            port = int(re.search(r"port (\d+)", line)[1])
            with client_of(process.stdout.readline().split()[-1]) as client:
                yield process, Node(client, port, folder / "out")
        finally:
            process.kill()


def test_after_a_kill_it_scores_what_it_acknowledged_and_clears_its_uploads(tmp_path):
    files, temporary = write_series(tmp_path / "in", phantom(), **PATIENT), tmp_path / "tmp"
    temporary.mkdir()
    model = write_tiny_model(tmp_path / "model")
    with (
        command(tmp_path, "600") as (process, node),
        socket.create_connection((LOOPBACK, node.client.base_url.port)) as connection,
    ):
        connection.sendall(HALF_AN_UPLOAD)
        wait_for(lambda: list(temporary.rglob("*.png")))
        assert storescu(node.port, files) == 0
        process.kill()
        process.wait()
    with command(tmp_path, "0") as (process, node):
        assert not list(temporary.rglob("*.png"))
        (folder,) = node.settle()
        process.terminate()
        log = process.communicate(timeout=90)[1]
    assert process.returncode == 0 and not list(temporary.glob("outlens-*"))
    assert len(log.splitlines()) == 2 and "6 images" in log, log
    expected = score(load_model(model, "cpu"), tmp_path / "in")
    assert [float(row["score"]) for row in read_table(folder / "scores.csv")] == pytest.approx(expected.scores, 1e-4)
    assert facts(folder / "sr.dcm")["Anomaly score"] == [pytest.approx(expected.cases[0].score, 1e-4)]
    assert pydicom.dcmread(folder / "sr.dcm").CompletionFlag == "COMPLETE"
