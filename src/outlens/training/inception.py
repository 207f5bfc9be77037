"""The network behind published FID values: `inception-2015-12-05`, from a weights file that the user supplies."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from outlens.errors import UsageError

WEIGHTS_NAME = "pt_inception-2015-12-05-6726825d.pth"

# Where that network pools differently from the usual Inception v3.
_MEAN = partial(F.avg_pool2d, kernel_size=3, stride=1, padding=1, count_include_pad=False)
_POOLS: dict[str, Callable[[Tensor], Tensor]] = {
    **{f"Mixed_{block}": _MEAN for block in ("5b", "5c", "5d", "6b", "6c", "6d", "6e", "7b")},
    "Mixed_7c": partial(F.max_pool2d, kernel_size=3, stride=1, padding=1),
}


class FidInception(nn.Module):
    """Images in [-1, 1], grey or RGB, to 2,048 pooled features."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        import timm

        self.network = timm.create_model("inception_v3", num_classes=1008)
        try:
            self.network.load_state_dict(dict(torch.load(weights, map_location="cpu", weights_only=True)))
        except OSError as error:
            raise UsageError(f"{weights} cannot be opened: {error.strerror}.") from error
        except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{weights} does not hold FID's Inception weights, {WEIGHTS_NAME}.") from error
        self.network.fc = nn.Identity()
        for name, pool in _POOLS.items():
            _replace_pool(self.network.get_submodule(name), pool)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(F.interpolate(images, (299, 299), mode="bilinear").expand(-1, 3, -1, -1))


def _replace_pool(block: nn.Module, pool: Callable[[Tensor], Tensor]) -> None:
    """Feed the block's pooling branch `pool(input)`. timm pools in `forward`, where there is no layer to swap."""
    held: list[Tensor] = []
    block.register_forward_pre_hook(lambda _, inputs: held.append(inputs[0]))
    block.get_submodule("branch_pool").register_forward_pre_hook(lambda _, inputs: pool(held.pop()))
