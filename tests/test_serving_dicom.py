import errno
import logging
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE, evt

from outlens.errors import UsageError
from outlens.items.preprocessing import Preprocessing
from outlens.serving.dicom import inbox, listener, retries, worker
from outlens.serving.dicom.records import Record, Records
from outlens.serving.options import Caller, Destination
from tests.support.isolation import is_isolated, rerun_isolated
from tests.support.scoring import read_table
from tests.support.serving import (
    LOOPBACK,
    PATIENT,
    SPOT,
    bright_scan,
    darkness_model,
    dciodvfy_errors,
    dicom_server,
    facts,
    free_port,
    orthanc,
    slide_dataset,
    storescu,
    wait_for,
)
from tests.support.volumes import AXIAL, compress, item, lossless_jpeg, reorient, slice_datasets, write_datasets

Usage = namedtuple("Usage", "total free")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_SECONDS", 0.1)
    monkeypatch.setattr(retries, "LONGEST_SECONDS", 0.2)


@pytest.fixture
def node(tmp_path):
    with dicom_server(darkness_model(), tmp_path / "out") as started:
        yield started


def scan(slices=6, *, spots=(), **tags):
    return slice_datasets(bright_scan(slices, spots=spots), **{**PATIENT, **tags})


def stored(node):
    return list(node.output.glob(".spool/images/*/*.dcm"))


def regions(folder, images):
    segmentation = highdicom.seg.segread(folder / "seg.dcm")
    instances = [image.SOPInstanceUID for image in images]
    return segmentation.get_pixels_by_source_instance(instances, assert_missing_frames_are_empty=True)[..., 0]


def test_from_storescu_to_orthanc_which_starts_late(tmp_path, caplog, request):
    if not is_isolated():
        rerun_isolated(request)
        return
    caplog.set_level(logging.DEBUG)
    images, port = scan(spots=[2, 3]), free_port()
    compress(images[0], uid.JPEGLosslessSV1, lossless_jpeg)
    with dicom_server(darkness_model(), tmp_path / "out", destination=Destination("ARCHIVE", LOOPBACK, port)) as node:
        assert storescu(node.port, write_datasets(tmp_path / "in", images), "--propose-lossless") == 0
        (folder,) = node.settle()
        wait_for(lambda: "does not answer" in caplog.text)
        assert node.backlog()["results_unsent"] == 2
        with orthanc(tmp_path / "orthanc", port) as archive:
            wait_for(lambda: not node.backlog()["results_unsent"])
            results = {result.Modality: result for result in archive()}
    assert {"cases.csv", "scores.csv", "maps", "report.html", "sr.dcm", "seg.dcm"} <= {f.name for f in folder.iterdir()}
    (row,) = read_table(folder / "cases.csv")
    said = facts(results["SR"])
    assert said["Verdict"] == ["Flagged", "Flagged"] and said["Anomaly score"] == [pytest.approx(float(row["score"]))]
    assert said["Flagged slice"] == [image.SOPInstanceUID for image in images[2:4]]
    assert said["Referenced Segment"] == [results["SEG"].SOPInstanceUID]
    for result in results.values():
        assert (result.PatientName, result.StudyInstanceUID) == ("Müller^Zoë", images[0].StudyInstanceUID)
    assert dciodvfy_errors(folder / "sr.dcm") == dciodvfy_errors(folder / "seg.dcm") == []

    tags = ("Müller", "ID-4711", images[0].StudyInstanceUID, images[0].SeriesInstanceUID, images[0].SOPInstanceUID)
    texts = [caplog.text, *map(str, node.output.rglob("*"))]
    texts += [(folder / name).read_text(encoding="utf-8") for name in ("cases.csv", "scores.csv", "report.html")]
    assert not [tag for tag in tags for text in texts if tag in text]


@pytest.mark.parametrize("flips", [(), (0, 2)])
def test_the_segmentation_lies_on_the_fault_however_the_scan_is_stored(node, flips):
    values, affine = reorient(bright_scan(spots=[1]), AXIAL, flips=flips)
    images = slice_datasets(values, affine)
    node.send(images[::-1])
    (folder,) = node.settle()
    marked = np.flip(regions(folder, images), flips)
    assert marked[1][SPOT].mean() > 0.5 and marked[1][SPOT].sum() > 0.9 * marked.sum()
    assert facts(folder / "sr.dcm")["Flagged slice"] == [images[4 if flips else 1].SOPInstanceUID]


