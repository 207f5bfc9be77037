import errno
import gc
import io
import socket
import tempfile
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.errors import UsageError
from outlens.outputs.tables import CASE_COLUMNS
from outlens.serving import uploads
from outlens.serving.options import ServeOptions
from outlens.serving.server import serve
from outlens.storage.model_folder import load_model
from tests.support.models import normal_images
from tests.support.scoring import read_table
from tests.support.serving import LOOPBACK, darkness_model, http_server, wait_for, write_tiny_model
from tests.support.slides import glass, write_slide
from tests.support.volumes import phantom, write_nifti, write_series

TOKEN = "a-token-of-some-length"
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'


def png(level=200):
    stream = io.BytesIO()
    Image.fromarray(np.full((16, 16), level, np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def post(client, name="a.png", content=None, path="/score", **options):
    return client.post(path, files={"file": (name, png() if content is None else content)}, **options)


def held_files():
    return [path for path in Path(tempfile.gettempdir()).rglob("*") if path.is_file()]


@pytest.fixture
def client():
    with http_server(darkness_model(), max_upload_mib=1) as opened:
        yield opened
        wait_for(lambda: not opened.get("/health").json()["queue"])
        assert not held_files()


@pytest.mark.parametrize("kind", ["image", "volume", "zip", "series", "slide"])
def test_every_kind_of_input_scores_as_on_the_command_line(tmp_path, kind):
    files = write_series(tmp_path / "upload", phantom())
    given = tmp_path / {"image": "Zoë.png", "volume": "a b.nii.gz", "zip": "a.zip", "slide": "a.svs"}.get(
        kind, "upload"
    )
    if kind == "image":
        Image.fromarray(normal_images(1)[0]).save(given)
    elif kind == "volume":
        write_nifti(given, phantom())
    elif kind == "zip":
        given.write_bytes(zipped({file.name: file.read_bytes() for file in files}))
    elif kind == "slide":
        write_slide(given, glass(256, 256, tissue_at=[(32, 32, 128, 128)]))
    model = write_tiny_model(tmp_path / "model", mpp=1.0 if kind == "slide" else None)
    ran = CliRunner().invoke(app, ["score", str(model), str(given), "-o", str(tmp_path / "out"), "--no-report"])
    assert ran.exit_code == 0, ran.output
    (row,) = read_table(tmp_path / "out" / "cases.csv")
    with http_server(load_model(model, "cpu")) as client:
        parts = [("file", (file.name, file.read_bytes())) for file in (files if kind == "series" else [given])]
        (case,) = client.post("/score", files=parts).json()["cases"]
    assert tuple(case) == CASE_COLUMNS and case["path"] == given.name
    assert case["score"] == pytest.approx(float(row["score"]), rel=1e-4)
    for name in ("case", "status", "items", "flagged_items", "flagged", "message"):
        assert str(case[name]).lower() == row[name].lower()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.png", png()[:40]), ("a.png", b""), ("a.dcm", b"text"), ("a.zip", b"PK\x03\x04"), ("a.txt", b"text")],
    ids=["cut", "empty", "misnamed", "zip", "text"],
)
def test_what_cannot_be_read_is_a_4xx_with_its_cause(client, name, content):
    for path in ("/score", "/report"):
        response = post(client, name, content, path)
        assert response.status_code == 422 and response.json()["detail"].endswith(".")
        assert all(case["flagged"] is None for case in response.json()["cases"])
        assert "outlens-serve" not in response.text


def test_a_bad_member_is_an_error_row_beside_the_good_ones(client):
    members = {"dark.png": png(0), "fine.png": png(), "cut.png": png()[:40], ".DS_Store": b"x"}
    body = post(client, "set.zip", zipped(members)).json()
    assert {case["path"]: (case["status"], case["flagged"]) for case in body["cases"]} == {
        "set.zip/cut.png": ("error", None),
        "set.zip/dark.png": ("ok", True),
        "set.zip/fine.png": ("ok", False),
    }
    assert [entry["path"] for entry in body["skipped"]] == ["set.zip/.DS_Store"]


def test_names_choose_no_path(tmp_path):
    seen = []
    with http_server(darkness_model(lambda *_: seen.extend(held_files()))) as client:
        outside = f"{'../' * 12}{tmp_path}/Smith.png"
        assert post(client, outside).json()["cases"][0]["case"] == "Smith"
        assert post(client, "Smith.zip", zipped({outside: png(), f"{tmp_path}/Smith2.png": png()})).status_code == 200
        assert post(client, "x" * 1000 + ".png").status_code == 200
    assert seen and not any("Smith" in str(file) or file.exists() for file in seen)
    assert not list(tmp_path.iterdir())


def test_malformed_requests_are_refused(client):
    assert client.post("/score", content=png()).status_code == 415
    assert client.post("/score", files={"image": png()}).status_code == 422
    assert client.post("/score", files={"file": png(), "masks": png()}).status_code == 422
    assert client.post("/score", content=b"--b--\r\n", headers=FORM).status_code == 422
    assert client.post("/score", content=b"no form", headers=FORM).status_code == 400
    assert client.post("/score", content=PART + png(), headers=FORM).status_code == 400


def test_limits_hold_with_and_without_a_stated_length(client, monkeypatch):
    for response in (
        post(client, content=bytes(2**21)),
        client.post("/score", content=iter([PART, *[bytes(2**16)] * 64]), headers=FORM),
    ):
        assert response.status_code == 413 and "1 MiB" in response.json()["detail"]
    monkeypatch.setattr(uploads, "MAX_FILES", 2)
    assert client.post("/score", files=[("file", png())] * 3).status_code == 413


def test_a_stalled_or_abandoned_upload_gives_up_its_place(client, monkeypatch):
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\nContent-Type: %b\r\n\r\n"
    begun = head % FORM["Content-Type"].encode() + PART + b"some"
    with socket.create_connection((LOOPBACK, client.base_url.port)) as connection:
        connection.sendall(begun)
        wait_for(held_files)
    wait_for(lambda: not held_files())
    monkeypatch.setattr(uploads, "STALL_SECONDS", 0.05)
    with socket.create_connection((LOOPBACK, client.base_url.port)) as connection:
        connection.sendall(begun)
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_full_disk_is_said_and_outlived(client, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(uploads._Parts, "_write", full)
        response = post(client)
    assert response.status_code == 507 and "disk is full" in response.json()["detail"]
    assert post(client).status_code == 200


def test_other_web_pages_cannot_use_a_server_without_a_token(client):
    own = str(client.base_url).rstrip("/")
    assert post(client, headers={"Origin": own}).status_code == 200
    assert post(client, headers={"Host": "localhost:1234"}).status_code == 200
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://{LOOPBACK}:1"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
    ):
        assert post(client, headers=headers).status_code == 403
        assert client.get("/health", headers=headers).status_code == 403


def test_a_token_guards_all_that_scores():
    with http_server(darkness_model(), token=TOKEN) as client:
        for path in ("/score", "/report"):
            for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": b"Bearer \xe9"}):
                assert post(client, path=path, headers=wrong).status_code == 401
            headers = {"Authorization": f"Bearer {TOKEN}", "Host": "guard.example"}
            assert post(client, path=path, headers=headers).status_code == 200
        assert client.get("/health").json()["needs_token"]
        assert client.get("/openapi.json").json()["paths"]["/score"]["post"]["security"]


def test_the_spec_describes_the_request_and_the_rows(client):
    spec = client.get("/openapi.json").json()
    assert set(spec["paths"]) == {"/health", "/score", "/report"}
    score = spec["paths"]["/score"]["post"]
    assert score["requestBody"]["content"]["multipart/form-data"]["schema"]["required"] == ["file"]
    assert {"200", "413", "422", "503"} <= set(score["responses"])
    assert list(spec["paths"]["/report"]["post"]["responses"]["200"]["content"]) == ["text/html"]
    assert tuple(spec["components"]["schemas"]["CaseRow"]["properties"]) == CASE_COLUMNS


def test_a_full_queue_says_busy_while_health_still_answers():
    go = threading.Event()
    with http_server(darkness_model(lambda *_: go.wait(90)), max_queue=2) as client, ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(post, client) for _ in range(2)]
        wait_for(lambda: client.get("/health").json()["queue"] == 2)
        busy = post(client, content=bytes(2**23))
        go.set()
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "5") and "busy" in busy.json()["detail"]
        assert [future.result().status_code for future in waiting] == [200, 200]


