"""The residual discriminator."""

import math

from torch import Tensor, nn

from outlens.gans.base import GanConfig
from outlens.gans.layers import EqualisedConv, EqualisedLinear, append_batch_std
from outlens.hardware import channels_last, full_precision


class DownBlock(nn.Module):
    """(main + skip)/√2, at half the side. The block at the image's own side starts from pixels."""

    def __init__(self, side: int, config: GanConfig) -> None:
        super().__init__()
        inputs, outputs, clamp = config.width(side), config.width(side // 2), config.conv_clamp
        first, half = side == config.resolution, math.sqrt(0.5)
        self.fromrgb = EqualisedConv(config.channels, inputs, 1, activate=True, clamp=clamp) if first else None
        self.conv0 = EqualisedConv(inputs, inputs, 3, activate=True, clamp=clamp)
        self.conv1 = EqualisedConv(inputs, outputs, 3, activate=True, down=True, gain=half, clamp=clamp)
        self.skip = EqualisedConv(inputs, outputs, 1, bias=False, down=True, gain=half)

    def forward(self, x: Tensor) -> Tensor:
        if self.fromrgb is not None:
            x = self.fromrgb(channels_last(x))
        return self.conv1(self.conv0(x)) + self.skip(x)


class LastBlock(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        width = config.width(4)
        self.conv = EqualisedConv(width + 1, width, 3, activate=True, clamp=config.conv_clamp)
        self.fc = EqualisedLinear(width * 16, width, activate=True)
        self.out = EqualisedLinear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x.device):
            return self.out(self.fc(self.conv(append_batch_std(x.to(self.fc.weight.dtype))).flatten(1)))[:, 0]


class Discriminator(nn.Module):
    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        for side in reversed(config.sides[1:]):
            self.add_module(f"b{side}", DownBlock(side, config))
        self.b4 = LastBlock(config)

    def features(self, images: Tensor) -> Tensor:
        """The 4×4 map, which is the last that does not depend on the rest of the batch."""
        *blocks, _ = self.children()
        for block in blocks:
            images = block(images)
        return images

    def forward(self, images: Tensor) -> Tensor:
        """Logits [batch], high for real."""
        return self.b4(self.features(images))

    def layers(self) -> list[nn.Module]:
        """From the image side: fromRGB, then conv0, conv1 and skip of each block."""
        return [layer for block in self.children() for layer in block.children()]
