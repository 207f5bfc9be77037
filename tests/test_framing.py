import numpy as np
import pytest

from outlens.demo.phantoms import patient_slices
from outlens.items.framing import frame_plane
from outlens.items.outline import body_outline
from outlens.items.preprocessing import Preprocessing

BODY, FIELD = Preprocessing(size=64, channels=1, framing="body"), Preprocessing(size=64, channels=1)
(SLICE,) = patient_slices(0, 1, 256)


def with_couch(plane):
    plane = plane.copy()
    plane[236:239, 10:246] = plane[248:251, 30:226] = 255
    return plane


def difference(plane, preprocessing):
    first, second = (frame_plane(one, preprocessing)[0].astype(int) for one in (SLICE, plane))
    return np.abs(first - second).mean()


@pytest.mark.parametrize(
    "plane",
    [np.pad(SLICE, 100), np.pad(SLICE, ((0, 90), (70, 20))), np.pad(SLICE, ((0, 0), (40, 40))), with_couch(SLICE)],
    ids=["larger field", "shifted", "wider field", "couch"],
)
def test_the_body_gives_nearly_the_same_item(plane):
    assert difference(plane, BODY) < min(5, difference(plane, FIELD) / 3)


def test_the_outline_holds_all_of_the_body_and_none_of_the_couch():
    plane = with_couch(SLICE)
    outline = body_outline(plane)
    assert outline[SLICE > 0].all()
    assert not outline[plane != SLICE].any()


@pytest.mark.parametrize("preprocessing", [BODY, FIELD])
def test_a_map_returns_to_the_pixel_that_it_came_from(preprocessing):
    plane = np.pad(SLICE // 2, ((10, 90), (70, 0)))
    plane[116:125, 156:165] = 255
    item, frame = frame_plane(plane, preprocessing)
    restored = frame.restore((item[0] > 150).astype(np.float32))
    assert restored.shape == plane.shape
    assert np.argwhere(restored > 0.5).mean(0) == pytest.approx((120, 160), abs=3)


def test_a_slice_with_no_body_is_kept_whole():
    plane = with_couch(np.zeros_like(SLICE))
    assert body_outline(plane) is None
    np.testing.assert_array_equal(frame_plane(plane, BODY)[0], frame_plane(plane, FIELD)[0])


def test_arms_that_lie_apart_are_left_out():
    plane = np.pad(SLICE, 50)
    with_arms = plane.copy()
    with_arms[160:200, 15:45] = with_arms[160:200, -45:-15] = 120
    np.testing.assert_array_equal(body_outline(with_arms), body_outline(plane))
