import pickle
import shutil
from unittest import mock

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from outlens.errors import CaseError
from outlens.readers.cases import BrokenCase
from outlens.readers.dicom import codecs
from outlens.readers.inspection import inspect
from tests.support.volumes import (
    AXIAL,
    compress,
    found,
    item,
    lossless_jpeg,
    phantom,
    slice_datasets,
    values_of,
    write_datasets,
    write_series,
)

# pytest lifts the filter that the reader sets.
pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom\..*")

VALUES = phantom(4, 12, 16)


def test_slices_are_ordered_by_position_alone(tmp_path):
    steps = [2, 0, 3, 1]
    write_series(tmp_path, VALUES[steps], steps=steps, name="{}")
    (case,) = found(tmp_path).cases
    case = pickle.loads(pickle.dumps(case))
    np.testing.assert_array_equal(values_of(case), VALUES)
    np.testing.assert_allclose(case.grid.affine, AXIAL)
    assert (case.name, case.path, case.path_of(0)) == (tmp_path.name, str(tmp_path), str(tmp_path / "1"))


def test_mixed_series_in_one_folder_and_one_series_in_many(tmp_path):
    write_series(tmp_path / "mixed", VALUES, name="a{}")
    write_series(tmp_path / "mixed", VALUES[:3], name="b{}", patient="P2")
    write_series(tmp_path / "mixed", VALUES[:1], name="c{}", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for index, dataset in enumerate(slice_datasets(VALUES[:2])):
        write_datasets(tmp_path / "spread" / str(index), [dataset])
    discovery = found(tmp_path)
    assert {case.name: case.grid.shape[0] for case in discovery.cases} == {"mixed-1": 4, "mixed-2": 3, "spread": 2}
    assert [entry.reason for entry in discovery.skipped] == ["a localizer"]


@pytest.mark.parametrize("tag", ["AcquisitionNumber", "TemporalPositionIdentifier", None])
def test_phases_are_split(tmp_path, tag):
    datasets = []
    for phase in (1, 2):
        datasets += slice_datasets(VALUES + phase, series="1.2.3", **({tag: phase} if tag else {}))
    for number, dataset in enumerate(datasets):
        dataset.InstanceNumber = number
    write_datasets(tmp_path, datasets)
    first, second = found(tmp_path).cases
    np.testing.assert_array_equal(values_of(first), VALUES + 1)
    np.testing.assert_array_equal(values_of(second), VALUES + 2)


def test_a_copied_slice_is_skipped_and_a_copied_series_is_a_case(tmp_path):
    files = write_series(tmp_path / "a", VALUES)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.copy(files[1], tmp_path / "a/IM0001 (1).dcm")
    discovery = found(tmp_path)
    assert [(case.name, case.grid.shape[0]) for case in discovery.cases] == [("a", 4), ("b", 4)]
    assert len(discovery.skipped) == 1


def test_with_no_uids_or_positions_slices_follow_their_numbers(tmp_path):
    datasets = slice_datasets(VALUES, SeriesInstanceUID="", StudyInstanceUID="", ImagePositionPatient=None)
    write_datasets(tmp_path, datasets[::-1])
    (case,) = found(tmp_path).cases
    np.testing.assert_array_equal(values_of(case), VALUES)
    assert not case.grid.placed


def test_each_radiograph_is_a_case(tmp_path):
    write_series(tmp_path, VALUES, Modality="DX", ImagePositionPatient=None, ImageOrientationPatient=None)
    (tmp_path / "IM0003.dcm").write_bytes(b"")
    assert [case.kind for case in found(tmp_path).cases] == ["volume"] * 3 + ["unknown"]


def test_enhanced_frames_each_have_their_own_rescale(tmp_path):
    classic = slice_datasets(VALUES)
    dataset = slice_datasets(VALUES[:1], ImagePositionPatient=None, ImageOrientationPatient=None, PixelSpacing=None)[0]
    order = [3, 1, 0, 2]
    dataset.SOPClassUID, dataset.NumberOfFrames = uid.EnhancedCTImageStorage, 4
    dataset.PixelData = np.stack([(VALUES[k] + 100 * k) * 2 for k in order]).tobytes()
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=[2, 2])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=classic[k].ImagePositionPatient)],
            PixelValueTransformationSequence=[item(RescaleSlope=0.5, RescaleIntercept=-100 * k)],
        )
        for k in order
    ]
    write_datasets(tmp_path, [dataset])
    (case,) = found(tmp_path).cases
    np.testing.assert_array_equal(values_of(case), VALUES)
    np.testing.assert_allclose(case.grid.affine, AXIAL)
    assert [one.frame for one in case.slices] == [2, 1, 3, 0]


