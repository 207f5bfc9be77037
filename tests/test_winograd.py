import pytest
import torch
import torch.nn.functional as F

from outlens.projection.winograd import FrozenConvolution


@pytest.mark.parametrize(
    "shape",
    [(3, 16, 20), (1, 68, 72), (35, 4, 4), (1, 4, 4), (6, 10, 10), (8, 4, 4), (4, 7, 7)],
    ids=lambda shape: "x".join(map(str, shape)),
)
def test_it_equals_the_direct_convolution_and_its_gradient(shape, monkeypatch):
    monkeypatch.setattr("outlens.projection.winograd.PAYS", True)
    rng = torch.Generator().manual_seed(0)
    weight = torch.randn(72, 64, 3, 3, generator=rng) / 24
    maps = torch.randn(*shape, 64, generator=rng, requires_grad=True)
    upstream = torch.randn(*shape, 72, generator=rng)
    expected = F.conv2d(maps.permute(0, 3, 1, 2), weight, padding=1).permute(0, 2, 3, 1)
    expected.backward(upstream)
    convolution = FrozenConvolution(weight)
    torch.testing.assert_close(convolution.forward(maps.detach()), expected, atol=2e-4, rtol=0)
    torch.testing.assert_close(convolution.backward(upstream), maps.grad, atol=2e-4, rtol=0)
