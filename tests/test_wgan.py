from dataclasses import replace

import pytest
import torch

from outlens.gans.registry import build_gan, training_stages
from outlens.gans.wasserstein import critic_loss
from outlens.gans.wgan.plan import PAPER_CONFIG, SHORT_RECIPE
from outlens.training.stage import Position
from tests.support.simple_distribution import describe, trained

TINY = replace(PAPER_CONFIG, resolution=8, max_channels=8, latent_dim=4)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_full_networks_have_the_papers_layers():
    def block(inputs, middle, outputs):
        norms, shortcut = 2 * (inputs + middle), inputs * outputs + outputs
        return norms + 9 * inputs * middle + 9 * middle * outputs + outputs + shortcut

    up = sum(block(i, o, o) for i, o in [(512, 512), (512, 256), (256, 128), (128, 64)])
    down = 10 * 64 + sum(block(i, i, o) for i, o in [(64, 128), (128, 256), (256, 512), (512, 512)])
    gan = build_gan(PAPER_CONFIG)
    assert count(gan.generator) == 129 * 8192 + up + 2 * 64 + 9 * 64 + 1
    assert count(gan.critic) == down + 8193
    assert count(gan.encoder) == down + 8193 * 128


def test_the_loss_of_a_linear_critic():
    real, fake = torch.ones(3, 1, 2, 2), torch.zeros(3, 1, 2, 2)
    numbers = critic_loss(lambda images: 1.5 * images.sum((1, 2, 3)), real, fake, drift=0.5)
    assert numbers["loss"].item() == pytest.approx(0 - 6 + 10 * (3 - 1) ** 2 + 0.5 * 36)


def test_the_encoder_trains_alone_and_on_its_own_normals():
    gan = build_gan(TINY)
    first, second = training_stages(gan, SHORT_RECIPE)
    before = {name: tensor.clone() for name, tensor in gan.train().state_dict().items()}
    second.step(torch.randn(4, 1, 8, 8), Position(0, 0, 0.0))
    changed = {name.split(".")[0] for name, tensor in gan.state_dict().items() if not tensor.equal(before[name])}
    assert changed == {"encoder"}
    assert (first.portion, second.portion) == ((0, 0.875), (0.875, 1))


def test_it_learns_a_simple_distribution(tmp_path):
    recipe = replace(SHORT_RECIPE, mirror=False, lr=4e-3, encoder_lr=3e-3, encoder_share=0.15)
    gan = trained(TINY, recipe, tmp_path, 6400)
    strength, deviation, rest, error = describe(gan)
    assert strength == pytest.approx(0.45, abs=0.15)
    assert deviation == pytest.approx(0.2, abs=0.1)
    assert rest < 0.2
    assert error < 0.17
    images = torch.randn(3, 1, 8, 8)
    torch.testing.assert_close(gan.synthesize(gan.encode(images))[:1], gan.synthesize(gan.encode(images[:1])))
