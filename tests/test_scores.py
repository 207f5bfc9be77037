"""Each score against a value worked out by hand, or by another library."""

import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from outlens.errors import UsageError
from outlens.scores.base import Comparison
from outlens.scores.pixels import psnr
from outlens.scores.registry import PAPER_SCORES, SCORES, build_scores
from outlens.scores.settings import ScoreSettings
from tests.support.gans import ToyGan, toy_lpips


def signed(levels):
    return torch.tensor(np.array(levels), dtype=torch.float32) / 127.5 - 1


def compare(real, fake, latents=None, **extra):
    """From [batch, channels, height, width] arrays of 0 to 255."""
    real, fake = signed(real), signed(fake)
    latents = torch.ones(len(real), 8) if latents is None else latents
    parts = {"gan": ToyGan(32, real.shape[1]).requires_grad_(False), "lpips": toy_lpips(), **extra}
    return Comparison(real=real, fake=fake, latents=latents, **parts)


def score(name, comparison, **settings):
    return build_scores([name], ScoreSettings(**settings))[name](comparison).values.tolist()


def flat(level, channels=1):
    return np.full((1, channels, 32, 32), level)


def step(height, channels=1):
    image = flat(20, channels)
    image[..., 16:] += height
    return image


def noise(channels, count=2):
    return np.random.default_rng(0).integers(1, 256, (2, count, channels, 32, 32))


@pytest.mark.parametrize("channels", [1, 3])
def test_canny_is_the_signed_loss_of_edge_pixels(channels):
    edge, blank = step(200, channels), flat(20, channels)
    comparison = compare(np.concatenate([edge, blank, edge]), np.concatenate([blank, edge, edge]))
    assert score("canny", comparison) == [32, -32, 0]
    assert score("edges", comparison) == [32, 0, 32]


@pytest.mark.parametrize(
    ("settings", "gain"),
    [
        ({}, 0.2225 + 0.2105),
        ({"canny_kernel": 1}, 1.0),
        ({"canny_sigma": 1.0}, 0.4026 + 0.2442),
        ({"canny_high": 300.0}, (0.2225 + 0.2105) * 200 / 300),
    ],
)
def test_an_edge_starts_where_the_blurred_gradient_passes_the_high_threshold(settings, gain):
    # Sobel gives 4·height·(the blur's middle tap + its neighbour). Rounding to 8 bits moves that by a few levels.
    height = round(200 / (4 * gain))
    assert score("edges", compare(step(height + 4), flat(0)), **settings) == [32]
    assert score("edges", compare(step(height - 4), flat(0)), **settings) == [0]


def test_an_edge_goes_on_while_it_passes_the_low_threshold():
    fading = flat(0)
    fading[0, 0, :, 16:] = (64 - 2 * np.arange(32))[:, None]
    # Unblurred, the magnitude in row r is 4·(64 − 2r) + 12.
    assert score("edges", compare(fading, fading), canny_kernel=1) == [21]
    assert score("edges", compare(fading, fading), canny_kernel=1, canny_low=180.0) == [11]


@pytest.mark.parametrize("channels", [1, 3])
def test_wd_and_the_ct_reading_of_mse_see_only_the_body_of_the_input(channels):
    real, fake = noise(channels, 1)
    inside = np.zeros((32, 32), bool)
    inside[4:24, 6:28] = True
    real = np.maximum(real, 10) * inside
    real[..., 10:14, 10:14] = 0
    real[..., 28, 3:29] = 255
    ours, theirs, comparison = real[0][:, inside], fake[0][:, inside], compare(real, fake)
    assert score("wd", comparison) == pytest.approx([np.mean(list(map(wasserstein_distance, ours, theirs)))])
    assert score("mse", comparison, mse="body") == pytest.approx([np.mean((ours - theirs) ** 2)])
    assert score("mse", comparison, mse="patch") == pytest.approx([np.mean((real - fake) ** 2) / 127.5**2])


