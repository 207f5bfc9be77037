"""One optimiser update, the same on any number of processes and in any amount of memory."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from outlens.errors import OutlensError
from outlens.hardware import BatchLimit, autocast
from outlens.training import processes
from outlens.training.recipe import Recipe

Loss = Callable[..., dict[str, Tensor]]
"""Takes a part of each batch, and returns means over that part. The one named `loss` is minimised."""

_GRADIENT_LIMIT = 1e5


def adam(
    parameters: Iterable[nn.Parameter], *, lr: float, betas: tuple[float, float], lazy_interval: int | None = None
) -> torch.optim.Adam:
    """Adam. With a penalty every k steps, lr·c and β^c for c = k/(k+1) make up for the extra updates."""
    c = lazy_interval / (lazy_interval + 1) if lazy_interval else 1.0
    return torch.optim.Adam(parameters, lr=lr * c, betas=(betas[0] ** c, betas[1] ** c), eps=1e-8, fused=True)


class _Objective(nn.Module):
    """Shows an optimiser's parameters and any loss on them to DistributedDataParallel as one module."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, loss: Loss, parts: tuple[Tensor, ...]) -> dict[str, Tensor]:
        return {name: value if name == "loss" else value.detach() for name, value in loss(*parts).items()}


class Descent:
    """Updates its optimisers' parameters, and no others, so no network needs freezing for another's step.

    It adds autocast, gradient accumulation, the back-off when memory runs out, and the mean over processes.

        descend = Descent(optimizer, recipe)
        numbers = descend(lambda real: {"loss": (network(real) - real).square().mean()}, real)
    """

    def __init__(self, optimizer: Optimizer | Sequence[Optimizer], recipe: Recipe) -> None:
        self._optimizers = [optimizer] if isinstance(optimizer, Optimizer) else optimizer
        groups = [group for each in self._optimizers for group in each.param_groups]
        self._precision = recipe.precision
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self._micro_batch = recipe.micro_batch
        self._objective: nn.Module = _Objective(self._parameters)

    def __call__(self, loss: Loss, *batches: Tensor) -> dict[str, Tensor]:
        """Take one step on batches of equal length. Returns the loss's numbers, averaged over all processes."""
        size = min(self._micro_batch or len(batches[0]), len(batches[0]))
        if processes.count() > 1:
            numbers = self._accumulate_together(loss, batches, size)
        else:
            limit = BatchLimit(size)
            numbers = limit.run(lambda size: self._accumulate(loss, batches, size))
            if limit.size < size:
                self._micro_batch = limit.size
        for parameter in self._parameters:
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(nan=0.0, posinf=_GRADIENT_LIMIT, neginf=-_GRADIENT_LIMIT)
        for optimizer in self._optimizers:
            optimizer.step()
        return {name: processes.mean(value) for name, value in numbers.items()}

    def _accumulate_together(self, loss: Loss, batches: tuple[Tensor, ...], size: int) -> dict[str, Tensor]:
        if not isinstance(self._objective, DistributedDataParallel):
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=True)
        try:
            return self._accumulate(loss, batches, size)
        except torch.OutOfMemoryError as error:
            # One process cannot start a step again while the others wait for its gradients.
            raise OutlensError(f"A GPU runs out of memory on {size} images: give a smaller --micro-batch.") from error

    def _accumulate(self, loss: Loss, batches: tuple[Tensor, ...], size: int) -> dict[str, Tensor]:
        for optimizer in self._optimizers:
            optimizer.zero_grad()
        objective, total = self._objective, len(batches[0])
        numbers: dict[str, Tensor] = {}
        for start in range(0, total, size):
            parts = tuple(batch[start : start + size] for batch in batches)
            weight = len(parts[0]) / total
            more = start + size < total
            with objective.no_sync() if more and isinstance(objective, DistributedDataParallel) else nullcontext():
                with autocast(parts[0].device, self._precision):
                    values = objective(loss, parts)
                (values["loss"] * weight).backward(inputs=[p for p in self._parameters if p.requires_grad])
            for name, value in values.items():
                numbers[name] = numbers.get(name, 0) + value.detach().float() * weight
        return numbers
