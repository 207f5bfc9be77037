import numpy as np
import pydicom
import pytest

from outlens.errors import CaseError
from outlens.readers.masks.matching import find_organ
from tests.support.volumes import (
    AXIAL,
    cut_of,
    found,
    phantom,
    reorient,
    slice_datasets,
    tilted,
    values_of,
    write_datasets,
    write_nifti,
    write_nrrd,
    write_segmentation,
    write_structures,
)

SCAN = phantom(12, 24, 24)


def box(*slices):
    labels = np.zeros(SCAN.shape, np.uint8)
    labels[list(slices), 4:12, 6:16] = 1
    return labels


def square(plane, low=4, high=12, affine=AXIAL):
    return [(affine @ [x, y, plane, 1])[:3] for x, y in ((low, low), (high, low), (high, high), (low, high))]


def held(scan, masks, label=None):
    return [item.index for item in cut_of(scan, masks=masks, label=label).items() if item.in_mask]


def on_scan(scan, masks, label=None):
    (case,) = found(scan).cases
    organ, _ = find_organ(case, masks, label)
    return np.stack([organ.on_plane(case.grid, index) for index in range(case.grid.shape[0])])


@pytest.fixture
def scan(tmp_path):
    return write_nifti(tmp_path / "scans/case_07.nii", SCAN)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_masks_are_laid_on_by_geometry(tmp_path, scan, order):
    mask = write_nrrd(tmp_path / "m.nrrd", *reorient(box(1, 2, 5), AXIAL, order, (0, 1)))
    np.testing.assert_array_equal(on_scan(scan, mask), box(1, 2, 5))
    turned = write_nifti(tmp_path / "turned.nii", *reorient(SCAN, AXIAL, order, (0, 2)))
    assert held(scan, mask) == held(turned, mask) == [1, 2, 5]


def test_a_coarse_cropped_mask(tmp_path, scan):
    affine = AXIAL @ np.array([[3, 0, 0, 6], [0, 3, 0, 6], [0, 0, 3, 4], [0, 0, 0, 1]])
    assert held(scan, write_nifti(tmp_path / "m.nii", np.full((2, 2, 2), 0.9), affine)) == [3, 4, 5, 6, 7, 8]


def test_an_empty_mask_keeps_every_slice(tmp_path, scan):
    cut = cut_of(scan, masks=write_nifti(tmp_path / "m.nii", box()))
    assert [item.in_mask for item in cut.items()] == [False] * 12


def test_labels_by_value_and_name(tmp_path, scan):
    names = {
        "Segment0_LabelValue": "1",
        "Segment0_Name": "Liver",
        "Segment1_LabelValue": "2",
        "Segment1_Name": "L kidney",
    }
    mask = write_nrrd(tmp_path / "m.seg.nrrd", box(1) + 2 * box(4), **names)
    assert [held(scan, mask, label) for label in ("liver", "l_kidney", "1,2", "9")] == [[1], [4], [1, 4], []]
    with pytest.raises(CaseError, match=r"--label from 1 \(Liver\), 2 \(L kidney\)"):
        held(scan, mask)
    with pytest.raises(CaseError, match="no label named 'spleen'"):
        held(scan, mask, "spleen")


@pytest.mark.parametrize(
    ("scan_name", "own", "other"),
    [
        ("case_1.nii", "case_1.nii.gz", "case_10.nii.gz"),
        ("liver_001_0000.nii", "liver_001.nii", "liver_002.nii"),
        ("volume-3.nii", "segmentation-3.nii", "segmentation-13.nii"),
        ("anna.nii", "anna_liver.nii", "annabel_liver.nii"),
        ("case_4/imaging.nii", "case_4/segmentation.nii", "case_5/segmentation.nii"),
        ("p1/venous.nii", "p1/venous.nii", "p2/venous.nii"),
    ],
)
def test_masks_are_matched_by_name_and_a_neighbours_is_never_taken(tmp_path, scan_name, own, other):
    scan = write_nifti(tmp_path / "scans" / scan_name, SCAN)
    write_nifti(tmp_path / "scans" / other.replace("_liver", ""), SCAN)
    write_nifti(tmp_path / "masks" / other, box(9))
    with pytest.raises(CaseError, match="No mask"):
        held(scan, tmp_path / "masks")
    write_nifti(tmp_path / "masks" / own, box(2))
    assert held(scan, tmp_path / "masks") == [2]


def test_a_file_for_each_organ(tmp_path, scan):
    for index, organ in enumerate(("liver", "liver_vessels", "spleen")):
        write_nifti(tmp_path / f"masks/case_07/{organ}.nii.gz", box(index))
    assert held(scan, tmp_path / "masks", "liver") == [0]
    with pytest.raises(CaseError, match="3 masks match"):
        held(scan, tmp_path / "masks")


def test_masks_beside_their_scans(scan):
    write_nifti(scan.with_name("case_08.nii"), SCAN)
    write_nifti(scan.with_name("case_07_seg.nii"), box(3))
    assert held(scan, scan.parent) == [3]


