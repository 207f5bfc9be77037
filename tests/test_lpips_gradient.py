import pytest
import torch

from outlens.projection.lpips_gradient import CpuLpips
from outlens.scores.lpips import Lpips


@pytest.mark.parametrize(("channels", "side", "taps"), [(1, 32, 5), (3, 32, 2), (3, 22, 5)])
@pytest.mark.parametrize("winograd", [True, False])
def test_the_hand_written_gradient_equals_autograd(channels, side, taps, winograd, monkeypatch):
    monkeypatch.setattr("outlens.projection.winograd.PAYS", winograd)
    network = Lpips.random((64, 64, 8, 8, 8)).double()
    images, targets = torch.rand(2, 2, channels, side, side, generator=torch.Generator().manual_seed(0)).double()
    images.requires_grad_()
    target, upstream = network.embed(targets, taps=taps), torch.tensor([1.0, -3.0]).double()
    expected, found = network.distance(images, target), CpuLpips(network).distance(images, target)
    torch.testing.assert_close(found, expected, atol=1e-12, rtol=0)
    gradients = [torch.autograd.grad(distance, images, upstream) for distance in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-12, rtol=0)