def test_bits_above_those_stored_are_ignored(tmp_path):
    (dataset,) = slice_datasets(VALUES[:1], BitsStored=12, HighBit=11, RescaleIntercept=0)
    dataset.PixelData = (VALUES[0] & 0x0FFF | 0x4000).tobytes()
    write_datasets(tmp_path, [dataset])
    np.testing.assert_array_equal(values_of(found(tmp_path).cases[0]), VALUES[:1])


@pytest.mark.parametrize(
    ("syntax", "encode"), [(uid.JPEGLosslessSV1, lossless_jpeg), (uid.JPEGLSLossless, imagecodecs.jpegls_encode)]
)
def test_compressed_signed_slices_are_exact_or_an_error(tmp_path, syntax, encode):
    for folder, keep in (("whole", None), ("cut", 200)):
        datasets = slice_datasets(VALUES, RescaleIntercept=0)
        compress(datasets[1], syntax, encode, keep)
        write_datasets(tmp_path / folder, datasets)
    cut, whole = found(tmp_path).cases
    np.testing.assert_array_equal(values_of(whole), VALUES)
    with pytest.raises(CaseError, match="IM0001"):
        values_of(cut)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lossless_jpeg),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k")),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="jp2")),
    ],
)
def test_a_frame_of_another_size_than_its_header_is_never_decoded(tmp_path, monkeypatch, syntax, encode):
    decode = mock.Mock(wraps=codecs._CODECS[syntax])
    monkeypatch.setitem(codecs._CODECS, syntax, decode)
    for folder, change in (("a", np.copy), ("b", lambda values: np.tile(values, (4, 4))), ("c", np.transpose)):
        (dataset,) = slice_datasets(VALUES[:1])
        compress(dataset, syntax, lambda values, change=change: encode(np.ascontiguousarray(change(values))))
        write_datasets(tmp_path / folder, [dataset])
    sound, *others = found(tmp_path).cases
    np.testing.assert_array_equal(values_of(sound), VALUES[:1])
    for case in others:
        with pytest.raises(CaseError, match="damaged"):
            values_of(case)
    assert (len(others), decode.call_count) == (2, 1)


@pytest.mark.parametrize(("name", "compressed"), [("IM{}.dcm", False), ("IM{}", True)])
def test_a_slice_cut_anywhere_is_an_error_and_never_a_shorter_series(tmp_path, name, compressed):
    datasets = slice_datasets(VALUES[:3])
    if compressed:
        compress(datasets[2], uid.JPEGLosslessSV1, lossless_jpeg)
    last = write_datasets(tmp_path, datasets, name)[2]
    whole = last.read_bytes()
    for length in range(0, len(whole) - 8, 7):
        last.write_bytes(whole[:length])
        account = inspect([tmp_path])
        assert not account["cases"] and len(account["errors"]) == 1, length
        assert last.name in account["errors"][0]["message"]


def test_damage_spares_the_other_series(tmp_path):
    write_series(tmp_path, VALUES, name="a{}.dcm")
    victim = write_series(tmp_path, VALUES, name="b{}.dcm")[0]
    victim.write_bytes(victim.read_bytes()[:-20])
    (tmp_path / "junk.dcm").write_text("words")
    assert [isinstance(case, BrokenCase) for case in found(tmp_path).cases] == [False, True, True]


def test_random_damage_never_escapes_as_another_error(tmp_path):
    victim = write_series(tmp_path, VALUES[:2])[0]
    whole, rng = np.frombuffer(victim.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(200):
        damaged = whole.copy()
        damaged[rng.integers(128, len(whole) - 384, 3)] = rng.integers(0, 256, 3)
        victim.write_bytes(damaged.tobytes())
        account = inspect([tmp_path])
        assert account["cases"] or account["errors"]
        assert "Phantom" not in str(account)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"SamplesPerPixel": 3}, "colour"),
        ({"NumberOfFrames": 10**6}, "limit"),
        ({"ImageOrientationPatient": [0] * 6}, "geometry"),
    ],
)
def test_refusals_name_their_cause(tmp_path, tags, cause):
    write_series(tmp_path, VALUES[:1], **tags)
    assert cause in found(tmp_path).cases[0].message


def test_a_screen_capture_in_a_scans_study_is_skipped_and_one_alone_is_a_case(tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": None}
    write_series(tmp_path / "ct", VALUES)
    write_series(tmp_path / "dose", VALUES[:1], **capture, SamplesPerPixel=3)
    write_series(tmp_path / "alone", VALUES[:1], **capture, patient="P2")
    discovery = found(tmp_path)
    assert [case.grid.shape[0] for case in discovery.cases] == [1, 4]
    assert [entry.reason for entry in discovery.skipped] == ["a screen capture, not a scan"]


def test_a_report_with_no_uids_does_not_spoil_the_series_beside_it(tmp_path):
    write_series(tmp_path, VALUES)
    item(SpecificCharacterSet="ISO_IR 100", Modality="SR").save_as(tmp_path / "9.dcm", implicit_vr=True)
    assert found(tmp_path).cases[0].grid.shape[0] == 4
