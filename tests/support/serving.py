"""Servers on loopback, and their real peers: dcmtk's storescu, Orthanc and dciodvfy."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pydicom
import pytest
from pynetdicom import AE

from outlens.items.preprocessing import Preprocessing
from outlens.serving.options import DicomOptions, ServeOptions
from outlens.serving.server import serve
from outlens.storage.model_folder import save_model
from tests.support.isolation import is_isolated
from tests.support.models import tiny_model
from tests.support.scoring import DarknessModel
from tests.support.volumes import item, slice_datasets

LOOPBACK = "127.0.0.1"
PATIENT = {"patient": "ID-4711", "PatientName": "Müller^Zoë", "SpecificCharacterSet": "ISO_IR 100"}
SPOT = np.s_[8:16, 20:28]


def darkness_model(before=None):
    """It flags what has a dark spot, and has the rest of what a report shows from the tiny model."""
    model, real = DarknessModel(before), tiny_model()
    model.settings, model.info = real.settings, real.info
    model.preprocessing = Preprocessing(size=16, channels=1, window=(50, 350))
    return model


def write_tiny_model(folder, *, mpp=None):
    """The tiny model, for CT or, with `mpp`, for slides."""
    model = tiny_model()
    model.preprocessing = replace(model.preprocessing, window=(50.0, 350.0), mpp=mpp)
    folder.mkdir()
    save_model(model, folder)
    return folder


def bright_scan(slices=6, *, spots=()):
    """Hounsfield units that `darkness_model` passes, but for the `SPOT` of some slices."""
    values = np.full((slices, 32, 32), 150, np.int16)
    values[:, 0, 0] = 300
    for index in spots:
        values[index][SPOT] = -1000
    return values


def slide_dataset(pixels):
    """A DICOM slide of one level and one tile, at a micron a pixel."""
    height, width = pixels.shape[:2]
    kind = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    (slide,) = slice_datasets(np.zeros((1, height, width)), **PATIENT)
    slide.file_meta.MediaStorageSOPClassUID = kind
    slide.update(
        item(
            SOPClassUID=kind,
            Modality="SM",
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=height,
            TotalPixelMatrixColumns=width,
            TotalPixelMatrixFocalPlanes=1,
            NumberOfFrames=1,
            SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=[0.001, 0.001])])],
        )
    )
    slide.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    slide.NumberOfFrames = 1
    return slide


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.03)
    return outcome


def free_port():
    with socket.create_server((LOOPBACK, 0)) as taken:
        return taken.getsockname()[1]


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=90)


@contextmanager
def http_server(model, **options):
    with serve(model, ServeOptions(port=0, **options)) as server, client_of(server.url) as client:
        yield client


class Node:
    def __init__(self, client, port, output):
        self.client, self.port, self.output = client, port, output

    def backlog(self):
        return self.client.get("/health").json()["dicom"]

    def settle(self):
        """Wait until no series is waiting, and return the folders of results."""
        wait_for(lambda: not self.backlog()["series_waiting"])
        return sorted(self.output.glob("[!.]*"))

    def associate(self, datasets, title="SCANNER"):
        entity = AE(title)
        for kind, syntax in {(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID) for dataset in datasets}:
            entity.add_requested_context(kind, syntax)
        return entity.associate(LOOPBACK, self.port)

    def send(self, datasets):
        """The status of each image."""
        association = self.associate(datasets)
        statuses = [association.send_c_store(dataset).get("Status") for dataset in datasets]
        association.release()
        return statuses


@contextmanager
def dicom_server(model, output, **options):
    dicom = DicomOptions(port=0, output=output, **{"quiet_seconds": 0, **options})
    with serve(model, ServeOptions(port=0, dicom=dicom)) as server, client_of(server.url) as client:
        yield Node(client, server.dicom_port, output)


def facts(report):
    """The values in an SR or its file, by the meaning of their names."""
    found = {}

    def visit(parent):
        for entry in parent.get("ContentSequence", ()):
            value = {
                "CODE": lambda entry: entry.ConceptCodeSequence[0].CodeMeaning,
                "NUM": lambda entry: float(entry.MeasuredValueSequence[0].NumericValue),
                "IMAGE": lambda entry: entry.ReferencedSOPSequence[0].ReferencedSOPInstanceUID,
            }.get(entry.ValueType, lambda entry: entry.get("TextValue"))(entry)
            found.setdefault(entry.ConceptNameCodeSequence[0].CodeMeaning, []).append(value)
            visit(entry)

    visit(pydicom.dcmread(report) if isinstance(report, Path) else report)
    return found


def storescu(port, files, *options):
    """pynetdicom installs a storescu of its own, so dcmtk's is looked for beside dcmdump."""
    dcmdump = shutil.which("dcmdump") or pytest.skip("dcmtk is not installed")
    command = [Path(dcmdump).with_name("storescu"), *options, LOOPBACK, str(port), *files]
    return subprocess.run(command, capture_output=True, timeout=90, env={**os.environ, "TCP_NODELAY": "1"}).returncode


def dciodvfy_errors(file):
    program = shutil.which("dciodvfy") or pytest.skip("dicom3tools is not installed")
    lines = subprocess.run([program, file], capture_output=True, text=True, errors="replace").stderr.splitlines()
    assert {"ComprehensiveSR", "Segmentation"} & set(lines), lines
    return [line for line in lines if "Error" in line]


@contextmanager
def orthanc(folder, port):
    """Yields a function that reads what it has stored.

    Orthanc has no setting for the address that it binds to, so it runs only where loopback is all that there is.
    """
    assert is_isolated()
    program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin") or pytest.skip("Orthanc is absent")
    folder.mkdir()
    settings = {
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "index"),
        "HttpServerEnabled": False,
        "RemoteAccessAllowed": False,
        "DicomPort": port,
        "DicomAet": "ARCHIVE",
        "DicomCheckCalledAet": True,
        "DicomCheckModalityHost": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DicomModalities": {"outlens": ["OUTLENS", LOOPBACK, free_port()]},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    process = subprocess.Popen([program, folder / "settings.json"], stderr=subprocess.DEVNULL)
    try:
        yield lambda: [pydicom.dcmread(file) for file in (folder / "storage").glob("*/*/*")]
    finally:
        process.kill()
        process.wait()