def test_the_segmentation_follows_the_frames_of_a_multi_frame_image(node):
    values, affine = reorient(bright_scan(spots=[1]), AXIAL, flips=(0,))
    slices = slice_datasets(values, affine, ContentDate="20200101", ContentTime="120000", Manufacturer="maker")
    image = highdicom.legacy.LegacyConvertedEnhancedCTImage(slices, uid.generate_uid(), 2, uid.generate_uid(), 1)
    assert node.send([image]) == [0]
    (folder,) = node.settle()
    (frame,) = pydicom.dcmread(folder / "seg.dcm").PerFrameFunctionalGroupsSequence
    number = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
    assert number == image.pixel_array.min(axis=(1, 2)).argmin() + 1
    assert frame.PlanePositionSequence[0].ImagePositionPatient == slices[4].ImagePositionPatient


def test_faults_of_the_source_are_not_copied_into_the_results(node):
    images = scan(2, PatientIdentityRemoved="YES", ProcedureCodeSequence=[item(CodeValue="1", CodeMeaning="Scan")])
    node.send(images)
    (folder,) = node.settle()
    assert dciodvfy_errors(folder / "sr.dcm") == dciodvfy_errors(folder / "seg.dcm") == []


def test_sixteen_senders_get_their_own_results(node):
    series = [scan(2, spots=range(number % 2 * 2), patient=str(number)) for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(node.send, series)) == [[0, 0]] * 16
    reports = [pydicom.dcmread(folder / "sr.dcm") for folder in node.settle()]
    verdicts = {int(report.PatientID): facts(report)["Verdict"][0] for report in reports}
    assert verdicts == {number: "Flagged" if number % 2 else "Not flagged" for number in range(16)}


def test_late_slices_supersede_the_result_and_repeats_do_not(node):
    images = scan(spots=[3])
    node.send(images[:3])
    (folder,) = node.settle()
    first = pydicom.dcmread(folder / "sr.dcm")
    assert facts(first)["Verdict"][0] == "Not flagged" and not pydicom.dcmread(folder / "seg.dcm").pixel_array.any()
    assert dciodvfy_errors(folder / "seg.dcm") == []
    node.send(images[3:])
    assert node.settle() == [folder] and read_table(folder / "cases.csv")[0]["items"] == "6"
    second = pydicom.dcmread(folder / "sr.dcm")
    assert facts(second)["Verdict"][0] == "Flagged" and "v2" in second.SeriesDescription
    replaced = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert replaced.ReferencedSOPInstanceUID == first.SOPInstanceUID and dciodvfy_errors(folder / "sr.dcm") == []

    # An archive that forwards the whole study whenever it grows.
    assert node.send([*images, second, pydicom.dcmread(folder / "seg.dcm")]) == [0] * 8
    assert node.settle() == [folder] and len(stored(node)) == 6
    assert pydicom.dcmread(folder / "sr.dcm").SOPInstanceUID == second.SOPInstanceUID


def test_slices_that_arrive_during_scoring_are_in_the_first_report(tmp_path):
    scoring, go, images = threading.Event(), threading.Event(), scan()
    with dicom_server(darkness_model(lambda *_: (scoring.set(), go.wait(90))), tmp_path) as node:
        node.send(images[:4])
        assert scoring.wait(90)
        node.send(images[4:])
        go.set()
        report = pydicom.dcmread(node.settle()[0] / "sr.dcm")
    assert (report.InstanceNumber, facts(report)["Images received"]) == (1, [6])


def test_an_association_holds_back_only_the_series_that_it_is_sending(node):
    first, second = scan(2), scan(2)
    association = node.associate(first)
    for count, image in enumerate([*first, second[0]], 1):
        assert association.send_c_store(image).Status == 0 and len(stored(node)) == count
    wait_for(lambda: node.backlog()["series_waiting"] == 1)
    (whole,) = node.output.glob("*/sr.dcm")
    association.abort()
    (cut,) = [folder / "sr.dcm" for folder in node.settle() if folder != whole.parent]
    assert [pydicom.dcmread(file).CompletionFlag for file in (whole, cut)] == ["COMPLETE", "PARTIAL"]
    assert "broken off" in facts(cut)["Comment"][0]


@pytest.mark.parametrize(("spots", "verdict", "flagged"), [((), "Not judged", ""), ([1], "Flagged", "true")])
def test_a_broken_off_series_can_be_flagged_but_not_passed(node, spots, verdict, flagged):
    images = scan(spots=spots)
    association = node.associate(images)
    for image in images[:3]:
        association.send_c_store(image)
    association.abort()
    (folder,) = node.settle()
    (row,) = read_table(folder / "cases.csv")
    assert (facts(folder / "sr.dcm")["Verdict"][0], row["flagged"]) == (verdict, flagged)
    node.send(images)
    node.settle()
    assert read_table(folder / "cases.csv")[0]["flagged"] == (flagged or "false")


