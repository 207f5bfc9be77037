import nibabel
import numpy as np
import pytest

from outlens.readers.inspection import inspect
from tests.support.volumes import AXIAL, found, phantom, values_of, write_nifti, write_nrrd

VALUES = phantom(3, 10, 12)
RAS = np.diag([-1.0, -1, 1, 1]) @ AXIAL
WRITERS = [(write_nifti, "a.nii"), (write_nifti, "a.nii.gz"), (write_nrrd, "a.nrrd"), (write_nrrd, "a.nhdr")]


def assert_reads(path):
    (case,) = found(path).cases
    np.testing.assert_allclose(values_of(case), VALUES)
    np.testing.assert_allclose(case.grid.affine, AXIAL, atol=1e-4)


@pytest.mark.parametrize(("write", "name"), WRITERS)
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "f8"])
def test_values_and_geometry(tmp_path, write, name, dtype):
    write(tmp_path / name, VALUES.astype(dtype))
    assert_reads(tmp_path)


def test_nifti_as_other_programs_save_it(tmp_path):
    scaled = nibabel.Nifti1Image((VALUES.T + 1100) * 2, RAS)
    scaled.header.set_slope_inter(0.5, -1100)
    qform = nibabel.Nifti1Image(VALUES.T, None)
    qform.set_qform(RAS, 1)
    metres = nibabel.Nifti1Image(VALUES.T, np.diag([1e-3, 1e-3, 1e-3, 1]) @ RAS)
    metres.header.set_xyzt_units("meter")
    for image in (scaled, qform, metres, nibabel.Nifti2Image(VALUES.T[..., None], RAS)):
        image.to_filename(tmp_path / "a.nii.gz")
        assert_reads((tmp_path / "a.nii.gz").rename(tmp_path / "A.NII"))


def test_nrrd_in_ras(tmp_path):
    assert_reads(write_nrrd(tmp_path / "a.nrrd", VALUES, RAS, space="right-anterior-superior", encoding="bzip2"))


@pytest.mark.parametrize(("write", "name"), WRITERS[:3])
def test_truncation_and_nan_are_errors(tmp_path, write, name):
    file = write(tmp_path / name, VALUES)
    whole = file.read_bytes()
    for length in (*range(0, len(whole), 41), len(whole) - 1):
        file.write_bytes(whole[:length])
        assert len(inspect([file])["errors"]) == 1, length
    write(file, np.where(VALUES > 80, np.nan, VALUES))
    assert "NaN" in inspect([file])["errors"][0]["message"]


@pytest.mark.parametrize(("write", "name"), [WRITERS[0], WRITERS[2]])
def test_random_damage_never_escapes_as_another_error(tmp_path, write, name):
    file = write(tmp_path / name, VALUES)
    whole, rng = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(200):
        damaged = whole.copy()
        damaged[rng.integers(0, 400, 4)] = rng.integers(0, 256, 4)
        file.write_bytes(damaged.tobytes())
        account = inspect([file])
        assert len(account["cases"]) + len(account["errors"]) == 1


def test_a_huge_or_four_dimensional_volume_is_refused_from_its_header(tmp_path):
    for shape, cause in (((30_000, 30_000, 3000), "limits"), ((8, 8, 8, 2), "not one volume")):
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
        assert cause in found(tmp_path).cases[0].message


def test_a_detached_header_opens_only_a_file_beside_it(tmp_path):
    header = write_nrrd(tmp_path / "a.nhdr", VALUES)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.nhdr").write_text(header.read_text().replace("data file: ", "data file: ../"))
    assert "not beside it" in found(tmp_path / "sub").cases[0].message
