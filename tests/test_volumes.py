import json
from dataclasses import replace
from itertools import permutations
from unittest import mock

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation

from outlens.errors import CaseError
from outlens.items.preprocessing import Preprocessing
from outlens.items.volumes.layout import Layout
from outlens.items.volumes.values import read_levels
from outlens.readers.geometry import LPS_TO_RAS, Grid
from tests.support.volumes import (
    AXIAL,
    CT,
    cut_of,
    found,
    phantom,
    pixels_of,
    reorient,
    tilted,
    values_of,
    write_nifti,
    write_nrrd,
    write_series,
)

GREY = Preprocessing(size=64, channels=1)
ORDERS = list(permutations(range(3)))
WRITERS = {"a.nii.gz": write_nifti, "a.nrrd": write_nrrd, "series": write_series}
STORINGS = [((0, 1, 2), ()), ((0, 1, 2), (1, 2)), ((0, 2, 1), (0,)), ((1, 0, 2), (0, 1)), ((2, 0, 1), (2,))]


def written(folder, name, values, affine=AXIAL):
    WRITERS[name](folder / name, values, affine)
    return folder / name


def test_items_are_windowed_radiological_and_run_from_the_feet(tmp_path):
    values = phantom()
    items = list(cut_of(written(tmp_path, "series", values)).items())
    expected = np.clip((values + 125.0) / 350, 0, 1) * 255
    assert np.abs(np.stack([item.pixels[0] for item in items]) - expected).max() <= 0.501
    assert [item.place for item in items] == [(-200.0 + 5 * index,) for index in range(6)]
    assert items[2].path.endswith("IM0002.dcm") and items[2].in_mask is None


@pytest.mark.parametrize("name", WRITERS)
def test_every_storing_of_a_scan_gives_identical_items(tmp_path, name):
    values = phantom(12, 20, 24)
    reference = cut_of(write_nifti(tmp_path / "reference.nii", values))
    for number, (order, flips) in enumerate(STORINGS):
        cut = cut_of(written(tmp_path / str(number), name, *reorient(values, AXIAL, order, flips)))
        np.testing.assert_array_equal(pixels_of(cut), pixels_of(reference))
        assert [item.place for item in cut.items(3, 5)] == [(-185.0,), (-180.0,)]


@given(
    st.sampled_from(ORDERS),
    st.sets(st.integers(0, 2)).map(tuple),
    st.tuples(*[st.integers(2, 5)] * 3),
    st.tuples(*[st.floats(-15, 15)] * 3),
    st.tuples(*[st.floats(0.3, 6)] * 3),
)
def test_the_layout_undoes_any_storing(order, flips, shape, angles, spacing):
    affine = np.eye(4)
    affine[:3] = np.column_stack([Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing, angles])
    values = np.arange(np.prod(shape)).reshape(shape)
    stored, stored_affine = reorient(values, affine, order, flips)
    layout = Layout(Grid.from_affine(stored.shape, stored_affine))
    np.testing.assert_allclose(layout.grid.affine, stored_affine, atol=1e-9)
    np.testing.assert_array_equal(layout.axial(stored), values)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("order", "flips"), STORINGS)
@pytest.mark.parametrize("tilt", [0, 20])
def test_a_rod_is_mapped_at_its_own_voxels(tmp_path, name, order, flips, tilt):
    values = np.minimum(phantom(12, 24, 40), 120)
    values[2:4, 6:9, 28:31] = 2000
    affine = tilted(np.array([[1.5, 0, 0, 310], [0, 2.5, 0, -40], [0, 0, 4, 900], [0, 0, 0, 1]]), tilt)
    if name == "series" and tilt and order[0]:
        affine = tilted(affine, 0)  # DICOM cannot hold planes whose rows and columns are not at right angles.
    stored, stored_affine = reorient(values, affine, order, flips)
    cut = cut_of(written(tmp_path, name, stored, stored_affine), replace(CT, size=80))
    canvas = cut.canvas()
    for item in cut.items():
        canvas.paint(item.index, np.clip(item.pixels[0] - 200.0, 0, None).astype(np.float32) / 10)
    (file,) = canvas.save(tmp_path / "maps/case.1", np.zeros(12, bool), np.zeros(12))
    image = nibabel.load(file)
    heat = image.get_fdata().T
    assert file.name == "case.1.nii.gz" and heat.max() == pytest.approx(5.5, abs=0.2)
    middle = LPS_TO_RAS @ image.affine @ [*center_of_mass(heat)[::-1], 1]
    np.testing.assert_allclose(middle, affine @ [29, 7, 2.5, 1], atol=0.4)
    assert heat.shape == stored.shape
    if name != "series":
        np.testing.assert_allclose(LPS_TO_RAS @ image.affine, stored_affine, atol=1e-4)