def test_a_sender_that_leaves_its_association_open_gets_a_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "IDLE_SECONDS", 1.5)
    with dicom_server(darkness_model(), tmp_path) as node:
        (image,) = scan(1)
        assert node.associate([image]).send_c_store(image).Status == 0
        assert facts(node.settle()[0] / "sr.dcm")["Verdict"][0] == "Not flagged"


def test_deflated_images_are_judged_as_any_others(node):
    images = scan(spots=[2])
    for image in images:
        image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert node.send(images) == [0] * 6
    assert facts(node.settle()[0] / "sr.dcm")["Flagged slice"] == [images[2].SOPInstanceUID]


def test_a_slide_gets_a_report_and_its_regions(tmp_path):
    model, pixels = darkness_model(), np.full((64, 64, 3), (220, 140, 190), np.uint8)
    model.preprocessing = Preprocessing(size=16, channels=3, mpp=1.0)
    pixels[20:28, 20:28] = (90, 0, 60)
    with dicom_server(model, tmp_path) as node:
        assert node.send([slide_dataset(pixels)]) == [0]
        (folder,) = node.settle()
    said = facts(folder / "sr.dcm")
    assert (said["Verdict"][0], said["Slices or tiles flagged"]) == ("Flagged", [1])
    assert list(folder.glob("maps/*.geojson")) and dciodvfy_errors(folder / "sr.dcm") == []


def test_a_series_that_cannot_be_judged_gets_a_report_that_says_so(node):
    images = scan()
    node.send(images)
    node.settle()
    images[3].PixelData = images[3].PixelData[:100]
    node.send(images[3:4])
    (folder,) = node.settle()
    said = facts(folder / "sr.dcm")
    assert set(said["Verdict"]) == {"Not judged"} and "truncated" in said["Comment"][-1]
    assert read_table(folder / "cases.csv")[0]["flagged"] == "" and not (folder / "seg.dcm").exists()
    assert dciodvfy_errors(folder / "sr.dcm") == []


def test_a_model_without_a_calibration_passes_nothing(tmp_path):
    model = darkness_model()
    model.calibrations = {}
    with dicom_server(model, tmp_path) as node:
        node.send(scan())
        assert set(facts(node.settle()[0] / "sr.dcm")["Verdict"]) == {"Not judged"}


def test_a_localizer_gets_no_result(node):
    assert node.send(scan(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])) == [0]
    assert node.settle() == []


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_odd_and_missing_tags_choose_no_path_and_still_get_a_verdict(node, tmp_path):
    escape = scan(2, series="../../../escape", patient="../../escape")
    escape[0].SOPInstanceUID = "../../../escape"
    bare = dict.fromkeys(("PatientName", "PatientID", "StudyID", "StudyInstanceUID", "SeriesInstanceUID", "StudyTime"))
    same_series = [image for patient in "AB" for image in scan(2, series="1.2.3", patient=patient)]
    one_uid = scan(2, SOPInstanceUID="1.2.3.4")
    odd = scan(2, PatientSex="unknown", PatientBirthDate="00000000", StudyDate="ANON", FrameOfReferenceUID=None)
    assert not any(node.send([*escape, *scan(2, **bare), *same_series, *one_uid, *odd]))
    said = [facts(folder / "sr.dcm") for folder in node.settle()]
    assert [(one["Verdict"][0], one["Images received"]) for one in said] == [("Not flagged", [2])] * 6
    assert not list(tmp_path.parent.rglob("*escape*"))


def test_only_allowed_callers_may_send(tmp_path):
    callers, images = (Caller.parse(f"CT1@{LOOPBACK}"), Caller.parse("CT2@192.0.2.0/24")), scan(1)
    with dicom_server(darkness_model(), tmp_path / "out", callers=callers) as node:
        assert node.associate(images, "OTHER").is_rejected and node.associate(images, "CT2").is_rejected
        assert storescu(node.port, write_datasets(tmp_path / "in", images), "--aetitle", "CT1") == 0
        assert len(stored(node)) == 1


