"""The fast layers against slow, obvious versions of their definitions."""

import math
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from outlens.gans.layers import EqualisedConv, EqualisedLinear, append_batch_std
from outlens.gans.resampling import blur, downsample, upsample
from tests.support.slow_layers import act, slow_conv, slow_filter, stuff_zeros


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 3, 6, 6)


def test_resampling(x):
    assert_close(blur(x, padding=2), slow_filter(x, 2, 2))
    assert_close(blur(x, padding=1, gain=4), 4 * slow_filter(x, 1, 1))
    assert_close(downsample(x), slow_filter(x, 1, 1)[..., ::2, ::2])
    assert_close(upsample(x), 4 * slow_filter(stuff_zeros(x), 2, 1))


def test_upsampled_ones_fade_at_the_border():
    ones = upsample(torch.ones(1, 1, 4, 4))[0, 0]
    assert (ones[3, 3], ones[0, 3], ones[0, 0]) == (1, 0.75, 0.5625)


@pytest.mark.parametrize("resample", [partial(blur, padding=1), partial(blur, padding=2), downsample, upsample])
def test_resampling_has_the_right_first_and_second_derivatives(resample):
    x = torch.randn(1, 2, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(resample, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: resample(x) ** 2, x, fast_mode=True)


def test_a_slow_dense_layer_scales_its_weight_and_bias():
    layer, x = EqualisedLinear(4, 3, activate=True, bias_start=0.5, lr_multiplier=0.01), torch.randn(5, 4)
    assert_close(layer(x), act(x @ layer.weight.T * 0.01 / 2 + 0.5))


@pytest.mark.parametrize(("kernel", "down"), [(1, False), (3, False), (1, True), (3, True)])
def test_convolution(x, kernel, down):
    layer = EqualisedConv(3, 4, kernel, activate=True, down=down, gain=0.7, clamp=0.5)
    layer.bias.data.normal_()
    assert_close(layer(x), act(slow_conv(x, layer, down=down)).clamp(-0.5, 0.5) * 0.7)


def test_batch_std_groups_every_other_sample():
    x = torch.randn(8, 3, 2, 2)
    expected = [(x[j % 2 :: 2].var(0, correction=0) + 1e-8).sqrt().mean() for j in range(8)]
    assert_close(append_batch_std(x), torch.cat([x, torch.stack(expected).view(8, 1, 1, 1).expand(8, 1, 2, 2)], 1))


@pytest.mark.parametrize("batch", [1, 5, 6])
def test_batch_std_takes_any_batch(batch):
    result = append_batch_std(torch.ones(batch, 1, 2, 2))
    assert_close(result[:, 1], torch.full((batch, 2, 2), math.sqrt(1e-8)))
