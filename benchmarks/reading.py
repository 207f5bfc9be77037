"""Time reading a generated 300-slice CT series, beside SimpleITK, and finding 10,000 JPEGs.

Run from the repository: python -m benchmarks.reading [--slices N] [--repeats N]
"""

import argparse
import io
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import SimpleITK
from PIL import Image
from pydicom import uid

from tests.support.volumes import (
    compress,
    cut_of,
    found,
    lossless_jpeg,
    phantom,
    slice_datasets,
    write_datasets,
)

ENCODINGS = {
    "uncompressed": None,
    "JPEG lossless": (uid.JPEGLosslessSV1, lossless_jpeg),
    "JPEG 2000": (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", level=0)),
}
PRIVATE_ELEMENTS = 150
"""Scanners' headers hold 100 to 300 elements, and parsing them is much of the work."""


def write(folder, slices, encoding):
    datasets = slice_datasets(np.tile(phantom(1, 512, 512).clip(-1024), (slices, 1, 1)), PixelRepresentation=0)
    if encoding:
        compress(datasets[0], *encoding)
    for dataset in datasets:
        dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = (
            datasets[0]["PixelData"],
            datasets[0].file_meta.TransferSyntaxUID,
        )
        block = dataset.private_block(0x0019, "BENCHMARK", create=True)
        for offset in range(PRIVATE_ELEMENTS):
            block.add_new(offset, "DS", "1.5")
    write_datasets(folder, datasets)


def read_outlens(folder):
    (case,) = found(folder).cases
    return sum(1 for _ in case.planes())


def read_simpleitk(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))).GetDepth()


def best_time(work, folder, repeats):
    """The least wall time and CPU time, in seconds."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work(folder)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return "{:6.2f} s wall {:6.2f} s CPU".format(*np.min(times, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    readers = {"SimpleITK": read_simpleitk, "outlens": read_outlens, "outlens, also windowed": cut_of}
    for name, encoding in ENCODINGS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(folder, arguments.slices, encoding)
            for reader, work in readers.items():
                print(f"{name:14} {reader:23} {best_time(work, folder, arguments.repeats)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        Image.new("RGB", (96, 96)).save(encoded := io.BytesIO(), "JPEG")
        for index in range(10_000):
            Path(folder, f"{index}.jpg").write_bytes(encoded.getvalue())
        print(f"{'10,000 JPEGs':14} {'outlens, finding them':23} {best_time(found, folder, arguments.repeats)}")


if __name__ == "__main__":
    main()
