import math

import pytest
import torch
from torch.testing import assert_close

from outlens.training.ada import AdaptiveAugmentation
from outlens.training.augmentation import draw_geometry, mirror, recolour
from outlens.training.recipe import Recipe
from outlens.training.warping import SYM6, warp_bilinear, warp_sym6

WARPS = pytest.mark.parametrize("warp", [warp_bilinear, warp_sym6])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def matrix(*rows):
    return torch.tensor([[*rows, (0.0, 0.0, 1.0)]])


def test_sym6_is_an_orthogonal_low_pass():
    taps = torch.tensor(SYM6, dtype=torch.float64)
    assert taps.sum().item() == pytest.approx(math.sqrt(2))
    products = [(taps[shift:] @ taps[: 12 - shift]).item() for shift in range(0, 12, 2)]
    assert products == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-10)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["off", "bilinear", "sym6"])
def test_at_probability_zero_nothing_changes(kind, channels):
    images = torch.randn(3, channels, 16, 16)
    assert_close(AdaptiveAugmentation(Recipe(ada=kind))(images), images, atol=1e-4, rtol=0)


@WARPS
def test_a_shift_by_whole_pixels_reflects_the_border(warp):
    images = torch.randn(1, 3, 16, 16)
    shifted = torch.nn.functional.pad(images, (0, 2, 0, 0), mode="reflect")[..., 2:]
    assert_close(warp(images, matrix((1, 0, 2), (0, 1, 0)))[..., :11], shifted[..., :11], atol=1e-4, rtol=0)
    ramp = torch.linspace(0, 1, 16).expand(1, 1, 16, 16)
    far = torch.nn.functional.pad(ramp, (0, 12, 0, 0), mode="reflect")[..., 12:]
    assert_close(warp(ramp, matrix((1, 0, 12), (0, 1, 0))), far, atol=0.04, rtol=0)


@WARPS
def test_a_quarter_turn(warp):
    line = torch.linspace(0, 1, 32)
    images = (line[:, None] ** 2 + (3 * line).sin())[None, None]
    error = warp(images, matrix((0, -1, 0), (1, 0, 0))) - images.rot90(1, (2, 3))
    # sym6 is not quite symmetric, so it moves a reversed axis by 0.4 pixels. The steepest slope is 0.1 a pixel.
    assert error[..., 2:-2, 2:-2].abs().max() < (0.05 if warp is warp_sym6 else 1e-5)


def test_sym6_keeps_more_detail_than_bilinear():
    images, half = torch.randn(1, 1, 32, 32), matrix((1, 0, 0.5), (0, 1, 0.5))
    assert warp_sym6(images, half).std() > 1.4 * warp_bilinear(images, half).std()


@WARPS
def test_warps_have_the_right_first_and_second_derivatives(warp):
    images = torch.randn(2, 1, 8, 8, dtype=torch.float64, requires_grad=True)
    matrices = draw_geometry(2, 8, torch.tensor(1.0)).double()
    assert torch.autograd.gradcheck(lambda x: warp(x, matrices), images, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: warp(x, matrices) ** 2, images, fast_mode=True)


def test_how_often_and_how_far_geometry_moves():
    p, side = 0.2, 64
    matrices = draw_geometry(20_000, side, torch.tensor(p))
    untouched = (matrices - torch.eye(3)).abs().amax((1, 2)) < 1e-6
    flip, turns, whole_shift = 1 - p / 2, 1 - 3 * p / 4, 1 - p * (1 - 1 / 16**2)
    assert untouched.float().mean().item() == pytest.approx(flip * turns * whole_shift * (1 - p) ** 4, abs=0.01)
    areas = torch.linalg.det(draw_geometry(20_000, side, torch.tensor(1.0)))
    assert (areas < 0).float().mean().item() == pytest.approx(0.5, abs=0.02)
    assert areas.abs().log2().std().item() == pytest.approx(2 * 0.2, rel=0.03)


def test_colour_keeps_grey_grey_and_turns_hue_all_round():
    grey, red = torch.zeros(3), torch.tensor([2.0, -1.0, -1.0]) / math.sqrt(6)
    pixels = torch.stack([grey, grey + 1, red], 1).expand(20_000, 1, 3, 3).transpose(1, 2)
    black, white, turned = recolour(pixels, torch.tensor(1.0))[:, :, 0].unbind(2)
    contrast, chroma = (white - black)[:, 0], turned - black
    assert (white - white.mean(1, keepdim=True)).abs().max() < 1e-4
    assert (contrast < 0).float().mean().item() == pytest.approx(0.5, abs=0.02)
    assert contrast.abs().log2().std().item() == pytest.approx(0.5, rel=0.03)
    assert (black[:, 0] / contrast).std().item() == pytest.approx(0.2, rel=0.03)
    assert (chroma.norm(dim=1) / contrast.abs()).log2().std().item() == pytest.approx(1.0, rel=0.03)
    assert torch.nn.functional.normalize(chroma).mean(0).norm() < 0.03


def test_mirror_flips_about_half():
    flipped = mirror(torch.tensor([0.0, 1.0]).expand(1000, 1, 1, 2))
    assert flipped[..., 0].mean().item() == pytest.approx(0.5, abs=0.06)
    assert (flipped.sum(3) == 1).all()


def test_the_controller_moves_every_fourth_step_and_stays_a_probability():
    ada, seen = AdaptiveAugmentation(Recipe(ada="sym6", batch=100, ada_kimg=1)), []
    for step, sign in enumerate([0.7] * 16 + [1, 1, 1, -1] * 4):
        ada.adapt(torch.tensor(float(sign)), step)
        seen.append(ada.probability.item())
    assert seen[:3] == [0, 0, 0]
    assert seen[3::4] == pytest.approx([0.4, 0.8, 1, 1, 0.6, 0.2, 0, 0], abs=1e-6)