def test_a_blank_input_is_compared_as_a_whole():
    comparison = compare(flat(0), step(10))
    assert score("wd", comparison) == pytest.approx([25])
    assert score("mse", comparison, mse="body") == pytest.approx([(20**2 + 30**2) / 2], rel=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("contrast", [1, 64])
def test_ssim_and_psnr_equal_scikit_image(channels, contrast):
    real, other = noise(channels) // contrast
    fake = (3 * real + other) // 4
    pairs = list(zip(real.astype(float), fake.astype(float), strict=True))
    expected = [1 - structural_similarity(*pair, data_range=255, channel_axis=0) for pair in pairs]
    assert score("ssim", compare(real, fake)) == pytest.approx(expected, abs=1e-4)
    expected = [peak_signal_noise_ratio(*pair, data_range=255) for pair in pairs]
    assert psnr(signed(real), signed(fake)).tolist() == pytest.approx(expected, rel=1e-5)


def test_res_ignores_brightness_and_contrast_and_takes_a_constant_image_as_zero():
    assert score("res", compare(step(200), step(10) + 50)) == pytest.approx([0])
    assert score("res", compare(step(200), flat(77))) == pytest.approx([512**0.5 / 1024])


def test_latent_scores():
    comparison = compare(flat(0), flat(0), torch.tensor([[3.0, 4, 0, 0, 0, 0, 0, 0]]))
    comparison.gan.latent_mean[0] = 3
    comparison.gan.latent_spread.fill_(2)
    assert score("origin", comparison) == pytest.approx([-5 / 8**0.5])
    assert score("latent", comparison) == pytest.approx([2])


def test_disc_and_the_combined_scores(monkeypatch):
    comparison = compare(flat(255), np.where(step(1) > 20, 255, 0), torch.full((1, 8), 2.0))
    monkeypatch.setattr(comparison.gan, "features", lambda images: 3 * images.mean(2).flatten(1))
    # Half of the pixels differ by 2, and so half of the features by 6.
    assert score("disc", comparison) == pytest.approx([18])
    assert score("f_anogan", comparison, mse="body") == pytest.approx([2 + 18])
    assert score("pg_anogan", comparison) == pytest.approx([0.05 * 512**0.5 / 1024 + 0.95 * -2])


def test_lpips_is_the_networks_distance_and_the_mean_of_its_map(monkeypatch):
    monkeypatch.setattr("outlens.scores.lpips.CPU_PIXELS_PER_PASS", 2 * 32 * 32)
    comparison = compare(*noise(3, 3))
    measure = SCORES["lpips"](comparison)
    torch.testing.assert_close(measure.values, comparison.lpips(comparison.real, comparison.fake))
    torch.testing.assert_close(measure.maps.mean((1, 2)), measure.values)
    with pytest.raises(UsageError, match="needs the LPIPS network"):
        SCORES["lpips"](compare(flat(0), flat(0), lpips=None))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", SCORES)
def test_a_value_depends_neither_on_the_batch_nor_on_maps(name, channels):
    real, fake = noise(channels, 3)
    real[..., :9] //= 9
    together = SCORES[name](compare(real, fake)).values
    assert together.shape == (3,)
    torch.testing.assert_close(SCORES[name](compare(real[2:], fake[2:], maps=False)).values, together[2:])


@pytest.mark.parametrize("name", ["canny", "mse", "ssim", "lpips", "res", "f_anogan", "pg_anogan"])
def test_a_map_peaks_at_the_fault(name):
    fake = np.broadcast_to(np.linspace(0, 255, 32), (1, 1, 32, 32))
    real = fake.copy()
    real[..., 6:12, 20:26] = 0
    (plane,) = SCORES[name](compare(real, fake)).maps
    row, column = np.unravel_index(int(plane.argmax()), (32, 32))
    assert abs(row - 8.5) < 7 and abs(column - 22.5) < 7


@pytest.mark.parametrize("name", [name for name in SCORES if name != "edges"])
def test_a_projection_that_is_not_a_number_gives_no_ordinary_score(name):
    comparison = compare(step(100), flat(np.nan), torch.full((1, 8), torch.nan))
    assert np.isnan(score(name, comparison, mse="body")).all()


def test_the_columns_and_an_unknown_name():
    assert " ".join(PAPER_SCORES) == "canny edges wd mse ssim lpips disc res origin f_anogan pg_anogan"
    with pytest.raises(UsageError, match="no score named 'psnr'"):
        build_scores(["psnr"], ScoreSettings())


@pytest.mark.parametrize(
    "wrong", [{"mse": "ct"}, {"canny_kernel": 4}, {"canny_sigma": 0.0}, {"canny_low": -1.0}, {"canny_high": 50.0}]
)
def test_a_wrong_setting_is_named(wrong):
    ((name, value),) = wrong.items()
    with pytest.raises(UsageError, match=f"{name} must be .*, not {value!r}"):
        ScoreSettings(**wrong)
