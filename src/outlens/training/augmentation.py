"""The differentiable `bgc` pipeline of ADA (Karras et al. 2020): blitting, geometry and colour."""

import math

import torch
from torch import Tensor


def mirror(images: Tensor) -> Tensor:
    """Flip each image from left to right with probability ½."""
    return torch.where(torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5, images.flip(3), images)


class _Dice:
    """A draw for each image, which is 0, the identity of its transform, wherever that does not fire."""

    def __init__(self, count: int, probability: Tensor) -> None:
        self.count, self.probability = count, probability

    def _where_fired(self, values: Tensor) -> Tensor:
        return values * (torch.rand(self.count, device=values.device) < self.probability)

    def uniform(self, reach: float, axes: tuple[int, ...] = ()) -> Tensor:
        return self._where_fired((torch.rand(*axes, self.count, device=self.probability.device) * 2 - 1) * reach)

    def normal(self, deviation: float, axes: tuple[int, ...] = ()) -> Tensor:
        return self._where_fired(torch.randn(*axes, self.count, device=self.probability.device) * deviation)

    def choice(self, options: int) -> Tensor:
        return self._where_fired(torch.randint(options, (self.count,), device=self.probability.device).float())


def _affine(a: Tensor, b: Tensor, x: Tensor, c: Tensor, d: Tensor, y: Tensor) -> Tensor:
    zero = torch.zeros_like(a)
    return torch.stack([a, b, x, c, d, y, zero, zero, zero + 1], 1).view(-1, 3, 3)


def _scale(x: Tensor, y: Tensor) -> Tensor:
    zero = torch.zeros_like(x)
    return _affine(x, zero, zero, zero, y, zero)


def _rotate(angle: Tensor) -> Tensor:
    zero = torch.zeros_like(angle)
    return _affine(angle.cos(), -angle.sin(), zero, angle.sin(), angle.cos(), zero)


def _shift(offsets: Tensor) -> Tensor:
    zero = torch.zeros_like(offsets[0])
    return _affine(zero + 1, zero, offsets[0], zero, zero + 1, offsets[1])


def draw_geometry(count: int, side: int, probability: Tensor) -> Tensor:
    """Matrices [count, 3, 3] that take an output pixel to its source, in pixels from the image's centre.

    Every distribution is its own inverse's, so the draws serve as the inverse transforms directly.
    """
    dice = _Dice(count, probability)
    # Two rotations, of which at least one fires with the given probability.
    rotation = _Dice(count, 1 - (1 - probability).sqrt())
    flip, zoom, stretch = 1 - 2 * dice.choice(2), dice.normal(0.2).exp2(), dice.normal(0.2).exp2()
    return (
        _scale(flip, torch.ones_like(flip))
        @ _rotate(dice.choice(4) * (math.pi / 2))
        @ _shift((dice.uniform(0.125, (2,)) * side).round())
        @ _scale(zoom, zoom)
        @ _rotate(rotation.uniform(math.pi))
        @ _scale(stretch, 1 / stretch)
        @ _rotate(rotation.uniform(math.pi))
        @ _shift(dice.normal(0.125, (2,)) * side)
    )


def recolour(images: Tensor, probability: Tensor) -> Tensor:
    """Brightness, contrast, luma flip, hue and saturation, as one affine map of colour. Nothing is clipped."""
    count, channels = images.shape[:2]
    dice = _Dice(count, probability)
    brightness, contrast = dice.normal(0.2)[:, None, None], dice.normal(0.5).exp2()[:, None, None]
    # `luma` projects onto v = (1, 1, 1)/√3. Hue and saturation act on what is orthogonal to v.
    luma = images.new_full((channels, channels), 1 / channels)
    matrix = luma * (1 - 2 * dice.choice(2))[:, None, None]
    if channels == 3:
        identity = torch.eye(3, device=images.device)
        cross = (identity.roll(1, 0) - identity.roll(1, 1)) / math.sqrt(3)
        hue, saturation = dice.uniform(math.pi)[:, None, None], dice.normal(1.0).exp2()[:, None, None]
        matrix = matrix + saturation * (hue.cos() * (identity - luma) + hue.sin() * cross)
    return ((contrast * matrix) @ (images.flatten(2) + brightness)).view(images.shape)
