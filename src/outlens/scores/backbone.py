"""A frozen, pretrained network that describes images at a fine and a coarse scale."""

import math
import re
from typing import Any, Self, cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from outlens import weights
from outlens.errors import UsageError
from outlens.gans.layers import pixel_norm
from outlens.scores import resnet

DEFAULT_BACKBONE = "resnet18.a1_in1k"
_PLAIN_NAME = re.compile(r"[\w.-]+")
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Backbone(nn.Module):
    """Any timm architecture that has feature maps. Called on two batches, it gives their perceptual distance."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: int, network: nn.Module | None = None) -> None:
        super().__init__()
        # A name with a source, such as hf-hub:, would make loading a model read from the network.
        if not _PLAIN_NAME.fullmatch(name):
            raise UsageError(f"{name!r} is not the name of a timm architecture.")
        self.name, architecture = name, name.partition(".")[0]
        self._side: int | None = None
        if architecture == "resnet18":
            self.network, self.widths = network or resnet.ResNetTrunk(), resnet.WIDTHS
        else:
            self.network = network or _timm_network(architecture, size, pretrained=False)
            self.widths = tuple(cast(Any, self.network).feature_info.channels())
            self._side = _transformer_side(cast(Any, self.network).feature_info.reduction(), size)
        self.register_buffer("mean", torch.tensor(_IMAGENET[0]))
        self.register_buffer("deviation", torch.tensor(_IMAGENET[1]))
        cast(Any, self).to(memory_format=torch.channels_last).eval().requires_grad_(False)

    @classmethod
    def pretrained(cls, name: str, size: int) -> Self:
        """`name` is timm's, such as `convnext_tiny.fb_in22k`, `hf-hub:owner/model` or `local-dir:folder`."""
        if name.startswith("resnet18."):
            return cls(name, size, resnet.ResNetTrunk().fill(load_file(weights.fetch(f"timm/{name}"))))
        network = _timm_network(name, size, pretrained=True)
        stated = cast(Any, network).pretrained_cfg
        if stated["architecture"] == "resnet18":
            network = resnet.ResNetTrunk().fill(network.state_dict())
        backbone = cls(name if _PLAIN_NAME.fullmatch(name) else stated["architecture"], size, network)
        backbone.mean[:], backbone.deviation[:] = torch.tensor(stated["mean"]), torch.tensor(stated["std"])
        _check_usable(backbone, name, size)
        return backbone

    def features(self, images: Tensor) -> list[Tensor]:
        """Of grey or colour images in [-1, 1]."""
        mean, deviation = (
            self.mean.view(images.shape[1], -1, 1).mean(1, keepdim=True),
            self.deviation.view(images.shape[1], -1, 1).mean(1, keepdim=True),
        )
        return self.of_standardised(((images + 1) / 2 - mean) / deviation)

    def of_standardised(self, images: Tensor, scales: int = 2) -> list[Tensor]:
        """The first `scales` maps of images whose values already have about mean 0 and deviation 1."""
        if self._side not in (None, images.shape[-1]):
            images = functional.interpolate(images, self._side, mode="bilinear")
        own = isinstance(self.network, resnet.ResNetTrunk)
        found = self.network(images, scales) if own else self.network(images.expand(-1, 3, -1, -1))
        return [maps.float() for maps in found[:scales]]

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        pairs = zip(self.features(first), self.features(second), strict=True)
        return torch.stack([(pixel_norm(a) - pixel_norm(b)).square().mean((1, 2, 3)) for a, b in pairs]).sum(0)


def _transformer_side(strides: list[int], size: int) -> int | None:
    """A transformer takes one size, and would not see what is left over from its last whole patch."""
    return math.ceil(size / strides[0]) * strides[0] if len(set(strides)) == 1 else None


def _check_usable(backbone: Backbone, name: str, size: int) -> None:
    """Before a fit, and not after it: the maps are as expected, and a saved model can build the same network."""
    probe = torch.linspace(-1, 1, 3 * size**2).view(1, 3, size, size)
    try:
        maps = backbone.features(probe)
    except (AssertionError, RuntimeError) as error:
        raise UsageError(f"The backbone {name!r} cannot take images of {size} pixels.") from error
    if len(maps) != 2 or tuple(part.shape[1] for part in maps) != backbone.widths:
        raise UsageError(f"The backbone {name!r} does not give two feature maps with their channels first.")
    if name != backbone.name:
        rebuilt = Backbone(backbone.name, size)
        try:
            rebuilt.load_state_dict(backbone.state_dict())
            torch.testing.assert_close(rebuilt.features(probe), maps, rtol=1e-3, atol=1e-3)
        except (AssertionError, RuntimeError) as error:
            raise UsageError(
                f"The backbone {name!r} differs from timm's own {backbone.name}, so a saved model could not rebuild it."
            ) from error


def _timm_network(name: str, size: int, *, pretrained: bool) -> nn.Module:
    """A convolutional network's maps at strides 4 and 8, or a transformer's halfway and three quarters along."""
    import timm

    try:
        whole = timm.create_model(name, pretrained=pretrained, features_only=True)
        strides = [stage["reduction"] for stage in cast(Any, whole).feature_info.info]
        options: dict[str, Any] = {}
        if side := _transformer_side(strides, size):
            taps, options = [len(strides) // 2 - 1, len(strides) * 3 // 4 - 1], {"img_size": side}
        else:
            taps = [index for index, stride in enumerate(strides) if stride >= 4][:2]
        return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=taps, **options)
    except Exception as error:  # timm and the hub's client raise many kinds.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        advice = " With no network, run `outlens fetch --backbone` beforehand." if pretrained else ""
        raise UsageError(f"timm cannot make feature maps from the backbone {name!r} ({cause}).{advice}") from error
