"""The encoder guesses one w. A w for each slot would draw anomalies too faithfully."""

from torch import Tensor, nn

from outlens.gans.base import GanConfig
from outlens.gans.layers import EqualisedConv, EqualisedLinear
from outlens.hardware import channels_last, full_precision


class Encoder(nn.Module):
    """Halves the side before each wide convolution, so that it costs less than half of the discriminator."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        layers, inputs = [], config.channels
        for side in reversed(config.sides[:-1]):
            width = config.width(side)
            layers.append(EqualisedConv(inputs, width, 3, activate=True, down=True))
            if side <= 16:
                layers.append(EqualisedConv(width, width, 3, activate=True))
            inputs = width
        self.convs = nn.Sequential(*layers)
        self.fc = EqualisedLinear(inputs * 16, 2 * config.latent_dim, activate=True)
        self.out = EqualisedLinear(2 * config.latent_dim, config.latent_dim)
        nn.init.zeros_(self.out.weight)

    def forward(self, images: Tensor) -> Tensor:
        """Offsets from the mean w, in units of one coordinate's deviation. They start at 0."""
        x = self.convs(channels_last(images))
        with full_precision(x.device):
            return self.out(self.fc(x.flatten(1).to(images.dtype)))