def test_work_for_a_client_that_has_gone_is_dropped():
    go = threading.Event()
    model = darkness_model(lambda *_: go.wait(90))
    with http_server(model) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(post, client)
        wait_for(held_files)
        with pytest.raises(httpx.ReadTimeout):
            post(client, timeout=httpx.Timeout(90, read=0.3))
        assert client.get("/health").json()["queue"] == 2
        go.set()
        assert first.result().status_code == 200
        wait_for(lambda: not client.get("/health").json()["queue"])
    assert model.batches == [1]


def test_sixteen_clients_get_their_own_answers_and_memory_stays_flat():
    images = [png(10 * number) + bytes(2**18) for number in range(16)]
    with http_server(darkness_model()) as client, ThreadPoolExecutor(16) as pool:

        def ask(image):
            (case,) = post(client, "same.png", image).json()["cases"]
            return case["score"]

        def used_after_a_round():
            assert list(pool.map(ask, images)) == alone
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        alone = list(map(ask, images))
        assert len(set(alone)) == 16
        tracemalloc.start()
        try:
            used = [used_after_a_round() for _ in range(4)]
        finally:
            tracemalloc.stop()
        assert used[-1] - used[0] < sum(map(len, images)) / 2
        assert not held_files()


def test_a_port_in_use_is_a_wrong_call(client):
    with pytest.raises(UsageError, match="already in use"), serve(None, ServeOptions(port=client.base_url.port)):
        pass