def test_uneven_gaps_keep_one_map_slice_for_each_source_slice(tmp_path):
    write_series(tmp_path / "in", phantom(4), steps=[0, 1, 2, 6])
    cut = cut_of(tmp_path / "in")
    canvas = cut.canvas()
    canvas.paint(2, np.full((8, 8), 3.0, np.float32))
    image, positions = canvas.save(tmp_path / "map", np.zeros(4, bool), np.zeros(4))
    np.testing.assert_allclose(nibabel.load(image).get_fdata().mean(axis=(0, 1)), [0, 0, 3, 0], rtol=1e-6)
    assert [origin[2] for origin in json.loads(positions.read_text())["origins_lps_mm"]] == [-200, -195, -190, -170]
    assert "5 to 20 mm" in cut.notes[0]


def test_the_map_of_a_nifti_keeps_its_header_shape_and_drops_its_text(tmp_path):
    source = nibabel.Nifti1Image(phantom().T[..., None], None)
    source.set_qform(LPS_TO_RAS @ AXIAL, 1)
    source.header["descrip"] = b"Jones"
    source.to_filename(tmp_path / "a.nii")
    (file,) = cut_of(tmp_path / "a.nii").canvas().save(tmp_path / "map", np.zeros(6, bool), np.zeros(6))
    image = nibabel.load(file)
    assert image.shape == source.shape and (image.affine == source.affine).all() and not image.header["descrip"].item()


@pytest.mark.parametrize(
    ("planes", "step", "cause"), [(24, 9.0, "9 mm apart"), (3, 2.0, "span only 6 mm"), (1, 2.0, "single coronal")]
)
def test_thick_or_thin_coronal_series_are_refused(tmp_path, planes, step, cause):
    coronal = np.array([[2.0, 0, 0, 0], [0, 0, step, 0], [0, -2.0, 0, 0], [0, 0, 0, 1]])
    with pytest.raises(CaseError, match=cause):
        cut_of(written(tmp_path, "series", phantom(planes, 32, 32), coronal))


def padded(values, padding):
    values = values.copy()
    values[:, :6] = padding
    return values


