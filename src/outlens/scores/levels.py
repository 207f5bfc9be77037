"""Images as the 0 to 255 levels on which the papers define most of their scores."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from outlens.items.body import body_mask
from outlens.scores.base import Comparison


def to_levels(images: Tensor) -> Tensor:
    """From [-1, 1] to 0..255, clipped but not rounded."""
    return ((images.detach().float() + 1) * 127.5).clamp(0, 255)


def to_grey(images: Tensor) -> list[NDArray[np.uint8]]:
    """Each image as an 8-bit grey plane."""
    pixels = to_levels(images).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    if pixels.shape[3] == 1:
        return list(pixels[..., 0])
    return [np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8) for image in pixels]


def levels(comparison: Comparison) -> tuple[Tensor, Tensor]:
    return to_levels(comparison.real), to_levels(comparison.fake)


def real_grey(comparison: Comparison) -> list[NDArray[np.uint8]]:
    return to_grey(comparison.real)


def body(comparison: Comparison) -> Tensor:
    """The body in each input, [batch, height, width]. The same mask serves its reconstruction."""
    masks = np.stack([body_mask(plane) for plane in comparison.shared(real_grey)])
    return torch.from_numpy(masks).to(comparison.real.device)