def test_what_is_past_a_limit_is_not_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING_SERIES", 1)
    monkeypatch.setattr(inbox, "MAX_IMAGES_A_SERIES", 2)
    with dicom_server(darkness_model(), tmp_path, quiet_seconds=600) as node:
        images = scan(3)
        with monkeypatch.context() as patched:
            patched.setattr(inbox.shutil, "disk_usage", lambda _: Usage(total=2**30, free=2**20))
            assert node.send(images[:1]) == [0xA700]
        with monkeypatch.context() as patched:
            patched.setattr(listener, "MAX_BYTES_IN_FLIGHT", 2**20)
            large = slice_datasets(np.zeros((1, 1024, 1024)), series=images[0].SeriesInstanceUID, **PATIENT)
            assert node.send(large) == [None]
        assert not stored(node)
        assert node.send([*images, *scan(1)]) == [0, 0, 0xA700, 0xA700] and len(stored(node)) == 2


@pytest.mark.parametrize(
    ("owner", "name", "error", "status"),
    [(inbox.Inbox, "begin", inbox.NoRoomError("Busy."), 0xA700), (listener, "_read_header", EOFError(), 0xC000)],
)
def test_a_series_whose_first_image_was_refused_is_not_passed(node, monkeypatch, owner, name, error, status):
    def fail_once(*_):
        monkeypatch.setattr(owner, name, original)
        raise error

    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, fail_once)
    assert node.send(scan(3)) == [status, 0, 0]
    assert facts(node.settle()[0] / "sr.dcm")["Verdict"][0] == "Not judged"


def test_a_series_with_no_whole_header_is_an_error_that_waits_no_longer(node, monkeypatch):
    (image,) = scan(1)
    image.RequestAttributesSequence = [item(CodeMeaning="cut here")]
    image["RequestAttributesSequence"].is_undefined_length = True
    store = inbox.Inbox.store
    monkeypatch.setattr(inbox.Inbox, "store", lambda *given: store(*given[:3], given[3].split(b"cut here")[0]))
    node.send([image])
    (folder,) = node.settle()
    assert [row["status"] for row in read_table(folder / "cases.csv")] == ["error"]
    assert not (folder / "sr.dcm").exists()


def test_results_wait_out_a_full_disk(node, monkeypatch, caplog):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(worker, "atomic", full)
        node.send(scan())
        wait_for(lambda: caplog.text.count("the disk is full") > worker.MAX_ATTEMPTS)
        assert not list(node.output.glob("*/sr.dcm"))
    assert facts(node.settle()[0] / "sr.dcm")["Verdict"][0] == "Not flagged"


def test_a_series_that_keeps_ending_the_server_is_reported_and_left(tmp_path):
    with dicom_server(darkness_model(), tmp_path, quiet_seconds=600) as node:
        node.send(scan())
        with pytest.raises(UsageError, match="Another outlens run"), dicom_server(darkness_model(), tmp_path):
            pass
    Records(tmp_path / ".spool" / "records")[stored(node)[0].parent.name] = Record(attempts=worker.MAX_ATTEMPTS)
    with dicom_server(darkness_model(), tmp_path) as node:
        assert "ended 5 times" in facts(node.settle()[0] / "sr.dcm")["Comment"][0]


def test_slices_that_come_after_their_series_was_deleted_are_not_passed_alone(tmp_path):
    images = scan(spots=[2])
    with dicom_server(darkness_model(), tmp_path) as node:
        node.send(images[:4])
        (folder,) = node.settle()
    with dicom_server(darkness_model(), tmp_path, keep_hours=0) as node:
        wait_for(lambda: not stored(node))
        node.send(images[4:])
        node.settle()
        assert facts(folder / "sr.dcm")["Verdict"][0] == "Not judged"
        node.send(images)
        node.settle()
        assert facts(folder / "sr.dcm")["Verdict"][0] == "Flagged"


def test_a_refused_result_holds_up_no_other_and_outlives_a_restart(tmp_path):
    refused, taken = {"SEG"}, []

    def store(event):
        if event.dataset.Modality in refused:
            return 0xA700
        taken.append(event.dataset.Modality)
        return 0

    archive = AE("ARCHIVE")
    for kind in (uid.SegmentationStorage, uid.ComprehensiveSRStorage):
        archive.add_supported_context(kind, uid.ImplicitVRLittleEndian)
    port = archive.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)]).server_address[1]
    try:
        with dicom_server(darkness_model(), tmp_path, destination=Destination("ARCHIVE", LOOPBACK, port)) as node:
            node.send(scan())
            wait_for(lambda: taken)
        refused.clear()
        with dicom_server(darkness_model(), tmp_path, destination=Destination("ARCHIVE", LOOPBACK, port)) as node:
            wait_for(lambda: not node.backlog()["results_unsent"])
    finally:
        archive.shutdown()
    assert taken == ["SR", "SEG"]
