import threading
from dataclasses import replace

import numpy as np
import pytest

from outlens.readers.discover import discover
from outlens.scoring import measuring
from outlens.scoring.jobs import scrub
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import score_cases
from tests.support.scoring import DarknessModel, write_greys
from tests.support.slides import damage_tile, tissue, write_slide
from tests.support.volumes import phantom, write_nifti


def scored(model, source, maps_folder=None, **options):
    with discover([source]) as found:
        return list(score_cases(model, found.cases, ScoreOptions(**options), maps_folder=maps_folder))


def test_small_cases_share_batches_and_keep_their_own_results(tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, 150)
    results = scored(model := DarknessModel(), write_greys(tmp_path, levels))
    assert model.batches == [64, 64, 22]
    assert [result.score for result in results] == (255 - levels).tolist()
    assert [result.flagged for result in results] == (levels < 100).tolist()
    assert [result.pictures[0].pixels[0, 0, 0] for result in results] == levels.tolist()


def test_a_case_that_breaks_the_model_fails_alone(tmp_path):
    def refuse(model, pixels):
        if (pixels == 7).any():
            raise RuntimeError("bad\nkernel")

    results = scored(DarknessModel(refuse), write_greys(tmp_path, [200, 7, 0]))
    assert [(result.status, result.flagged) for result in results] == [("ok", False), ("error", None), ("ok", True)]
    assert results[1].message == "RuntimeError: bad kernel"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_never_passes(tmp_path, value):
    class Diverged(DarknessModel):
        def measure(self, pixels, **options):
            measured = super().measure(pixels, **options)
            measured.components["darkest"][0] = value
            return measured

    first, second = scored(Diverged(), write_greys(tmp_path, [200, 200]))
    assert (first.status, first.flagged, second.flagged) == ("error", None, False)
    assert "not a finite number" in first.message


def test_an_uncalibrated_projector_gives_scores_and_no_verdict(tmp_path):
    (result,) = scored(DarknessModel(), write_greys(tmp_path, [55]), projector="refine")
    for row in (result, result.items[0]):
        assert (row.score, row.p_value, row.flagged) == (200, None, None)
    assert result.status == "ok"


def test_a_slide_streams_and_keeps_its_worst_tiles(tmp_path):
    pixels = tissue(256, 256)
    pixels[200:204, 100:104] = (200, 0, 90)
    (result,) = scored(model := DarknessModel(), write_slide(tmp_path / "a.tiff", pixels), tmp_path / "maps")
    assert model.batches == [64] * 4
    assert len(result.pictures) == measuring.WORST_TILES
    worst = max(result.items, key=lambda item: item.score)
    assert (worst.place, worst.flagged) == ((96, 192, 16), True)
    assert worst.item in [picture.item for picture in result.pictures]
    assert sorted(result.map_files) == ["a.geojson", "a.npy", "a.png"]


def test_a_large_slides_maps_are_coarsened_without_losing_a_peak(tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "_SLIDE_MAP_SIDE", 40)
    pixels = tissue(128, 128)
    pixels[79, 47] = (200, 0, 90)
    scored(DarknessModel(), write_slide(tmp_path / "a.tiff", pixels), tmp_path)
    heat = np.load(tmp_path / "a.npy")
    assert heat[79, 47] == heat[78, 46] == pytest.approx(255 / 155)


def test_an_unreadable_tile_leaves_the_rest_scored_and_the_slide_without_a_pass(tmp_path):
    slide = write_slide(tmp_path / "a.tiff", np.maximum(tissue(256, 256), 120), downsamples=[4])
    assert scored(DarknessModel(), slide)[0].flagged is False
    damage_tile(slide, 1)
    (result,) = scored(DarknessModel(), slide, tmp_path / "maps")
    assert (result.status, result.flagged, result.p_value) == ("error", None, None)
    unread = [item for item in result.items if item.score is None]
    assert 0 < len(unread) <= len(result.items) / 2
    assert all(item.error and item.flagged is None for item in unread)
    assert result.message.startswith(f"{len(unread)} of 256 tiles could not be judged")
    assert len(result.map_files) == 3


def test_a_volume_gives_a_row_and_a_picture_for_each_slice(tmp_path):
    model = DarknessModel()
    model.preprocessing = replace(model.preprocessing, channels=1, mpp=None)
    (result,) = scored(model, write_nifti(tmp_path / "scan.nii.gz", phantom(70)), tmp_path / "maps")
    assert [item.item for item in result.items] == [picture.item for picture in result.pictures] == list(range(70))
    assert np.all(np.diff([item.place[0] for item in result.items]) > 0)
    assert result.items[-2:] == tuple(result.items)[-2:]
    assert result.map_files == ("scan.nii.gz",)


@pytest.mark.parametrize(
    ("projector", "expected"),
    [(None, [0, 2, 2.5, 3]), ("refine", [0, 1, 2, *(2 + eighths / 8 for eighths in range(1, 9))])],
)
def test_progress_moves_within_a_slide_and_within_a_slow_batch(tmp_path, projector, expected):
    write_slide(write_greys(tmp_path, [200] * 2) / "slide.tiff", tissue(128, 256))
    seen, options = [], ScoreOptions(projector=projector)
    with discover([tmp_path]) as found:
        list(score_cases(DarknessModel(), found.cases, options, lambda task, done, total: seen.append(done)))
    assert seen == expected


def test_reading_stops_when_the_caller_does(tmp_path):
    with discover([write_greys(tmp_path, [200] * 400)]) as found:
        results = score_cases(model := DarknessModel(), found.cases, ScoreOptions())
        next(results)
        results.close()
    assert model.batches == [64]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("outlens")]


@pytest.mark.parametrize(
    "message",
    [
        "Cannot open /data/Jane Doe/Doe_1.png: truncated.",
        "The mask of Doe_1 is empty.",
        "[Errno 13] Permission denied: '/elsewhere/John Doe/a'",
        "It needs Doe2.raw, which is missing.",
    ],
)
def test_scrubbing_leaves_no_name(message):
    scrubbed = scrub(message, ["/data/Jane Doe/Doe_1.png"])
    assert "Doe" not in scrubbed
    assert scrubbed.split()[0] == message.split()[0]


def test_scrubbing_leaves_an_ordinary_message():
    message = "3 of 300 slices lie 2.5 mm apart: pass --mpp."
    assert scrub(message, ["/data/Jane Doe/3.png"]) == message
