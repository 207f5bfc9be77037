"""The perceptual distance that the projectors descend."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from outlens.gans.resampling import resize
from outlens.projection.lpips_gradient import CpuLpips
from outlens.scores.lpips import ALL_TAPS, Lpips

LARGEST_SIDE = 256

Distance = Callable[[Tensor], Tensor]


class Objective:
    """LPIPS on its first `taps` layers, or any other network that gives the distances [batch] of two batches."""

    def __init__(self, network: nn.Module, *, taps: int = ALL_TAPS) -> None:
        self.network = network
        self.taps = taps
        self._on_cpu: CpuLpips | None = None

    def towards(self, targets: Tensor) -> Distance:
        """The distance of each image from its target. Larger images are first reduced to 256 pixels."""
        distance = self._distance(_reduce(targets))
        return lambda images: distance(_reduce(images))

    def _distance(self, targets: Tensor) -> Distance:
        network = self.network
        if not isinstance(network, Lpips):
            return lambda images: network(images, targets)
        embedded = network.embed(targets, taps=self.taps)
        if targets.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
            return lambda images: network.distance(images, embedded)
        on_cpu = self._on_cpu = self._on_cpu or CpuLpips(network)
        return lambda images: on_cpu.distance(images, embedded)


def _reduce(images: Tensor) -> Tensor:
    return resize(images, min(images.shape[-1], LARGEST_SIDE))
