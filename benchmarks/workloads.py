"""The inputs that `speed.py` times, and its use of the Python API and the server. Each runs in a process of its own.

python -m benchmarks.workloads FUNCTION JSON-ARGUMENTS
"""

import json
import math
import resource
import shutil
import socket
import subprocess
import sys
import time
from functools import cache
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

TILE = 768
GLASS = 242


def folder(target: str, test: str, count: int) -> None:
    """`count` images laid out as `test` is, repeating them if it has too few."""
    sets = sorted(filter(Path.is_dir, Path(test).iterdir()))
    for number, source in enumerate(sets):
        (Path(target) / source.name).mkdir(parents=True)
        files = cycle(sorted(filter(Path.is_file, source.rglob("*"))))
        for index, file in enumerate(islice(files, len(range(number, count, len(sets))))):
            shutil.copyfile(file, Path(target) / source.name / f"{index:07d}{file.suffix}")


def series(target: str, count: int, slices: int) -> None:
    """`count` CT series of a phantom, at 512 × 512."""
    from tests.support.volumes import phantom, write_series

    values = np.resize(phantom(min(slices, 20), 512, 512), (slices, 512, 512))
    for number in range(count):
        write_series(Path(target) / f"scan-{number}", values, np.diag([0.7, 0.7, 1.5, 1]), patient=f"P{number}")


def slide(target: str, patches: str, side: int, tissue: int, mpp: float) -> None:
    """A pyramidal TIFF of glass, with a square of side `tissue` in its corner that is paved with the patches."""
    files = sorted(filter(Path.is_file, Path(patches).rglob("*")))
    grid = np.stack([Image.open(file).convert("RGB").resize((96, 96)) for file in islice(cycle(files), 64)])
    paving = grid.reshape(8, 8, 96, 96, 3).swapaxes(1, 2).reshape(TILE, TILE, 3)

    @cache
    def encoded(step: int, height: int, width: int) -> bytes:
        shrunk = cv2.resize(paving, (TILE // step,) * 2, interpolation=cv2.INTER_AREA)
        tile = np.full_like(paving, GLASS)
        tile[:height, :width] = np.tile(shrunk, (step, step, 1))[:height, :width]
        return imagecodecs.jpeg8_encode(tile, 85)

    Path(target).mkdir(parents=True)
    with tifffile.TiffWriter(Path(target) / "slide.tiff", bigtiff=True) as writer:
        for step in (step for step in (1, 4, 16, 64) if step == 1 or side // step >= TILE):
            starts = TILE * np.arange(math.ceil(side // step / TILE))
            covered = np.clip(tissue // step - starts, 0, TILE).tolist()
            writer.write(
                (encoded(step, height, width) for height, width in product(covered, covered)),
                shape=(side // step, side // step, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(step > 1),
                resolution=(1e4 / (mpp * step),) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def api(model: str, source: str, repeats: int) -> None:
    """Print the median time of `score` on a model that is already loaded."""
    import outlens

    detector, seconds = outlens.load(model), []
    for _ in range(repeats):
        began = time.perf_counter()
        result = detector.score(source)
        seconds.append(time.perf_counter() - began)
    print(json.dumps({"seconds": float(np.median(seconds)), "items": result.summary.items}))


def http(model: str, source: str, repeats: int) -> None:
    """Print the median time of uploading all the files to a server on loopback, and the server's peak memory."""
    import httpx

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = [("file", (file.name, file.read_bytes())) for file in sorted(filter(Path.is_file, Path(source).rglob("*")))]
    client, seconds = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False), []
    with subprocess.Popen([sys.executable, "-m", "outlens", "serve", model, "--port", str(port)]) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.1)
            for _ in range(repeats):
                began = time.perf_counter()
                cases = client.post("/score", files=files).raise_for_status().json()["cases"]
                seconds.append(time.perf_counter() - began)
        finally:
            server.terminate()
    peak_mb, items = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, sum(case["items"] for case in cases)
    print(json.dumps({"seconds": float(np.median(seconds)), "items": items, "peak_mb": peak_mb}))


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    functions = {function.__name__: function for function in (folder, series, slide, api, http)}
    functions[sys.argv[1]](*json.loads(sys.argv[2]))
