import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from outlens.errors import UsageError
from outlens.readers import archives
from outlens.readers.cases import BrokenCase
from outlens.readers.discover import discover
from outlens.readers.naming import unique_names
from tests.support.volumes import found, phantom, values_of, write_nifti, write_series


def images(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(folder / name, format="PNG")


def names(discovery):
    return [case.name for case in discovery.cases]


def test_names_are_stems_and_use_folders_only_where_stems_collide(tmp_path):
    images(tmp_path, "a/one.PNG", "a/same.png", "b/SAME.png", "b/two.v1.png", "c.jpg", "c.png")
    assert names(found(tmp_path)) == ["one", "a/same", "b/SAME", "two.v1", "c-1", "c-2"]
    assert names(found(tmp_path / "a/same.png", tmp_path / "b")) == ["same", "b/SAME", "two.v1"]


@given(st.lists(st.text("aA1-/. \\:\né", max_size=6) | st.text(max_size=300), max_size=12))
def test_any_paths_get_unique_and_safe_names(paths):
    result = unique_names(paths)
    assert len({name.casefold() for name in result}) == len(paths)
    for part in (part for name in result for part in name.split("/")):
        assert part and not part.startswith(".") and "\\" not in part and len(part.encode()) < 240


def test_the_patient_is_the_sub_folder_else_the_file(tmp_path):
    images(tmp_path, "all/p1/a.png", "all/p1/deep/b.png", "all/p2/c.png", "all/d.png", "all/e.png")
    cases = {case.name: case for case in found(tmp_path).cases}
    assert cases["a"].patient == cases["b"].patient
    assert len({case.patient for case in cases.values()}) == 4
    assert [cases[name].identified for name in "abcde"] == [True, True, True, False, False]
    listed = found(tmp_path / "all/p1", tmp_path / "all/p2").cases
    assert listed[0].patient != listed[2].patient


def test_patient_id_joins_folders_and_is_not_kept(tmp_path):
    for folder, patient in (("a", "Jones77"), ("b", "Jones77"), ("c", "Other")):
        write_series(tmp_path / folder, phantom(2, 8, 8), patient=patient)
    a, b, c = found(tmp_path).cases
    assert a.patient == b.patient != c.patient
    assert "Jones77" not in repr(a) + a.patient


def test_clutter_is_skipped_and_failed_images_are_not(tmp_path):
    images(tmp_path, "good.png", "._good.png", "__MACOSX/x.png")
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "table.csv", "README", "scan.mha", "bad.nii.gz", "bad2.nrrd"):
        (tmp_path / name).write_text("words")
    (tmp_path / "dangling.png").symlink_to("nowhere")
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    os.mkfifo(tmp_path / "pipe.png")
    discovery = found(tmp_path)
    broken = {case.name for case in discovery.cases if isinstance(case, BrokenCase)}
    assert broken == {"scan", "bad", "bad2", "dangling", "cut"}
    assert len(discovery.cases) == 6 and len(discovery.skipped) == 8


def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch):
    images(tmp_path, "locked/a.png")
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    (case,) = found(tmp_path).cases
    assert "Permission denied" in case.message


def test_loops_and_repeats_are_read_once(tmp_path):
    images(tmp_path, "in/sub/a.png", "outside.png")
    (tmp_path / "in/sub/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/up").symlink_to(tmp_path)
    assert names(found(tmp_path / "in", tmp_path / "in/sub/a.png", tmp_path / "in")) == ["a"]


def test_a_name_that_is_not_utf8_can_be_written(tmp_path):
    images(tmp_path, os.fsdecode(b"caf\xe9.png"))
    (case,) = found(tmp_path).cases
    assert case.path.encode().endswith(rb"caf\xe9.png") and case.name == "caf_xe9"
    assert Path(case.files[0]).exists()


def test_a_missing_input_is_a_wrong_call(tmp_path):
    with pytest.raises(UsageError, match="absent"):
        found(tmp_path / "absent")


