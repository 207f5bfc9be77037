import math

import cv2
import numpy as np
import pytest
import torch

from outlens.scores.learned.descriptors import Sight
from outlens.scores.learned.strata import Strata

SIZE, WALL, ORGAN, ODD = 64, 140, 200, 60


def body(rng, *, disc=None):
    """An organ inside a wall, of a random width, with a cyst deep in it. `disc` is at a depth on the left, or right."""
    plane, radius = np.zeros((SIZE, SIZE), np.uint8), int(rng.integers(26, 31))
    cv2.circle(plane, (32, 32), radius, WALL, -1)
    cv2.circle(plane, (32, 32), radius - 4, ORGAN, -1)
    cv2.circle(plane, (32 + int(rng.integers(-3, 4)), 32), 5, ODD, -1)
    if disc is not None:
        cv2.circle(plane, (32 + int(np.sign(disc)) * radius - disc, 32), 4, ODD, -1)
    return np.clip(plane + rng.normal(0, 3, plane.shape), 0, 255)


def describe(score, planes):
    return score.describe(Sight(torch.tensor(np.stack(planes), dtype=torch.float32)[:, None] / 127.5 - 1, None))


def learned(planes, patient):
    score = Strata(SIZE)
    return score, score.learn(describe(score, planes).half(), patient, torch.Generator())


def test_strata_follow_the_distance_from_the_hull_of_the_solid_tissue():
    plane = np.zeros((SIZE, SIZE), np.uint8)
    cv2.ellipse(plane, (32, 32), (30, 22), 0, 0, 360, WALL, 5)
    strata = describe(Strata(SIZE), [plane])[0, ..., 2]
    assert strata[0, 0] == strata[-1, 16] == -1
    inwards = strata[16, 1:17]
    assert inwards[0] <= 2 and inwards[-1] > 8 and (inwards.diff() >= 0).all()


def test_a_density_that_is_normal_deep_inside_is_found_under_the_wall():
    rng = np.random.default_rng(0)
    score, normal = learned([body(rng) for _ in range(30)], torch.arange(30))
    plain, odd = score.compare(describe(score, [body(rng), body(rng, disc=-9)]))
    assert max(plain.max(), normal.amax((1, 2)).quantile(0.9)) < odd.max() - math.log(2)
    row, column = divmod(int(odd.argmax()), score.side)
    assert abs(row - 16) <= 2 and column <= 8


def test_what_is_normal_on_one_side_is_not_on_the_other():
    rng = np.random.default_rng(0)
    score, _ = learned([body(rng, disc=9) for _ in range(30)], torch.arange(30))
    same, other = score.compare(describe(score, [body(rng, disc=9), body(rng, disc=-9)]))
    assert other.max() > same.max() + math.log(2)


@pytest.mark.parametrize("slices", [1, 20])
def test_cross_fitting_equals_a_fit_without_that_patient(slices):
    rng = np.random.default_rng(0)
    others, own = [body(rng) for _ in range(12)], [body(rng, disc=9) for _ in range(slices)]
    patient = torch.tensor([3] * 9 + [5, 7, 7] + [4] * slices)
    without, _ = learned(others, patient[:12])
    _, differences = learned(others + own, patient)
    torch.testing.assert_close(differences[12:], without.compare(describe(without, own)))


@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_blank_has_finite_differences(level):
    rng = np.random.default_rng(0)
    score, _ = learned([body(rng) for _ in range(4)], torch.arange(4))
    assert score.compare(describe(score, [np.full((SIZE, SIZE), level)])).isfinite().all()
