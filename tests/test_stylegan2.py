import pytest
import torch
from torch.testing import assert_close

from outlens.errors import UsageError
from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan
from outlens.hardware import autocast
from tests.support.slow_layers import act, slow_dense, slow_discriminator, slow_synthesis
from tests.support.training import tiny_gan


def config_f(resolution, channels):
    with torch.device("meta"):
        return build_gan(GanConfig(family="stylegan2", resolution=resolution, channels=channels))


@pytest.fixture(params=[1, 3])
def gan(request):
    """With no bias, noise strength or encoder weight left at zero."""
    gan = tiny_gan(channels=request.param)
    for parameter in gan.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return gan.eval()


@pytest.mark.parametrize(
    ("resolution", "channels", "counts"),
    [(64, 1, (27_027_470, 26_487_809)), (512, 3, (30_276_583, 28_982_849)), (1024, 3, (30_370_060, 29_012_513))],
)
def test_parameter_counts_of_config_f(resolution, channels, counts):
    gan = config_f(resolution, channels)
    assert tuple(sum(p.numel() for p in net.parameters()) for net in (gan.generator, gan.discriminator)) == counts


def test_tensors_have_the_official_names_and_shapes():
    shapes = {name: tuple(tensor.shape) for name, tensor in config_f(128, 3).state_dict().items()}
    official = {
        "generator.mapping.fc7.weight": (512, 512),
        "generator.mapping.w_avg": (512,),
        "generator.synthesis.b4.const": (512, 4, 4),
        "generator.synthesis.b128.conv0.weight": (256, 512, 3, 3),
        "generator.synthesis.b128.conv0.affine.bias": (512,),
        "generator.synthesis.b128.conv1.noise_strength": (),
        "generator.synthesis.b128.conv1.noise_const": (128, 128),
        "generator.synthesis.b128.torgb.weight": (3, 256, 1, 1),
        "discriminator.b128.fromrgb.weight": (256, 3, 1, 1),
        "discriminator.b128.skip.weight": (512, 256, 1, 1),
        "discriminator.b4.conv.weight": (512, 513, 3, 3),
        "discriminator.b4.fc.weight": (512, 8192),
        "discriminator.b4.out.bias": (1,),
    }
    assert official.items() <= shapes.items()


def test_mapping(gan):
    z, mapping = torch.randn(3, 8), gan.generator.mapping
    assert_close(mapping(z), act(slow_dense(z / z.square().mean(1, keepdim=True).sqrt(), mapping.fc0, 0.01)))


@pytest.mark.parametrize("narrow_below", [0, 32])
def test_synthesis_equals_a_weight_for_each_sample(gan, narrow_below, monkeypatch):
    monkeypatch.setattr("outlens.gans.stylegan2.generator._BF16_VECTOR", narrow_below)
    synthesis = gan.generator.synthesis
    ws, noise = torch.randn(2, 6, 8), synthesis.draw_noise(2, torch.device("cpu"))
    slow = torch.stack([slow_synthesis(synthesis, ws[i], [plane[i] for plane in noise]) for i in range(2)])
    assert_close(synthesis(ws, noise), slow, atol=1e-4, rtol=1e-4)


def test_without_noise_maps_the_stored_ones_are_used(gan):
    stored = [plane[None, None] for name, plane in gan.named_buffers() if name.endswith("noise_const")]
    w = gan.sample_latents(1)
    assert tuple(plane.shape[-1] for plane in stored) == gan.noise_sides
    assert_close(gan.synthesize(w), gan.synthesize(w, stored))


def test_the_discriminator_and_the_gradient_of_r1(gan):
    images = torch.randn(4, gan.config.channels, 16, 16, requires_grad=True)
    results = []
    for logits in (gan.discriminator(images), slow_discriminator(gan.discriminator, images)):
        (slope,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
        results.append((logits, *torch.autograd.grad(slope.square().sum(), gan.discriminator.b16.conv0.weight)))
    assert_close(*results, atol=1e-4, rtol=1e-3)


def test_no_row_depends_on_another(gan):
    w = gan.sample_latents(3)
    images = gan.synthesize(w)
    for function, batch in ((gan.synthesize, w), (gan.encode, images), (gan.features, images)):
        assert_close(function(batch)[1:2], function(batch[1:2]), atol=1e-4, rtol=1e-4)


def test_bf16_stays_close_and_returns_fp32(gan):
    w = gan.sample_latents(2)
    with autocast(torch.device("cpu"), "bf16"):
        images = gan.synthesize(w)
        latents, logits = gan.encode(images), gan.discriminator(images)
    assert images.dtype == latents.dtype == logits.dtype == torch.float32
    assert 0 < (images - gan.synthesize(w)).norm() < 0.05 * images.norm()


def test_the_clamp_bounds_each_blocks_image():
    gan = tiny_gan(conv_clamp=0.01)
    assert 0.01 < gan.synthesize(gan.sample_latents(2)).abs().max() <= 0.0301


def test_latent_statistics(gan):
    gan.measure_latents()
    w = gan.sample_latents(4000)
    assert_close(gan.latent_mean, w.mean(0), atol=0.1, rtol=0)
    assert gan.latent_spread.item() == pytest.approx(w.var(0).sum().sqrt().item(), rel=0.05)


@pytest.mark.parametrize(("name", "value"), [("resolution", 96), ("latent_dim", 0), ("family", "biggan")])
def test_a_bad_shape_is_named(name, value):
    with pytest.raises(UsageError, match=f"{name} must be.*{value}"):
        tiny_gan(**{name: value})
