import numpy as np
import pytest

from outlens.errors import UsageError
from outlens.items.survey import survey
from outlens.readers.discover import discover
from tests.support.models import normal_images
from tests.support.slides import tissue, write_slide
from tests.support.volumes import phantom, write_series


def surveyed(*inputs):
    with discover(inputs) as found:
        return survey(found.cases)


def test_grey_saved_as_rgb_is_grey():
    seen = surveyed(tissue(40, 50)[..., [0, 0, 0]])
    assert (seen.kinds, seen.side, seen.channels, seen.value_range) == ({"image": 1}, 50, 1, None)
    assert surveyed(tissue(40, 50)).channels == 3


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ((3, 3900), np.uint16, (0, 4095)),
        ((3, 60000), np.uint16, (0, 65535)),
        ((257, 514), np.uint16, None),
        ((30000, 31000), np.uint16, (29900, 31100)),
        ((0.1, 0.9), np.float32, (0, 1)),
        ((-0.9, 0.9), np.float32, (-1, 1)),
        ((-1000, 400), np.int16, None),
    ],
)
def test_deep_images_get_a_range_that_clips_nothing(values, dtype, expected):
    seen = surveyed(np.resize(values, (8, 8)).astype(dtype))
    assert (seen.value_range, seen.hounsfield) == (expected, dtype is np.int16)


def test_scans_and_slides(tmp_path):
    write_series(tmp_path / "ct", phantom())
    seen = surveyed(tmp_path / "ct")
    assert (seen.side, seen.channels, seen.modality, seen.hounsfield, seen.value_range) == (64, 1, "CT", True, None)
    seen = surveyed(write_slide(tmp_path / "a.tif", tissue(64, 64), mpp=0.25))
    assert (seen.kinds, seen.side, seen.channels, seen.mpp) == ({"slide": 1}, None, 3, 0.25)


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "bad.png").touch()
    with pytest.raises(UsageError, match=r"bad\.png: The file is empty"):
        surveyed(tmp_path)


def test_only_one_body_on_black_with_white_bone_is_a_cross_section():
    boneless = normal_images(1, side=128)[0].clip(0, 230)
    body = np.where(boneless == 230, np.uint8(255), boneless)
    assert not surveyed(boneless).cross_sections
    rng = np.random.default_rng(0)
    cells = np.kron(rng.random((16, 16)) < 0.2, np.full((8, 8), 200)).astype(np.uint8)
    assert surveyed(body).cross_sections and surveyed(np.stack([body] * 3, -1)).cross_sections
    assert not any(surveyed(other).cross_sections for other in (body // 2 + 20, 255 - body, cells, 0 * body))
