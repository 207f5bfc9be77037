from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from outlens.errors import UsageError
from outlens.projection.objective import Objective
from outlens.projection.registry import build_projector
from outlens.projection.settings import ProjectorSettings
from outlens.scores.lpips import Lpips
from tests.support.gans import ToyGan, toy_lpips
from tests.support.projection import project_one

NAMES = ["encoder", "refine", "paper"]
SHORT = ProjectorSettings(steps=5, refine_steps=3)


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr("outlens.projection.descent.CPU_GROUP", 2)


def drawn_by(gan, count):
    with torch.no_grad():
        return gan.synthesize(gan.sample_latents(count, torch.Generator().manual_seed(1)))


class PixelDistance(nn.Module):
    def forward(self, images, targets):
        return (images - targets).square().mean((1, 2, 3))


@pytest.mark.parametrize(
    ("channels", "noise", "settings"),
    [
        (1, True, ProjectorSettings(steps=25)),
        (3, True, ProjectorSettings(steps=8, final_noise="stored", quantize=True, seed=5)),
        (1, False, ProjectorSettings(steps=8)),
    ],
)
def test_batched_paper_projector_equals_the_literal_one(channels, noise, settings):
    gan, lpips = ToyGan(32, channels, noise=noise).double(), toy_lpips().double()
    gan.latent_mean += 0.3
    images = drawn_by(gan, 2)
    batched = build_projector("paper", gan, settings, lpips)(images)
    for row, image in enumerate(images):
        latent, drawn = project_one(gan, lpips, image[None], settings)
        assert (latent - gan.latent_mean).abs().max() > 0.1
        torch.testing.assert_close(batched.latents[row], latent[0], atol=1e-5, rtol=0)
        torch.testing.assert_close(batched.images[row], drawn[0].float(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("name", "tolerance"), [("encoder", 1e-5), ("refine", 0), ("paper", 0)])
def test_a_result_does_not_depend_on_its_batch(name, tolerance):
    gan = ToyGan()
    project, images = build_projector(name, gan, SHORT, Lpips.random((8, 8, 64, 8, 8))), drawn_by(gan, 3)
    together, turned, alone = project(images), project(images.flip(0)), project(images[2:3])
    torch.testing.assert_close(together.images, turned.images.flip(0), atol=tolerance, rtol=0)
    torch.testing.assert_close(together.images[2:3], alone.images, atol=tolerance, rtol=0)
    assert len(together.latents) == 3 and len(alone.latents) == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_projection_works_without_gradients_and_leaves_no_trace(name, mode):
    gan = ToyGan()
    project, images = build_projector(name, gan, SHORT, toy_lpips()), drawn_by(gan, 2)
    random_state, weights = torch.get_rng_state(), {key: value.clone() for key, value in gan.state_dict().items()}
    with mode():
        result = project(images.clone())
    expected = project(images)
    assert torch.equal(result.images, expected.images)
    assert not expected.images.requires_grad and not expected.latents.requires_grad
    assert all(parameter.grad is None for parameter in gan.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(gan.state_dict(), weights, atol=0, rtol=0)


@pytest.mark.parametrize("network", [toy_lpips(), PixelDistance()], ids=["lpips", "other"])
@pytest.mark.parametrize("name", ["refine", "paper"])
def test_descent_finds_an_image_that_the_generator_drew(name, network):
    gan, settings = ToyGan(noise=False), ProjectorSettings(steps=50, refine_steps=30)
    images = drawn_by(gan, 2)
    guess = build_projector("encoder", gan, settings)(images).images
    found = build_projector(name, gan, settings, network)(images).images
    assert (network(found, images) < 0.25 * network(guess, images)).all()


def test_the_final_noise_changes_the_image_and_not_the_latent():
    gan = ToyGan()
    optimised, stored = (
        build_projector("paper", gan, replace(SHORT, final_noise=choice), toy_lpips())(drawn_by(gan, 1))
        for choice in ("optimised", "stored")
    )
    assert torch.equal(optimised.latents, stored.latents)
    torch.testing.assert_close(stored.images, gan.synthesize(stored.latents))
    assert (optimised.images - stored.images).abs().max() > 0.05


@pytest.mark.parametrize("name", NAMES)
def test_quantized_images_are_truncated_not_rounded(name):
    gan = ToyGan()
    exact, cut = (
        (build_projector(name, gan, replace(SHORT, quantize=choice), toy_lpips())(drawn_by(gan, 1)).images + 1) * 127.5
        for choice in (False, True)
    )
    torch.testing.assert_close(cut, exact.floor(), atol=1e-3, rtol=0)


def test_progress_rises_through_the_groups_of_a_large_batch():
    gan, reports = ToyGan(), []
    project, images = build_projector("paper", gan, SHORT, toy_lpips()), drawn_by(gan, 5)
    project(images, lambda task, done, total: reports.append((done, total)))
    assert len(set(reports)) == 3 * SHORT.steps
    assert reports == sorted(reports) and reports[-1] == (5, 5)


def test_large_images_are_compared_as_box_averages_of_256():
    images, targets = torch.rand(2, 1, 1, 512, 512, generator=torch.Generator().manual_seed(0))
    expected = toy_lpips()(F.avg_pool2d(images, 2), F.avg_pool2d(targets, 2))
    torch.testing.assert_close(Objective(toy_lpips()).towards(targets)(images), expected)


@pytest.mark.parametrize("name", NAMES)
def test_projection_under_autocast_stays_close(name):
    gan = ToyGan()
    project, images = build_projector(name, gan, SHORT, toy_lpips()), drawn_by(gan, 1)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = project(images)
    assert mixed.images.dtype == mixed.latents.dtype == torch.float32
    assert (mixed.images - project(images).images).abs().mean() < 0.05


@pytest.mark.parametrize(
    "wrong",
    [{"steps": 0}, {"final_noise": "x"}, {"seed": -1}, {"refine_steps": 0}, {"refine_rate": 0.0}, {"refine_taps": 6}],
)
def test_a_wrong_setting_is_named(wrong):
    ((name, value),) = wrong.items()
    with pytest.raises(UsageError, match=f"{name} must be .*, not {value!r}"):
        ProjectorSettings(**wrong)


def test_a_projector_that_cannot_be_built_says_why():
    with pytest.raises(UsageError, match="no projector named 'fast'"):
        build_projector("fast", ToyGan(), SHORT, toy_lpips())
    with pytest.raises(UsageError, match="needs a perceptual network"):
        build_projector("refine", ToyGan(), SHORT, None)
