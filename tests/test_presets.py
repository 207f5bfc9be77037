"""The contract that every preset keeps."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import outlens
from outlens.errors import UsageError
from outlens.model import digest
from outlens.presets import PRESETS
from outlens.scores.registry import PAPER_SCORES
from tests.support.models import StopError, normal_images, stop_at, tiny_presets, write_normals

PAPERS = {"s2-anogan": "canny", "f-anogan": "f_anogan", "pg-anogan": "pg_anogan", "stylegan2-ct": "wd"}


@pytest.fixture(scope="module")
def normals(tmp_path_factory):
    return write_normals(tmp_path_factory.mktemp("normals"), patients=8, slices=8)


@pytest.fixture(scope="module", params=PRESETS)
def preset(request):
    return request.param


def unfitted(preset):
    return outlens.Detector(preset, budget="32img", seed=3, device="cpu")


@pytest.fixture(scope="module")
def detector(preset, normals):
    with tiny_presets():
        return unfitted(preset).fit(normals)


def test_use_before_fit_says_so(preset, tmp_path):
    detector = unfitted(preset)
    for use in (lambda: detector.score(normal_images(2)), lambda: detector.save(tmp_path), detector.calibrate):
        with pytest.raises(UsageError, match="not fitted"):
            use()


def test_every_item_gets_every_column_and_a_verdict(detector):
    result = detector.score(normal_images(5), maps=True)
    assert tuple(result.components) == detector.model.columns
    assert all(np.isfinite(values).all() for values in result.components.values())
    assert result.flagged.shape == (5,)
    assert ((result.p_values > 0) & (result.p_values <= 1)).all()
    assert result.map(0).shape == normal_images(1)[0].shape


def test_a_saved_model_gives_the_same_results(detector, tmp_path):
    images = normal_images(5)
    loaded = outlens.load(detector.save(tmp_path).model.folder)
    before, after = detector.score(images), loaded.score(images)
    assert loaded.model.fingerprint == detector.model.fingerprint  # A cluster's workers insist on it.
    np.testing.assert_array_equal(after.scores, before.scores)
    np.testing.assert_array_equal(after.p_values, before.p_values)


@pytest.mark.parametrize("projector", ["encoder", "refine", "paper"])
def test_an_item_scores_the_same_alone_as_among_others(detector, projector):
    images = normal_images(5)
    images[0], images[4] = 255, 0
    together = detector.score(images, projector=projector).components
    alone = detector.score(images[2], projector=projector).components
    for name, values in together.items():
        assert alone[name][0] == pytest.approx(values[2], rel=1e-3, abs=1e-5), name


@settings(max_examples=5)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=9))
def test_no_order_or_company_changes_a_score(detector, chosen):
    images = normal_images(6)
    images[0], images[5] = 255, 0
    expected = detector.score(images).scores[chosen]
    np.testing.assert_allclose(detector.score(images[chosen]).scores, expected, rtol=1e-3, atol=1e-3)


def test_a_caller_s_autocast_changes_no_score(detector):
    with torch.autocast("cpu"):
        inside = detector.score(normal_images(2)).scores
    np.testing.assert_array_equal(inside, detector.score(normal_images(2)).scores)


def test_empty_input_is_refused(detector, tmp_path):
    for nothing in ([], tmp_path):
        with pytest.raises(UsageError, match="no images"):
            detector.score(nothing)


def test_an_image_with_a_nan_is_an_error_and_not_a_pass(detector):
    images = normal_images(2).astype(np.float32)
    images[0, 5, 5] = np.nan
    broken, sound = detector.score([images[0], normal_images(1)[0]]).cases
    assert (broken.status, broken.flagged) == ("error", None)
    assert sound.status == "ok"


def test_a_resumed_fit_equals_an_unbroken_one(preset, detector, normals, tmp_path):
    with tiny_presets():
        for task in ("Training", "Calibrating"):
            with pytest.raises(StopError):
                unfitted(preset).fit(normals, output=tmp_path, progress=stop_at(task))
            with pytest.raises(UsageError, match="unfinished"):
                outlens.load(tmp_path)
        resumed = unfitted(preset).fit(normals, output=tmp_path)
    assert digest(resumed.model.state_dict()) == digest(detector.model.state_dict())
    assert resumed.model.fingerprint == detector.model.fingerprint


@pytest.mark.parametrize(("name", "score"), PAPERS.items())
def test_a_paper_judges_by_its_own_score_and_reports_all_eleven(name, score):
    settings = PRESETS[name].settings
    assert list(settings.signals) == [score]
    assert settings.columns == PAPER_SCORES
    assert len(settings.columns) == 11


def test_the_ct_preset_is_the_papers_recipe():
    preset = PRESETS["stylegan2-ct"]
    gan, recipe = preset.settings.gan, preset.settings.recipe
    assert (gan.resolution, gan.channel_base, preset.window) == (512, 32768, (50, 350))
    assert (recipe.betas[0], recipe.precision, recipe.mirror, recipe.ada) == (0.9, "fp32", True, "sym6")
    assert preset.snapshots
