"""Building networks that are about to be overwritten: no random draws, and no more memory than their weights take.

PyTorch's `meta` device would do both, but its first random tensor imports the compiler, which takes seconds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from outlens.storage.description import DamageError

_DRAWS = (torch.randn, torch.rand)
_FACTORIES = (*_DRAWS, torch.empty, torch.zeros, torch.ones, torch.full)
_FILLS = ("uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "xavier_uniform_", "trunc_normal_")


class Unfilled(TorchFunctionMode):
    """Inside it, new tensors may hold `elements` values in all. Draws from the global generator are skipped."""

    def __init__(self, elements: int) -> None:
        super().__init__()
        self._left = elements

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _FACTORIES:
            self._left -= _elements(kwargs.get("size", args))
            if self._left < 0:
                raise DamageError("its settings describe larger networks than its weights hold")
        if kwargs.get("generator") is None:
            if func in _DRAWS:
                kwargs.pop("generator", None)
                return torch.empty(*args, **kwargs)
            if getattr(func, "__name__", "") in _FILLS:
                filled: Tensor = args[0] if args else kwargs["tensor"]
                return filled
        return func(*args, **kwargs)


def _elements(sizes: Sequence[Any]) -> int:
    """A factory takes its shape as one sequence, or as separate numbers."""
    return math.prod(sizes[0] if sizes and isinstance(sizes[0], Sequence) else sizes)
