"""What the learned scores compare: vectors for a whole image, or for each place, as [batch, length, side, side]."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from outlens.scores.backbone import Backbone

LEVELS = 8
SURROUNDS = (3, 7)
LAYOUT_SIDE = 5
COLOUR_LEVELS = 6
OCTAVES, TINT = 4, 4
_COLOUR_GAIN, _HUE_GAIN, _PALEST, _QUIETEST = 3.0, 1.5, 0.02, 0.003
_DARKEST, _FAINTEST = 0.05, 0.06


class Sight:
    """A batch of images in [-1, 1], and the backbone's view of it, worked out once."""

    def __init__(self, images: Tensor, backbone: Backbone) -> None:
        self.images, self.backbone = images, backbone

    @cached_property
    def features(self) -> list[Tensor]:
        return self.backbone.features(self.images)


def both_scales(features: list[Tensor], side: int) -> Tensor:
    return torch.cat([functional.adaptive_avg_pool2d(maps, side) for maps in features], 1)


def local_features(sight: Sight, side: int) -> Tensor:
    return both_scales(sight.features, side)


def stain_free_features(sight: Sight, side: int) -> Tensor:
    """The fine features of the optical density in red, which haematoxylin absorbs and eosin hardly.

    The contrast is made standard. Coarser features follow the direction of fibres, and so mark normal stroma.
    """
    density = ((sight.images[:, :1] + 1) / 2 + _DARKEST).log()
    density -= density.mean((2, 3), keepdim=True)
    spread = (density.square().sum((2, 3), keepdim=True) / (density[0].numel() - 1)).sqrt()
    (fine,) = sight.backbone.of_standardised(density / (spread + _FAINTEST), scales=1)
    return functional.adaptive_avg_pool2d(fine, side)


def layout(sight: Sight, side: int) -> Tensor:
    """The features of a few regions, as one vector."""
    return both_scales(sight.features, LAYOUT_SIDE).reshape(len(sight.images), -1, 1, 1)


def local_levels(sight: Sight, side: int) -> Tensor:
    """The histograms of a near and a wider surround of each place. A network is nearly blind to plain levels."""
    grey = functional.adaptive_avg_pool2d(sight.images.mean(1, keepdim=True), 2 * side)
    blocks = functional.avg_pool2d(_memberships(grey, LEVELS)[:, 0], 2)
    blocks = blocks.contiguous(memory_format=torch.channels_last)
    return torch.cat([functional.avg_pool2d(blocks, reach, 1, reach // 2) for reach in SURROUNDS], 1)


def local_colour(sight: Sight, side: int) -> Tensor:
    """Each place's mean hue, and its brightest spot: light gets through dense tissue somewhere, but not through ink."""
    brightness = functional.avg_pool2d(sight.images.mean(1, keepdim=True), 2)
    brightest = ((functional.adaptive_max_pool2d(brightness, side) + 1) / 2 + _DARKEST).log()
    return torch.cat([2 * brightest, _opponent(functional.adaptive_avg_pool2d(sight.images, side))[:, 1:]], 1)


def spectrum(sight: Sight, side: int) -> Tensor:
    """The log of the Laplacian's energy in each octave, which blur and noise change, and the tint if there is one."""
    opponent = _opponent(sight.images)
    brightness, parts = opponent[:, :1], [_tint(opponent[:, 1:])] if opponent.shape[1] > 1 else []
    for _ in range(OCTAVES):
        around = functional.pad(brightness, (1, 1, 1, 1), "replicate")
        laplacian = around.diff(2, 2)[..., 1:-1] + around.diff(2, 3)[..., 1:-1, :]
        parts.append((laplacian.abs().mean((2, 3)) + _QUIETEST).log())
        brightness = functional.avg_pool2d(brightness, 2)
    return torch.cat(parts, 1)[:, :, None, None]


def histogram(sight: Sight, side: int) -> Tensor:
    """The root of the image's histogram, joint over red, green and blue, so that distances are Hellinger's."""
    images = sight.images[:, :, ::2, ::2]
    if images.shape[1] == 1:
        shares = _memberships(images, COLOUR_LEVELS**2).mean((3, 4))
    else:
        red, green, blue = _memberships(images, COLOUR_LEVELS).flatten(3).unbind(1)
        shares = (red[:, :, None] * green[:, None]).flatten(1, 2) @ blue.mT / blue.shape[-1]
    return shares.reshape(len(images), -1, 1, 1).sqrt()


def _tint(colour: Tensor) -> Tensor:
    """The logs of the colour's strength and of its noise, and the direction of its mean, as [batch, TINT]."""
    levels = torch.stack([colour.abs().sum(1).mean((1, 2)), colour.diff(2, 3).abs().mean((1, 2, 3))], 1)
    mean = colour.mean((2, 3))
    return torch.cat([(levels + _PALEST).log(), _HUE_GAIN * mean / (mean.norm(dim=1, keepdim=True) + 4 * _PALEST)], 1)


def _opponent(images: Tensor) -> Tensor:
    """Brightness, and colour differences, which are enlarged because stains vary far less in them."""
    if images.shape[1] == 1:
        return images
    red, green, blue = images.unbind(1)
    return torch.stack([(red + green + blue) / 3, _COLOUR_GAIN * (red - green), _COLOUR_GAIN * (blue - green)], 1)


def _memberships(images: Tensor, levels: int) -> Tensor:
    """Each value shared between its two nearest levels, as [batch, channels, levels, height, width]."""
    centres = torch.arange(levels, device=images.device)[:, None, None]
    return (((images[:, :, None] + 1) * ((levels - 1) / 2) - centres).abs_().neg_() + 1).clamp_min_(0)
