import numpy as np
import pytest
import torch

from outlens.errors import OutlensError
from outlens.fitting.health import check_health
from tests.support.gans import ToyGan
from tests.support.models import normal_images

PIXELS = normal_images(8)[:, None]


class Copier(ToyGan):
    def encode(self, images):
        return images.flatten(1)

    def synthesize(self, latents, noise=None):
        return latents.view(-1, 1, 32, 32)

    def sample_latents(self, count, rng=None):
        return torch.zeros(count, 32 * 32)


def test_a_generator_that_reconstructs_has_no_problem():
    health = check_health(Copier(), PIXELS, PIXELS, settled=True)
    assert health.problems == ()
    assert health.variety == pytest.approx(1)
    error = np.square(PIXELS - PIXELS.mean(0)).mean()
    assert health.psnr_of_mean == pytest.approx(10 * np.log10(255**2 / error), abs=1e-3)


def test_an_undertrained_generator_is_noted():
    assert "undertrained" in check_health(ToyGan(), PIXELS, PIXELS, settled=True).problems[-1]


def test_a_collapsed_generator_is_refused_once_it_has_had_time_to_learn():
    gan = ToyGan()
    gan.generator.weight.data.zero_()
    assert "vary only 0%" in check_health(gan, PIXELS, PIXELS, settled=False).problems[0]
    with pytest.raises(OutlensError, match="collapsed"):
        check_health(gan, PIXELS, PIXELS, settled=True)


@pytest.mark.parametrize("factor", [float("nan"), 1e6])
def test_a_diverged_generator_is_refused(factor, monkeypatch):
    gan = ToyGan()
    monkeypatch.setattr(gan, "synthesize", lambda latents: factor * ToyGan.synthesize(gan, latents))
    with pytest.raises(OutlensError, match="diverged"):
        check_health(gan, PIXELS, PIXELS, settled=False)
