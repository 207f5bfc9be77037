"""The processes that `torchrun` starts. Each function does the obvious thing when there is only one."""

import atexit
import os
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")

# The others wait while the first process reads the data or calibrates. torchrun ends them if it dies.
_PATIENCE = timedelta(days=1)


def join(device: torch.device) -> torch.device:
    """Join torchrun's group, if this process is one of several, and return the device that is its own."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return device


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    """0 for the process that writes files. Known from torchrun's environment even before `join`."""
    return int(os.environ.get("RANK", "0")) if int(os.environ.get("WORLD_SIZE", "1")) > 1 else 0


def mean(value: Tensor) -> Tensor:
    """The mean of a tensor over the processes, without a gradient."""
    if count() == 1:
        return value.detach()
    total = value.detach().clone()
    distributed.all_reduce(total)
    return total / count()


def agree(value: T) -> T:
    """The first process's value, for decisions that hang on a clock or a file."""
    box = [value]
    if count() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def copy_from_first(module: nn.Module) -> None:
    if count() > 1:
        for tensor in module.state_dict().values():
            received = tensor.contiguous()
            distributed.broadcast(received, 0)
            tensor.copy_(received)
