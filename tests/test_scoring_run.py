import errno
import gc
import os
import pickle
import shutil
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from outlens.errors import UsageError
from outlens.items.images import ImageCanvas
from outlens.scoring.journal import Journal
from outlens.scoring.options import ScoreOptions
from outlens.scoring.run import score
from tests.support.models import normal_images, tiny_model
from tests.support.scoring import DarknessModel, outputs, read_table, write_greys
from tests.support.slides import tissue, write_slide
from tests.support.volumes import phantom, slice_datasets, write_series

NO_REPORT = ScoreOptions(report=False)


def interrupted_after(batches):
    def interrupt(model, pixels):
        if len(model.batches) == batches:
            raise KeyboardInterrupt

    return DarknessModel(interrupt)


def test_arrays_and_maps_without_an_output_folder():
    image = np.full((32, 48), 200, np.uint8)
    image[8:10, 30:33] = 0
    result = score(DarknessModel(), [image, np.full((16, 16), 200, np.uint8)], options=ScoreOptions(maps=True))
    assert (result.scores.tolist(), result.flagged.tolist()) == ([255, 55], [True, False])
    assert result.p_values[0] == pytest.approx(1 / 101)
    assert result.components["mean"][1] == 55
    assert result.map(0).shape == (32, 48)
    assert result.map(result.cases[0].case)[8:10, 30:33].max() == result.map(0).max()
    assert repr(result).startswith("Result: 2 cases: 1 flagged, 1 not flagged.\n  array-0: flagged")
    folder = result.maps_folder
    del result
    gc.collect()
    assert not folder.exists()


def test_flags_are_refused_where_a_case_was_not_judged(tmp_path):
    (write_greys(tmp_path, [200]) / "empty.png").touch()
    result = score(DarknessModel(), tmp_path)
    with pytest.raises(UsageError, match="empty could not be judged"):
        _ = result.flagged


@pytest.mark.parametrize("inputs", [None, b"folder", [[1, 2], [3, 4]]])
def test_input_of_another_type_is_named(inputs):
    with pytest.raises(UsageError, match="paths or NumPy arrays, not"):
        score(DarknessModel(), inputs)


def test_results_never_replace_the_model_that_gives_them(tmp_path):
    model = DarknessModel()
    model.folder = tmp_path
    with pytest.raises(UsageError, match="model's own folder"):
        score(model, np.zeros((20, 20), np.uint8), output=tmp_path, overwrite=True)


def test_drift_is_one_finding(tmp_path, caplog):
    assert score(DarknessModel(), write_greys(tmp_path / "normal", [200] * 30)).summary.drift == ""
    drift = score(DarknessModel(), write_greys(tmp_path / "drifted", [200, 200, 0] * 10)).summary.drift
    assert drift.startswith("10 of 30 cases were flagged")
    assert caplog.messages == [drift]


@pytest.mark.parametrize("batches", [1, 2, 3, 5, 6])
def test_an_interrupted_run_goes_on_without_measuring_anything_twice(tmp_path, batches):
    source = write_greys(tmp_path / "in", range(0, 200, 2))
    write_slide(source / "slide.tiff", tissue(256, 256))
    write_greys(source / "then", [10, 20])
    score(whole := DarknessModel(), source, output=tmp_path / "whole", options=NO_REPORT)
    with pytest.raises(KeyboardInterrupt):
        score(first := interrupted_after(batches), source, output=tmp_path / "out", options=NO_REPORT)
    assert not list((tmp_path / "out").glob("*.csv"))
    result = score(second := DarknessModel(), source, output=tmp_path / "out", options=NO_REPORT)
    assert first.batches + second.batches == whole.batches
    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")
    assert len(result.cases) == 103


@pytest.mark.parametrize("damage", [lambda data: data[:-5], lambda data: data[:-5] + bytes(40)])
def test_a_torn_journal_loses_only_its_last_case(tmp_path, damage):
    source, out = write_greys(tmp_path / "in", range(70)), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        score(interrupted_after(1), source, output=out, options=NO_REPORT)
    journal = out / ".outlens" / "work" / "cases"
    journal.write_bytes(damage(journal.read_bytes()))
    result = score(model := DarknessModel(), source, output=out, options=NO_REPORT)
    assert (model.batches, result.scores.tolist()) == ([7], list(range(255, 185, -1)))


