"""ResNet-18 as far as its second stage, with batch norm folded in. Unlike timm, it takes no time to import."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (64, 128)
_BATCH_NORM_EPSILON = 1e-5


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.downsample = nn.Sequential(*([nn.Conv2d(inputs, outputs, 1, stride)] if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(self.conv1(x).relu_()).add_(self.downsample(x)).relu_()


class ResNetTrunk(nn.Module):
    def __init__(self, widths: tuple[int, int] = WIDTHS) -> None:
        super().__init__()
        fine, coarse = widths
        self.conv1 = nn.Conv2d(3, fine, 7, 2, 3)
        self.layer1 = nn.Sequential(_Block(fine, fine), _Block(fine, fine))
        self.layer2 = nn.Sequential(_Block(fine, coarse, 2), _Block(coarse, coarse))

    def fill(self, weights: Mapping[str, Tensor]) -> Self:
        """Take a whole ResNet-18's weights: W′ = W·γ/σ and b′ = β − μ·γ/σ."""
        for name, conv in self.named_modules():
            if isinstance(conv, nn.Conv2d):
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                gain = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON).rsqrt()
                bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
                conv.load_state_dict({"weight": weights[f"{name}.weight"] * gain[:, None, None, None], "bias": bias})
        return self

    def forward(self, x: Tensor, scales: int = 2) -> list[Tensor]:
        """Maps at strides 4 and 8. One channel stands for three equal ones."""
        weight = self.conv1.weight if x.shape[1] == 3 else self.conv1.weight.sum(1, keepdim=True)
        x = functional.conv2d(x, weight.to(memory_format=torch.channels_last), self.conv1.bias, 2, 3)
        fine = self.layer1(_max_pool(x.contiguous(memory_format=torch.channels_last)).relu_())
        return [fine, self.layer2(fine)] if scales > 1 else [fine]


def _max_pool(x: Tensor) -> Tensor:
    """3×3 at stride 2. PyTorch's own also notes where each maximum lies, which only a gradient needs."""
    if x.requires_grad or x.shape[2] % 2 or x.shape[3] % 2:
        return functional.max_pool2d(x, 3, 2, 1)
    for axis in (2, 3):
        even, odd = x.unflatten(axis, (-1, 2)).unbind(axis + 1)
        x, last = torch.maximum(even, odd), odd.shape[axis] - 1
        x.narrow(axis, 1, last).clamp_min_(odd.narrow(axis, 0, last))
    return x