def test_arrays_and_excluded_folders(tmp_path):
    images(tmp_path, "a.png", "out/b.png")
    assert names(found(tmp_path, np.zeros((8, 8), np.uint8), exclude=[tmp_path / "out"])) == ["a", "array-0"]


def test_progress_is_reported(tmp_path):
    write_series(tmp_path, phantom(3, 8, 8))
    calls = []
    found(tmp_path, progress=lambda task, done, total: calls.append((done, total)))
    assert calls == [(1, 3), (2, 3), (3, 3)]


def test_masks_among_the_inputs_are_no_cases(tmp_path):
    write_nifti(tmp_path / "ct.nii", phantom())
    mask = write_nifti(tmp_path / "masks/ct.nii", (phantom() > 80).astype(np.uint8))
    for masks in (mask, mask.parent, tmp_path):
        discovery = found(tmp_path, masks=masks)
        assert names(discovery) == ["ct"] and [entry.reason for entry in discovery.skipped] == ["a mask"]


def test_a_zip_reads_as_its_folder_and_names_choose_no_place(tmp_path):
    values = phantom(3, 8, 8)
    images(tmp_path, "a.png")
    with zipfile.ZipFile(tmp_path / "export.ZIP", "w") as archive:
        for file in write_series(tmp_path / "series", values, name="I{}"):
            archive.write(file, f"study\\liver\\{file.name}")
        archive.writestr("../../escape.png", (tmp_path / "a.png").read_bytes())
        archive.writestr("__MACOSX/._I0", "x")
    with discover([tmp_path / "export.ZIP"]) as discovery:
        image, series = discovery.cases
        assert (image.name, series.name, series.path) == ("escape", "liver", f"{tmp_path}/export.ZIP/study/liver")
        assert Path(image.files[0]).stem.isdigit()
        np.testing.assert_array_equal(values_of(series), values)
    assert not Path(image.files[0]).exists()


def test_a_damaged_member_spoils_its_series(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for file in write_series(tmp_path / "series", phantom(3, 8, 8), name="I{}"):
            archive.write(file, file.name)
    data = (tmp_path / "export.zip").read_bytes()
    (tmp_path / "export.zip").write_bytes(data.replace(b"Generated", b"Corrupted", 1))
    (case,) = found(tmp_path / "export.zip").cases
    assert isinstance(case, BrokenCase) and "I0" in case.message


@pytest.mark.parametrize(("limit", "value"), [("SMALL_BYTES", 1000), ("MAX_MEMBERS", 1)])
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "ab":
            archive.writestr(f"{name}.png", bytes(1_000_000))
    (case,) = found(tmp_path / "big.zip").cases
    assert "limit" in case.message


def test_nested_zips_end(tmp_path):
    images(tmp_path, "0")
    for depth in range(3):
        with zipfile.ZipFile(tmp_path / str(depth + 1), "w") as archive:
            archive.write(tmp_path / str(depth), "inner.zip" if depth else "a.png")
    assert found(tmp_path / "2").cases[0].kind == "image"
    assert "deep" in found(tmp_path / "3").cases[0].message


def test_scans_in_the_folder_of_masks_are_still_cases(tmp_path):
    write_series(tmp_path / "p1/series", phantom())
    write_nifti(tmp_path / "p1/ct.nii", phantom())
    assert names(found(tmp_path, masks=tmp_path / "p1")) == ["ct", "series"]


def test_packed_images_are_errors_and_packed_tables_are_clutter(tmp_path):
    for name in ("a.png.gz", "b.gz", "c.tar.bz2", "d.7z", "e.h5", "labels.csv.gz"):
        (tmp_path / name).write_text("packed")
    discovery = found(tmp_path)
    assert [type(case) for case in discovery.cases] == [BrokenCase] * 5 and len(discovery.skipped) == 1