def test_a_journal_cannot_run_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    payload = pickle.dumps(Maker())
    (tmp_path / "cases").write_bytes(struct.pack("<QI", len(payload), zlib.crc32(payload)) + payload)
    assert list(Journal(tmp_path).cases()) == []
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), OSError("480 requested and 0 written")])
def test_a_full_disk_ends_the_run_and_blames_no_case(tmp_path, monkeypatch, error):
    source, out, save = write_greys(tmp_path / "in", [200] * 5), tmp_path / "out", ImageCanvas.save

    def fill(canvas, stem, *arrays):
        if stem.name == "0003":
            raise error
        return save(canvas, stem, *arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Errno 28"):
        patch.setattr(ImageCanvas, "save", fill)
        score(DarknessModel(), source, output=out, options=NO_REPORT)
    assert not (out / "cases.csv").exists()
    result = score(model := DarknessModel(), source, output=out, options=NO_REPORT)
    assert (model.batches, result.summary.judged) == ([2], 5)


def test_a_changed_run_does_not_resume(tmp_path):
    source, out = write_greys(tmp_path / "in", range(70)), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        score(interrupted_after(1), source, output=out, options=NO_REPORT)
    with pytest.raises(UsageError, match="--projector was encoder, and is now refine"):
        score(DarknessModel(), source, output=out, options=ScoreOptions(report=False, projector="refine"))
    write_greys(source, [200], shape=(99, 99))
    with pytest.raises(UsageError, match="the input was 70 cases"):
        score(DarknessModel(), source, output=out, options=NO_REPORT)
    assert score(DarknessModel(), source, output=out, options=NO_REPORT, overwrite=True).scores[0] == 55


def test_a_zip_resumes_though_it_is_unpacked_anew(tmp_path):
    archive = shutil.make_archive(tmp_path / "in", "zip", write_greys(tmp_path / "in", range(70)))
    with pytest.raises(KeyboardInterrupt):
        score(interrupted_after(1), archive, output=tmp_path / "out", options=NO_REPORT)
    score(model := DarknessModel(), archive, output=tmp_path / "out", options=NO_REPORT)
    assert model.batches == [6]


@pytest.mark.parametrize("inside", ["out", "."])
def test_scoring_again_inside_the_input_replaces_the_run_and_reads_none_of_it(tmp_path, inside):
    write_slide(write_greys(tmp_path, [200, 0]) / "slide.tiff", tissue(64, 64))
    score(DarknessModel(), tmp_path, output=tmp_path / inside, options=NO_REPORT)
    (tmp_path / "slide.tiff").unlink()
    result = score(DarknessModel(), tmp_path, output=tmp_path / inside, options=NO_REPORT)
    assert ([case.case for case in result.cases], result.skipped) == (["0000", "0001"], ())
    assert set(outputs(tmp_path / inside)) == {"cases.csv", "scores.csv", "maps/0000.npy", "maps/0001.npy"}


def test_a_map_never_replaces_someone_elses_file(tmp_path):
    source, out = write_greys(tmp_path / "in", [200]), tmp_path / "out"
    score(DarknessModel(), source, output=out, options=NO_REPORT)
    (out / "maps" / "0001.npy").write_text("theirs")
    for _ in range(2):
        with pytest.raises(UsageError, match=r"0001\.npy was not written by outlens"):
            score(DarknessModel(), write_greys(source, [200, 200]), output=out, options=NO_REPORT)
    assert (out / "maps" / "0001.npy").read_text() == "theirs"
    assert {"cases.csv", "scores.csv", "maps/0000.npy"} < set(outputs(out))
    for overwrite in (True, False):
        score(DarknessModel(), source, output=out, options=NO_REPORT, overwrite=overwrite)
    assert (out / "maps" / "0001.npy").read_bytes() != b"theirs"


def test_tiles_say_where_they_lie(tmp_path):
    score(DarknessModel(), write_slide(tmp_path / "a.tiff", tissue(32, 32)), output=tmp_path, options=NO_REPORT)
    last = read_table(tmp_path / "scores.csv")[-1]
    assert list(last.items())[8:] == [("x", "16"), ("y", "16"), ("side", "16"), ("counted", "true"), ("message", "")]


def test_an_anonymous_journal_holds_no_name(tmp_path):
    source = write_slide(tmp_path / "Jane Doe" / "doe.tiff", tissue(256, 256)).parent
    (source / "Doe.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.raises(KeyboardInterrupt):
        score(interrupted_after(2), source, output=tmp_path / "out", options=ScoreOptions(report=False, anonymous=True))
    kept = [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert sum(b"case-00000" in content for content in kept) == 2
    assert not any(b"Doe" in content for content in kept)


def test_a_radiograph_has_the_same_map_as_dicom_and_as_an_array(tmp_path):
    picture = normal_images(1)[0][:, 4:]
    tags = {"Modality": "DX", "BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0}
    tags |= dict.fromkeys(["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleIntercept"])
    write_series(tmp_path, np.rint(picture[None] / 255 * 4095), **tags)
    model = tiny_model()
    model.preprocessing = replace(model.preprocessing, mpp=None, window=None, modality=None)
    result = score(model, [tmp_path, picture], options=ScoreOptions(maps=True))
    assert {case.kind for case in result.cases} == {"volume", "image"}
    assert result.map(0).shape == picture.shape
    np.testing.assert_allclose(result.map(0), result.map(1), atol=result.map(1).max() / 100)


def test_input_of_another_type_is_named_as_it_was_given():
    for given in (slice_datasets(phantom(1)), slice_datasets(phantom(1))[0]):
        with pytest.raises(UsageError, match="NumPy arrays, not Dataset"):
            score(tiny_model(), given)