@pytest.mark.parametrize("name", ["a.nii.gz", "series"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ct: (ct > 0).astype(np.int16), "0..1"),
        (lambda ct: np.clip((ct + 125) // 2, 0, 255), "already windowed"),
        (lambda ct: (ct - ct.mean()) / ct.std(), "z-scores"),
        (lambda ct: ct + 1024, "shifted by 1024"),
        (lambda ct: padded(ct, -2048) + 1024, "shifted by 1024"),
        (lambda ct: ct[:, 20:44, 16:48] + 1024, "shifted by 1024"),
        (lambda ct: ct - 1024, "shifted by -1024"),
    ],
)
def test_values_that_are_not_hounsfield_are_refused(tmp_path, name, change, cause):
    with pytest.raises(CaseError, match=cause):
        cut_of(written(tmp_path, name, change(phantom())))


@pytest.mark.parametrize("name", ["a.nii.gz", "series"])
@pytest.mark.parametrize(
    "change",
    [
        lambda ct: ct[:, 14:50, 12:52],
        lambda ct: ct[:, 22:48, 18:46],
        lambda ct: padded(ct, -3024),
        lambda ct: np.clip(ct, -200, 300),
        lambda ct: np.full_like(ct, -1000),
    ],
)
def test_cropped_padded_clipped_or_blank_ct_is_judged(tmp_path, name, change):
    assert len(cut_of(written(tmp_path, name, change(phantom())))) == 6


def test_mr_is_refused_by_tag_or_by_values(tmp_path):
    values = np.abs(phantom() + 1000) // 2
    write_series(tmp_path / "mr", values, Modality="MR")
    for model in (CT, replace(GREY, modality="CT")):
        with pytest.raises(CaseError, match="modality is MR, and the model was fitted on CT"):
            cut_of(tmp_path / "mr", model)
    with pytest.raises(CaseError, match="as in MR"):
        cut_of(write_nifti(tmp_path / "mr.nii", values))


@pytest.mark.parametrize(
    ("model", "cause"),
    [(GREY, "--window"), (replace(GREY, channels=3), "colour"), (replace(GREY, channels=3, mpp=1.0), "slide")],
)
@pytest.mark.parametrize("name", ["a.nii.gz", "series"])
def test_a_model_that_cannot_judge_a_ct_says_why(tmp_path, name, model, cause):
    with pytest.raises(CaseError, match=cause):
        cut_of(written(tmp_path, name, phantom()), model)


def test_the_wrong_kind_of_model_is_named_before_the_scans_geometry(tmp_path):
    coronal = np.array([[2.0, 0, 0, 0], [0, 0, 9.0, 0], [0, -2.0, 0, 0], [0, 0, 0, 1]])
    with pytest.raises(CaseError, match="fitted on slide patches"):
        cut_of(written(tmp_path, "a.nii.gz", phantom(), coronal), replace(GREY, mpp=1.0))


def test_padding_is_black_but_tissue_of_its_value_is_not(tmp_path):
    write_series(tmp_path / "plain", phantom(), RescaleIntercept=0)
    write_series(tmp_path / "bright", padded(phantom(), 4000), RescaleIntercept=0, PixelPaddingValue=4000)
    write_series(tmp_path / "wrong", phantom(), RescaleIntercept=0, PixelPaddingValue=40)
    for folder in ("bright", "wrong"):
        np.testing.assert_array_equal(pixels_of(cut_of(tmp_path / folder)), pixels_of(cut_of(tmp_path / "plain")))


def test_a_radiograph_is_the_same_in_either_grey_scale_and_at_any_depth(tmp_path):
    values = np.linspace(0, 4095, 64 * 64).round().reshape(1, 64, 64)
    tags = {"Modality": "CR", "BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0}
    tags |= dict.fromkeys(["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleIntercept"])
    write_series(tmp_path / "two", values, **tags)
    write_series(tmp_path / "one", 4095 - values, PhotometricInterpretation="MONOCHROME1", **tags)
    write_series(tmp_path / "deeper", (values * 16383 / 4095).round(), **tags | {"BitsStored": 14, "HighBit": 13})
    for model in (GREY, replace(GREY, value_range=(0, 2000), modality="DX")):
        for folder in ("one", "two", "deeper"):
            difference = pixels_of(cut_of(tmp_path / folder, model))[0] - values / 4095 * 255
            assert np.abs(difference).max() <= 0.51


def test_real_scans_are_taken_as_hounsfield_and_their_shifted_copies_are_not(shared_data, tmp_path):
    for path in ("dicom/chest", "dicom/tilt-uneven", "dicom/with-seg", "dicom/with-localizer", "nifti/ct_small.nii.gz"):
        values = values_of(found(shared_data / "formats" / path).cases[0])[:4]
        middle = values.shape[1] // 2
        for view in (values, values[:, middle - 45 : middle + 45, middle - 45 : middle + 45]):
            assert len(cut_of(write_nifti(tmp_path / "a.nii", view))) == len(view)
            with pytest.raises(CaseError, match="1024"):
                cut_of(write_nifti(tmp_path / "a.nii", view + 1024))


def test_a_monochrome1_ct_is_the_same_whether_or_not_its_values_were_turned_over(tmp_path):
    write_series(tmp_path / "plain", phantom())
    write_series(tmp_path / "tagged", phantom(), PhotometricInterpretation="MONOCHROME1")
    write_series(tmp_path / "turned", -2049 - phantom(), PhotometricInterpretation="MONOCHROME1")
    for folder in ("tagged", "turned"):
        np.testing.assert_array_equal(pixels_of(cut_of(tmp_path / folder)), pixels_of(cut_of(tmp_path / "plain")))


def test_an_eight_bit_scan_is_already_windowed_but_a_mask_is_no_scan(tmp_path):
    windowed = pixels_of(cut_of(write_nifti(tmp_path / "raw.nii", phantom())))
    cut = cut_of(write_nifti(tmp_path / "windowed.nii", windowed[:, 0]))
    np.testing.assert_array_equal(pixels_of(cut), windowed)
    assert "already windowed" in cut.notes[0]
    with pytest.raises(CaseError, match="a mask"):
        cut_of(write_nifti(tmp_path / "labels.nii", (phantom() > 80) * np.uint8(5)))


def test_a_deep_scan_is_never_turned_black_or_white_unsaid(tmp_path):
    values = np.linspace(0, 4095, 2 * 64 * 64).round().astype(np.uint16).reshape(2, 64, 64)
    scan = write_nifti(tmp_path / "mr.nii", values)
    assert pixels_of(cut_of(scan, GREY)).max() == 255 and "as 12-bit" in cut_of(scan, GREY).notes[0]
    assert "outside" in cut_of(scan, replace(GREY, value_range=(0, 3000))).notes[0]
    with pytest.raises(CaseError, match="mostly outside"):
        cut_of(scan, replace(GREY, value_range=(0, 1023)))


def test_a_scan_too_large_for_memory_is_one_cases_error(tmp_path):
    (case,) = found(write_nifti(tmp_path / "a.nii", phantom())).cases
    with mock.patch.object(np, "empty", side_effect=MemoryError), pytest.raises(CaseError, match="not enough memory"):
        read_levels(case, CT)
