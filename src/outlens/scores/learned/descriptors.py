"""What the learned scores compare: vectors for a whole image, or for each place, as [batch, length, side, side]."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from outlens.scores.backbone import Backbone

LEVELS = 8
LAYOUT_SIDE = 4
COLOUR_LEVELS = 6
_DARKEST, _FAINTEST = 0.05, 0.06


class Sight:
    """A batch of images in [-1, 1], and the backbone's views of it, each worked out once."""

    def __init__(self, images: Tensor, backbone: Backbone) -> None:
        self.images, self._backbone = images, backbone

    @cached_property
    def features(self) -> list[Tensor]:
        return self._backbone.features(self.images)

    @cached_property
    def stain_free_features(self) -> list[Tensor]:
        """Of the optical density in red, which haematoxylin absorbs and eosin hardly, at a standard contrast."""
        density = ((self.images[:, :1] + 1) / 2 + _DARKEST).log()
        spread, mean = torch.std_mean(density, (2, 3), keepdim=True)
        return self._backbone.of_standardised((density - mean) / (spread + _FAINTEST))


def both_scales(features: list[Tensor], side: int) -> Tensor:
    return torch.cat([functional.adaptive_avg_pool2d(maps, side) for maps in features], 1)


def local_features(sight: Sight, side: int) -> Tensor:
    return both_scales(sight.features, side)


def stain_free_features(sight: Sight, side: int) -> Tensor:
    return both_scales(sight.stain_free_features, side)


def layout(sight: Sight, side: int) -> Tensor:
    """The coarse features of a few regions, as one vector."""
    return functional.adaptive_avg_pool2d(sight.features[1], LAYOUT_SIDE).reshape(len(sight.images), -1, 1, 1)


def local_levels(sight: Sight, side: int) -> Tensor:
    """The histograms of the 3×3 blocks around each place. A network's features are nearly blind to plain levels."""
    grey = functional.adaptive_avg_pool2d(sight.images.mean(1, keepdim=True), 2 * side)
    blocks = functional.avg_pool2d(_memberships(grey, LEVELS)[:, 0], 2)
    return functional.unfold(blocks, 3, padding=1).unflatten(2, (side, side))


def histogram(sight: Sight, side: int) -> Tensor:
    """The root of the image's histogram, joint over red, green and blue, so that distances are Hellinger's."""
    images = sight.images[:, :, ::2, ::2]
    if images.shape[1] == 1:
        shares = _memberships(images, COLOUR_LEVELS**2).mean((3, 4))
    else:
        red, green, blue = _memberships(images, COLOUR_LEVELS).flatten(3).unbind(1)
        shares = (red[:, :, None] * green[:, None]).flatten(1, 2) @ blue.mT / blue.shape[-1]
    return shares.reshape(len(images), -1, 1, 1).sqrt()


def _memberships(images: Tensor, levels: int) -> Tensor:
    """Each value shared between its two nearest levels, as [batch, channels, levels, height, width]."""
    centres = torch.arange(levels, device=images.device)[:, None, None]
    return (((images[:, :, None] + 1) * ((levels - 1) / 2) - centres).abs_().neg_() + 1).clamp_min_(0)
