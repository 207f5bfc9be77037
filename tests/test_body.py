import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from outlens.items.body import body_mask


def test_lungs_are_inside_and_the_couch_is_outside():
    plane = np.zeros((20, 20), np.uint8)
    plane[2:14, 3:17] = 90
    expected = plane > 0
    plane[5:9, 5:9] = 0
    plane[17, 2:18] = 255
    assert np.array_equal(body_mask(plane), expected)


def test_a_hollow_that_opens_on_the_border_but_not_on_a_corner_is_inside():
    plane = np.zeros((10, 10), np.uint8)
    plane[:8, 2:8] = 1
    expected = plane > 0
    plane[:4, 4:6] = 0
    assert np.array_equal(body_mask(plane), expected)


def test_a_plane_that_is_all_black_gives_the_whole_image():
    assert body_mask(np.zeros((4, 6), np.uint8)).all()
    plane = np.zeros((4, 6), np.uint8)
    plane[1, 1] = 5
    assert body_mask(plane).sum() == 1


@given(arrays(np.bool_, (7, 9)))
def test_it_agrees_with_scipy(bright):
    regions, count = ndimage.label(bright, np.ones((3, 3)))
    sizes = np.bincount(regions.ravel())[1:]
    candidates = [] if count else [np.ones_like(bright)]
    for label in np.flatnonzero(sizes == sizes.max(initial=0)) + 1:
        rest, _ = ndimage.label(regions != label)
        corners = rest[[0, 0, -1, -1], [0, -1, 0, -1]]
        candidates.append(~np.isin(rest, corners[corners > 0]))
    assert any(np.array_equal(body_mask(bright.astype(np.uint8)), candidate) for candidate in candidates)
