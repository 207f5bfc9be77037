"""The gradient that a penalty is taken on: R1, path length and WGAN-GP's.

PyTorch writes the second derivative of a convolution as a convolution whose kernel is a whole feature map, which is
very slow. Here the first derivative is an ordinary transposed convolution, so the second is an ordinary backward pass.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from outlens.hardware import full_precision

Pair = int | Sequence[int]


def slope(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """∂(Σ function(inputs))/∂inputs, which can be differentiated once more. No kernel may depend on `inputs`."""
    with _TwiceDifferentiable():
        total = function(inputs).sum()
    return torch.autograd.grad(total, inputs, create_graph=True)[0]


class _TwiceDifferentiable(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in (torch.conv2d, torch.conv_transpose2d) and torch.is_grad_enabled():
            return _convolve(func, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


def _convolve(
    original: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    *rest: object,
    **others: object,
) -> Tensor:
    transposed = original is torch.conv_transpose2d
    # `nn.Conv2d` spells out its dilation and groups. Anything rarer is left to PyTorch.
    if others or rest not in ((), ((1, 1), 1)):
        return original(x, weight, bias, stride, padding, *rest, **others)
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    y = _Convolution.apply(x.to(dtype), weight.to(dtype), _pair(stride), _pair(padding), transposed)
    return y if bias is None else y + bias.to(dtype)[:, None, None]


def _pair(value: Pair) -> Sequence[int]:
    return (value, value) if isinstance(value, int) else value


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, stride: Sequence[int], padding: Sequence[int], transposed: bool
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = (stride, padding, (1, 1), transposed, (0, 0), 1)
        return torch.convolution(x, weight, None, *ctx.geometry)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (x, weight) = upstream, ctx.saved_tensors
        stride, padding, dilation, transposed, *_ = ctx.geometry
        with full_precision(x.device):
            if not torch.is_grad_enabled():
                wanted = (*ctx.needs_input_grad[:2], False)
                found = torch.ops.aten.convolution_backward(gradient, x, weight, None, *ctx.geometry, wanted)
                return *found[:2], None, None, None
            # This is `slope`, which wants no gradient for the weights. A stride may have left the last pixels unused.
            sides = zip(x.shape[2:], weight.shape[2:], stride, padding, strict=True)
            unused = [0 if transposed else (side + 2 * pad - kernel) % step for side, kernel, step, pad in sides]
            back = torch.convolution(gradient, weight, None, stride, padding, dilation, not transposed, unused, 1)
        return back, None, None, None, None
