import time
from collections import Counter

import pytest

from outlens.fitting import timing
from outlens.items.cache import MAX_TILES
from outlens.readers.images import ImageCase
from outlens.readers.slides import SlideCase
from outlens.training.budget import Budget


@pytest.mark.parametrize(
    ("left", "calibration", "training"),
    [(550, 20, 525), (550, 5000, 460), (-30, 20, 60)],
    ids=["usual", "slow", "late"],
)
def test_training_gets_what_calibration_leaves(left, calibration, training, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    assert timing.training_budget(600, 1000 + left, calibration).seconds == pytest.approx(training)


def test_a_short_budget_reads_a_sample_from_every_patient(tmp_path):
    (file := tmp_path / "image.png").touch()
    cases = [ImageCase(name=str(n), path="", patient=str(n // 500), files=(str(file),)) for n in range(5000)]
    kept, _ = timing.readable_in_time(cases, Budget(seconds=4), seed=0)
    assert set(Counter(case.patient for case in kept).values()) <= {99, 100}
    assert len({case.patient for case in kept}) == 10
    for ample in (Budget(seconds=600), Budget(images=10), None):
        assert timing.readable_in_time(cases, ample, seed=0) == (cases, MAX_TILES)


def test_many_slides_each_give_fewer_tiles():
    cases = [SlideCase(name=str(n), path="", patient=str(n)) for n in range(90)]
    assert timing.readable_in_time(cases, Budget(seconds=600), seed=0) == (cases, 333)
