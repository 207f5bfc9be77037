import numpy as np
import pytest
import torch

from outlens.errors import UsageError
from tests.support.models import normal_images, tiny_model


@pytest.fixture
def model():
    return tiny_model()


def items(count):
    return normal_images(count)[:, None]


def test_maps_and_reconstructions_come_only_when_asked_for(model):
    bare, full = model.measure(items(3)), model.measure(items(3), maps=True, reconstructions=True)
    assert (bare.maps, bare.reconstructions) == (None, None)
    assert (full.maps.shape, full.maps.dtype) == ((3, 32, 32), np.float32)
    assert (full.reconstructions.shape, full.reconstructions.dtype) == ((3, 1, 32, 32), np.uint8)
    for name, values in bare.components.items():
        np.testing.assert_array_equal(full.components[name], values)


def test_normal_maps_peak_at_about_one(model):
    peaks = model.measure(items(40), maps=True).maps.max(axis=(1, 2))
    assert 0.8 < peaks.max() < 1.3


def test_no_items_give_empty_columns(model):
    found = model.measure(items(1)[:0], maps=True)
    assert [len(values) for values in found.components.values()] == [0] * len(model.columns)
    assert found.maps.shape == (0, 32, 32)


@pytest.mark.parametrize("pixels", [items(1).astype(np.float32), normal_images(2), np.zeros((1, 3, 32, 32), np.uint8)])
def test_items_of_another_kind_are_refused(model, pixels):
    with pytest.raises(UsageError, match="uint8 of shape"):
        model.measure(pixels)


def test_a_failed_reconstruction_makes_every_score_of_that_item_nan(model, monkeypatch):
    synthesize = model.gan.synthesize

    def spoil_first(latents, noise=None):
        images = synthesize(latents, noise).clone()
        images[0, 0, 3, 3] = torch.nan
        return images

    monkeypatch.setattr(model.gan, "synthesize", spoil_first)
    for name, values in model.measure(items(2)).components.items():
        assert np.isnan(values).tolist() == [True, False], name


def test_the_batch_shrinks_when_memory_runs_out(model, monkeypatch):
    expected, encode = model.measure(items(7)).components["wd"], model.gan.encode

    def at_most_two(images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return encode(images)

    monkeypatch.setattr(model.gan, "encode", at_most_two)
    np.testing.assert_allclose(model.measure(items(7)).components["wd"], expected, rtol=1e-3)
    assert model.batch_size == 2


def test_the_fingerprint_follows_weights_and_calibration(model):
    seen = {model.fingerprint, tiny_model().fingerprint}
    assert len(seen) == 1
    model.gan.latent_mean += 1
    seen.add(model.fingerprint)
    model.calibrations.clear()
    assert len(seen | {model.fingerprint}) == 3