def test_a_mask_that_is_elsewhere_broken_or_a_scan_is_an_error(tmp_path, scan):
    far = AXIAL + np.outer([0, 0, 900, 0], [0, 0, 0, 1])
    with pytest.raises(CaseError, match="wholly outside"):
        held(scan, write_nifti(tmp_path / "far.nii", box(1), far))
    with pytest.raises(CaseError, match="not a mask"):
        held(scan, write_nifti(tmp_path / "ct.nii", SCAN))
    (tmp_path / "empty.nii").touch()
    with pytest.raises(CaseError, match="cannot be read"):
        held(scan, tmp_path / "empty.nii")


@pytest.mark.parametrize("affine", [AXIAL, tilted(AXIAL, 15)])
def test_dicom_masks_are_matched_by_reference(tmp_path, affine):
    (tmp_path / "masks").mkdir()
    first, second, third = (slice_datasets(SCAN, affine, patient=name) for name in "abc")
    for folder, datasets in (("a", first), ("b", second), ("c", third)):
        write_datasets(tmp_path / folder, datasets)
    write_segmentation(tmp_path / "masks/b.dcm", first, box(2, 6) + 2 * box(9), ["Liver", "Spleen"])
    ring = [square(3, affine=affine), square(3, 6, 10, affine), square(7, affine=affine)]
    write_structures(tmp_path / "masks/a.dcm", second[0], {"Body": [square(0, affine=affine)], "Liver": ring, "X": []})
    np.testing.assert_array_equal(on_scan(tmp_path / "a", tmp_path / "masks", "liver"), box(2, 6))
    assert held(tmp_path / "b", tmp_path / "masks", "liver") == [3, 7]
    assert held(tmp_path / "b", tmp_path / "masks", "X") == []
    assert on_scan(tmp_path / "b", tmp_path / "masks", "liver")[3, 8, [2, 5, 8, 11, 14]].tolist() == [0, 1, 0, 1, 0]
    for masks in (tmp_path / "masks", tmp_path / "masks/a.dcm"):
        with pytest.raises(CaseError, match="No mask"):
            held(tmp_path / "c", masks, "liver")


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_seg_on_frames_that_fill_no_whole_byte(tmp_path, kind):
    datasets, labels = slice_datasets(SCAN[:, :23, :21]), (box(2, 3, 6) + 2 * box(9))[:, :23, :21]
    write_datasets(tmp_path, datasets)
    write_segmentation(tmp_path / "seg.dcm", datasets, labels, ["Liver", "Spleen"], kind)
    np.testing.assert_array_equal(on_scan(tmp_path, tmp_path, "liver"), labels == 1)


@pytest.mark.filterwarnings("ignore:::pydicom.valuerep")
def test_a_truncated_dicom_mask_is_never_a_smaller_one(tmp_path):
    datasets = slice_datasets(SCAN)
    write_datasets(tmp_path / "ct", datasets)
    (case,) = found(tmp_path / "ct").cases
    structures = write_structures(tmp_path / "rt.dcm", datasets[0], {"Liver": [square(3), square(4)]})
    for mask in (structures, write_segmentation(tmp_path / "seg.dcm", datasets, box(3, 4), ["Liver"])):
        whole = mask.read_bytes()
        for length in range(0, len(whole) - 40, 53):
            mask.write_bytes(whole[:length])
            with pytest.raises(CaseError):
                find_organ(case, mask, None)


def test_real_masks(shared_data):
    formats = shared_data / "formats"
    drawn = values_of(found(formats / "nrrd/liver_seg.nrrd").cases[0]) > 0
    for scan in ("dicom/with-seg", "nrrd/liver_ct.nrrd"):
        for masks in ("dicom/with-seg/liver.dcm", "nrrd"):
            np.testing.assert_array_equal(on_scan(formats / scan, formats / masks), drawn)
    assert held(formats / "dicom/with-rtstruct", formats / "dicom/with-rtstruct") == [0]
    labels = values_of(found(formats / "nifti/stripped-headers_labels.nii.gz").cases[0])
    liver = on_scan(formats / "dicom/stripped-headers", formats / "nifti", "liver")
    np.testing.assert_array_equal(liver, labels[:, ::-1] == 5)
    assert held(formats / "nifti/ct_small.nii.gz", formats / "nifti")


def test_an_empty_mask_is_empty_under_any_label(tmp_path, scan):
    assert held(scan, write_nifti(tmp_path / "mask.nii", box()), "liver") == []


def test_a_structure_set_needs_no_observations(tmp_path):
    datasets = slice_datasets(SCAN)
    write_datasets(tmp_path, datasets)
    structures = pydicom.dcmread(write_structures(tmp_path / "rt.dcm", datasets[0], {"Liver": [square(3)]}))
    del structures.RTROIObservationsSequence
    structures.save_as(tmp_path / "rt.dcm")
    assert held(tmp_path, tmp_path) == [3]


def test_a_mask_that_arrives_later_is_found(tmp_path, scan):
    write_nifti(tmp_path / "masks/case_08.nii", box(1))
    with pytest.raises(CaseError, match="No mask"):
        held(scan, tmp_path / "masks")
    write_nifti(tmp_path / "masks/case_07.nii", box(2))
    assert held(scan, tmp_path / "masks") == [2]
