"""LPIPS 0.1 on VGG16 (Zhang et al. 2018, "The Unreasonable Effectiveness of Deep Features as a Perceptual Metric")."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from typing import Self, cast

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from outlens.weights import fetch

VGG_HUB_NAME = "timm/vgg16.tv_in1k"
WIDTHS = (64, 128, 256, 512, 512)
ALL_TAPS = len(WIDTHS)
NORM_EPSILON = 1e-8
CPU_PIXELS_PER_PASS = 32 * 64 * 64
GPU_PIXELS_PER_PASS = 8 * 512 * 512

_HUB_LAYERS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_LINEAR_FILE = "lpips/weights/v0.1/vgg.pth"
_SHIFT = (-0.030, -0.088, -0.188)
_SCALE = (0.458, 0.448, 0.450)


class Convolution(nn.Module):
    """A frozen 3×3 convolution. It holds NaN until it is loaded, so that an empty network passes nothing as alike."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.full((outputs, inputs, 3, 3), torch.nan))
        self.register_buffer("bias", torch.full((outputs,), torch.nan))


class Block(nn.Module):
    """The convolutions at one scale, and the learned weight of each channel of their last map."""

    linear: Tensor

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(Convolution(width if index else inputs, width) for index in range(depth))
        self.register_buffer("linear", torch.full((width,), torch.nan))

    @property
    def layers(self) -> list[Convolution]:
        return cast(list[Convolution], list(self.convolutions))


class Lpips(nn.Module):
    """Σ_layers mean_pixels Σ_c a[c]·(u[c] − û[c])², where u is a layer's feature vector scaled to unit length.

    Images are grey or RGB in [-1, 1], at least 16 pixels a side. `taps` keeps only the first layers of the five,
    which is cheaper and no longer the published metric. The weights are buffers, so no optimiser can reach them.
    `Lpips()` is empty, to be filled by `load_state_dict`.
    """

    def __init__(self, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        shapes = zip((3, *widths), widths, map(len, _HUB_LAYERS), strict=False)
        self.blocks = nn.ModuleList(Block(*shape) for shape in shapes)

    @property
    def stages(self) -> list[Block]:
        return cast(list[Block], list(self.blocks))

    @classmethod
    def pretrained(cls) -> Self:
        """VGG16 from the hub, and the linear layers that the `lpips` package ships."""
        network = cls()
        # Read as a data file, since importing that package would import torchvision.
        linear_file = str(distribution("lpips").locate_file(_LINEAR_FILE))
        linear = torch.load(linear_file, map_location="cpu", weights_only=True)
        with safe_open(fetch(VGG_HUB_NAME), framework="pt") as vgg:
            for index, (block, numbers) in enumerate(zip(network.stages, _HUB_LAYERS, strict=True)):
                block.linear.copy_(linear[f"lin{index}.model.1.weight"].flatten())
                for layer, number in zip(block.layers, numbers, strict=True):
                    layer.weight.copy_(vgg.get_tensor(f"features.{number}.weight"))
                    layer.bias.copy_(vgg.get_tensor(f"features.{number}.bias"))
        return network

    @classmethod
    def random(cls, widths: Sequence[int] = WIDTHS, *, seed: int = 0) -> Self:
        """Untrained weights, for checks and timings that must not need a download."""
        network, rng = cls(widths), torch.Generator().manual_seed(seed)
        for block in network.stages:
            block.linear.uniform_(0.0, 0.2, generator=rng)
            for layer in block.layers:
                nn.init.kaiming_normal_(layer.weight, generator=rng)
                layer.bias.uniform_(0.0, 0.1, generator=rng)
        return network

    def forward(self, images: Tensor, targets: Tensor, *, taps: int = ALL_TAPS) -> Tensor:
        """The distance of each image from its target, [batch]."""
        return self.distance(images, self.embed(targets, taps=taps))

    def embed(self, images: Tensor, *, taps: int = ALL_TAPS) -> list[Tensor]:
        """Each tapped layer's unit-length features: work a target's out once, and give them to `distance`."""
        return [unit_length(features) for features in self._tapped(images, taps)]

    def distance(self, images: Tensor, target: Sequence[Tensor]) -> Tensor:
        """The distance [batch] from embedded targets, over as many taps as they have."""
        return torch.stack([layer.mean((1, 2)) for layer in self.layer_maps(images, target)]).sum(0)

    def layer_maps(self, images: Tensor, target: Sequence[Tensor]) -> list[Tensor]:
        """Each layer's distance at each of its pixels, [batch, height, width]."""
        layers = zip(self.embed(images, taps=len(target)), target, self.stages, strict=False)
        return [((ours - theirs).square() * block.linear[:, None, None]).sum(1) for ours, theirs, block in layers]

    def first_layer(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The input and the weight of the first convolution, with ImageNet's normalisation applied."""
        weight = self.stages[0].layers[0].weight
        shift, scale = (weight.new_tensor(values)[:, None, None] for values in (_SHIFT, _SCALE))
        if images.shape[1] == 3:
            return (images - shift) / scale, weight
        # Three equal channels fold into one. A plane of ones carries the shift, which keeps the zero padding exact.
        folded = torch.stack([(weight / scale).sum(1), (weight * -shift / scale).sum(1)], dim=1)
        return torch.cat([images, torch.ones_like(images)], dim=1), folded

    def _tapped(self, images: Tensor, taps: int) -> Iterator[Tensor]:
        if not 1 <= taps <= ALL_TAPS:
            raise ValueError(f"taps must be from 1 to {ALL_TAPS}, not {taps}")
        features, first_weight = self.first_layer(images)
        features = features.contiguous(memory_format=torch.channels_last)
        for index, block in enumerate(self.stages[:taps]):
            if index:
                features = F.max_pool2d(features, 2)
            for depth, layer in enumerate(block.layers):
                weight = layer.weight if index or depth else first_weight
                features = F.conv2d(features, weight, layer.bias, padding=1).relu_()
            yield features


def unit_length(features: Tensor) -> Tensor:
    """f / √(‖f‖² + ε) over the channels. With ε under the root, the gradient at a zero vector is finite."""
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    return features * (features.square().sum(1, keepdim=True) + NORM_EPSILON).rsqrt()


def images_per_pass(images: Tensor) -> int:
    """How many of these images go through VGG together, so that its memory does not grow with the batch."""
    pixels = CPU_PIXELS_PER_PASS if images.device.type == "cpu" else GPU_PIXELS_PER_PASS
    return max(1, pixels // (images.shape[2] * images.shape[3]))
