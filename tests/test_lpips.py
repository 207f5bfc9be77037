import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load, save

from outlens.errors import OutlensError
from outlens.scores.lpips import VGG_HUB_NAME, Lpips
from outlens.weights import fetch
from tests.support.gans import toy_lpips


def pair(channels, side=32):
    images, other = torch.rand(2, 2, channels, side, side, generator=torch.Generator().manual_seed(0)) * 2 - 1
    return images, (images + other * torch.tensor([0.2, 2.0])[:, None, None, None]).clamp(-1, 1)


@pytest.fixture(scope="module")
def networks():
    """Ours, and the `lpips` package's with the same weights from the hub."""
    import lpips
    from torchvision.models import vgg16

    try:
        weights = fetch(VGG_HUB_NAME)
    except OutlensError as error:
        pytest.skip(str(error))
    with torch.device("meta"):
        vgg = vgg16()
    with safe_open(weights, framework="pt") as file:
        state = {key: file.get_tensor(f"features.{key}") for key in vgg.features.state_dict()}
    vgg.features.load_state_dict(state, assign=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torchvision.models.vgg16", lambda pretrained: vgg)
        return Lpips.pretrained(), lpips.LPIPS(net="vgg", verbose=False)


@pytest.mark.parametrize(("channels", "side"), [(3, 32), (1, 32), (1, 21)])
def test_it_equals_the_lpips_package(networks, channels, side):
    ours, theirs = networks
    images, targets = pair(channels, side)
    with torch.no_grad():
        total, layers = theirs(images.expand(-1, 3, -1, -1), targets.expand(-1, 3, -1, -1), retPerLayer=True)
    torch.testing.assert_close(ours(images, targets), total.flatten(), atol=0, rtol=1e-4)
    torch.testing.assert_close(ours(images, targets, taps=2), sum(layers[:2]).flatten(), atol=0, rtol=1e-4)


def test_an_empty_network_gives_no_number_until_it_is_loaded():
    source, empty = toy_lpips(), Lpips((8, 8, 12, 12, 12))
    assert empty(*pair(1)).isnan().all()
    empty.load_state_dict(load(save(source.state_dict())))
    assert torch.equal(empty(*pair(1)), source(*pair(1)))


def test_the_gradient_is_finite_where_no_unit_fires():
    network = toy_lpips()
    network.stages[2].layers[2].bias.fill_(-1e3)
    images, targets = pair(3)
    (gradient,) = torch.autograd.grad(network(images.requires_grad_(), targets).sum(), images)
    assert gradient.isfinite().all() and gradient.abs().sum() > 0


def test_a_wrong_number_of_taps_is_refused():
    with pytest.raises(ValueError, match="taps must be from 1 to 5, not 0"):
        toy_lpips()(*pair(1), taps=0)
