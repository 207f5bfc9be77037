import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from outlens.gans.base import GanConfig
from outlens.gans.registry import FAMILIES, build_gan
from outlens.gans.slopes import slope


def plain_slope(function, inputs):
    return torch.autograd.grad(function(inputs).sum(), inputs, create_graph=True)[0]


def penalty_gradients(differentiate, function, inputs, parameters):
    inputs = inputs.detach().requires_grad_()
    gradient = differentiate(function, inputs)
    return gradient, torch.autograd.grad(gradient.square().sum(), [inputs, *parameters], materialize_grads=True)


def assert_same_as_autograd(*arguments, **tolerance):
    assert_close(penalty_gradients(slope, *arguments), penalty_gradients(plain_slope, *arguments), **tolerance)


@given(
    convolve=st.sampled_from([F.conv2d, F.conv_transpose2d]),
    shape=st.tuples(st.integers(5, 8), st.integers(5, 8)),
    kernel=st.integers(1, 4),
    stride=st.sampled_from([1, 2, 3, (1, 2)]),
    padding=st.integers(0, 2),
    groups=st.sampled_from([1, 2]),
)
def test_any_convolution_has_autograd_s_derivatives(convolve, shape, kernel, stride, padding, groups):
    torch.manual_seed(0)
    weight = torch.randn(2, 2 // groups, kernel, kernel, dtype=torch.float64, requires_grad=True)
    bias, x = torch.randn(2, dtype=torch.float64, requires_grad=True), torch.randn(2, 2, *shape, dtype=torch.float64)
    rare = {"groups": groups} if groups > 1 else {}
    assert_same_as_autograd(lambda x: convolve(x, weight, bias, stride, padding, **rare).sin(), x, [weight, bias])


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_s_networks_have_autograd_s_derivatives(family):
    torch.manual_seed(0)
    config = GanConfig(family=family, resolution=16, channels=1, channel_base=64, max_channels=8, latent_dim=8)
    gan = build_gan(config).double().eval()
    parameters, latents = list(gan.parameters()), gan.latent_mean + torch.randn(2, len(gan.latent_mean))
    assert_same_as_autograd(lambda w: gan.features(gan.synthesize(w)).square(), latents, parameters)


def test_it_follows_autocast():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(3, 4, 3, padding=1)

    def function(x):
        y = layer(x)
        assert y.dtype == torch.bfloat16
        return y.float().square()

    with torch.autocast("cpu", torch.bfloat16):
        assert_same_as_autograd(function, torch.randn(2, 3, 8, 8), list(layer.parameters()), rtol=0.05, atol=20)
