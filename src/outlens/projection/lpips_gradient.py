"""LPIPS and its gradient in one hand-written pass. On a CPU, that is nearly all of a projector's time."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from outlens.projection.winograd import FrozenConvolution
from outlens.scores.lpips import NORM_EPSILON, Lpips


class CpuLpips:
    """`Lpips.distance`, with Winograd convolutions and few temporaries. Maps are [batch, height, width, channels]."""

    def __init__(self, network: Lpips) -> None:
        self._network = network
        self._convolutions = [[FrozenConvolution(layer.weight) for layer in block.layers] for block in network.stages]

    def distance(self, images: Tensor, target: Sequence[Tensor]) -> Tensor:
        inputs, first_weight = self._network.first_layer(images)
        self._convolutions[0][0] = FrozenConvolution(first_weight)
        with torch.no_grad():
            maps = inputs.permute(0, 2, 3, 1).contiguous()
            distances, gradient = self._from_block(0, maps, [layer.permute(0, 2, 3, 1) for layer in target])
        return _KnownGradient.apply(inputs, distances, gradient.permute(0, 3, 1, 2))

    def _from_block(self, index: int, maps: Tensor, target: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The distance at this block's tap and all deeper ones, and its gradient at the block's input."""
        block, convolutions, activations = self._network.stages[index], self._convolutions[index], []
        for convolution, layer in zip(convolutions, block.layers, strict=True):
            maps = convolution.forward(maps).add_(layer.bias).relu_()
            activations.append(maps)
        if index + 1 < len(target):
            pooled, winners = F.max_pool2d_with_indices(maps.permute(0, 3, 1, 2), (2, 2))
            distances, deeper = self._from_block(index + 1, pooled.permute(0, 2, 3, 1), target)
            gradient = F.max_unpool2d(deeper.permute(0, 3, 1, 2), winners, (2, 2), output_size=maps.shape[1:3])
            gradient = gradient.permute(0, 2, 3, 1)
        else:
            distances, gradient = maps.new_zeros(len(maps)), torch.zeros_like(maps)
        for image in range(len(maps)):  # One at a time, to stay in the processor's cache.
            distances[image] += _compare(maps[image], target[index][image], block.linear, gradient[image])
        for convolution in reversed(convolutions):
            torch.ops.aten.threshold_backward(gradient, activations.pop(), 0, grad_input=gradient)  # ReLU, in place.
            gradient = convolution.backward(gradient)
        return distances, gradient


def _compare(features: Tensor, target: Tensor, linear: Tensor, gradient: Tensor) -> Tensor:
    """One image's distance at one tap. Its gradient is added to `gradient`.

    With r = 1/√(‖f‖² + ε), u = r·f and g = a·(u − û)/pixels: distance = Σ g·(u − û), and ∂/∂f = 2·r·(g − u·⟨u, g⟩).
    """
    inverse = (torch.linalg.vector_norm(features, dim=2, keepdim=True).square_() + NORM_EPSILON).rsqrt_()
    unit = features * inverse
    difference = unit - target
    pull = difference * (linear / inverse.numel())
    distance = torch.dot(pull.flatten(), difference.flatten())
    along = torch.mul(unit, pull, out=difference).sum(2, keepdim=True)
    gradient.addcmul_(pull.addcmul_(unit, along, value=-1), inverse, value=2)
    return distance


class _KnownGradient(torch.autograd.Function):
    """Joins distances whose gradient is already worked out to the graph of their inputs."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, distances: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return distances

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        return upstream[0][:, None, None, None] * ctx.saved_tensors[0], None, None
