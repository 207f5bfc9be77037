"""What only a GPU can show. `outlens gpu-check` compares the full-size arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import outlens
from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan, training_stages
from outlens.gpu_check.workload import blobs, random_gan
from outlens.hardware import BatchLimit
from outlens.presets import PRESETS
from outlens.projection.registry import build_projector
from outlens.projection.settings import ProjectorSettings
from outlens.training.recipe import Recipe
from outlens.training.stage import Position
from tests.support.gans import ToyGan, toy_lpips
from tests.support.models import StopError, normal_images, stop_at, tiny_presets, write_normals
from tests.support.projection import project_one

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

SMALL = GanConfig(family="stylegan2", resolution=32, channels=1, channel_base=256, max_channels=16, latent_dim=8)
SHORT = ProjectorSettings(steps=8, refine_steps=8)


@pytest.fixture(scope="module")
def normals(tmp_path_factory):
    return write_normals(tmp_path_factory.mktemp("normals"), patients=8, slices=8)


@pytest.fixture
def one_gigabyte():
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**30) / total)
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_fit_resumes_on_a_gpu_and_scores_alike_on_a_cpu(preset, normals, tmp_path):
    def unfitted():
        return outlens.Detector(preset, budget="64img", device="cuda")

    with tiny_presets():
        with pytest.raises(StopError):
            unfitted().fit(normals, output=tmp_path, progress=stop_at("Training"))
        detector = unfitted().fit(normals, output=tmp_path)
    assert detector.model.device.type == "cuda"
    images = normal_images(5)
    on_gpu, on_cpu = detector.score(images, maps=True), outlens.load(tmp_path, device="cpu").score(images, maps=True)
    np.testing.assert_allclose(on_gpu.scores, on_cpu.scores, rtol=0.01, atol=0.01)
    for projector in ("refine", "paper"):
        assert np.isfinite(detector.score(images, projector=projector).scores).all()


def test_the_batched_projector_equals_the_literal_one():
    gan, lpips, settings = ToyGan().double().cuda(), toy_lpips().double().cuda(), ProjectorSettings(steps=25)
    images = blobs(2, gan.config).double().cuda()
    batched = build_projector("paper", gan, settings, lpips)(images)
    for row, image in enumerate(images):
        latent, drawn = project_one(gan, lpips, image[None], settings)
        torch.testing.assert_close(batched.latents[row], latent[0], atol=1e-3, rtol=0)
        torch.testing.assert_close(batched.images[row], drawn[0].float(), atol=1e-3, rtol=0)


def test_projection_backs_off_when_memory_runs_out(one_gigabyte):
    config = replace(SMALL, resolution=64, channel_base=16384, max_channels=256)
    project = build_projector("paper", random_gan(config).cuda(), SHORT, toy_lpips().cuda())
    images, limit = blobs(256, config).cuda(), BatchLimit(256)
    assert limit.run(lambda size: project(images[:size])).images.isfinite().all()
    assert 1 < limit.size < 256


def test_training_backs_off_when_memory_runs_out(one_gigabyte, caplog):
    config = replace(SMALL, resolution=64, channel_base=16384, max_channels=256)
    (stage,) = training_stages(build_gan(config), Recipe(batch=64, encoder_share=0, precision="fp32"))
    numbers = stage.cuda().step(blobs(64, config).cuda(), Position(step=0, images=0, fraction=0.0))
    assert "Out of memory" in caplog.text
    assert all(number.isfinite() for number in numbers.values())
