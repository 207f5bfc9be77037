"""What depends on the machine: the device, the precision, and a batch that fits its memory."""

import ctypes
import logging
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from outlens.errors import OutlensError, UsageError
from outlens.training.recipe import Precision

T = TypeVar("T")
log = logging.getLogger("outlens")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str | torch.device | None = "auto") -> torch.device:
    """`auto` is CUDA where there is one, and else the CPU."""
    text = str(name or "auto")
    if text == "auto":
        text = "cuda" if torch.cuda.is_available() else "cpu"
    if text == "cpu":
        return torch.device(text)
    count = torch.cuda.device_count()
    if text in [f"cuda:{index}" for index in range(count)] or (text == "cuda" and count):
        return torch.device(text)
    if text.startswith("cuda"):
        raise UsageError(f"There is no device {text!r}: PyTorch finds {count} CUDA devices here.")
    raise UsageError(f"The device must be auto, cpu, cuda or cuda:N, not {text!r}.")


def autocast(device: torch.device, precision: Precision = "auto") -> torch.autocast:
    """Run convolutions in bf16 if asked to, or, under `auto`, where the hardware has it."""
    enabled = precision == "bf16" or (precision == "auto" and has_bf16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def has_bf16(device: torch.device) -> bool:
    """Without emulation, which is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def full_precision(device: torch.device) -> torch.autocast:
    """Leave autocast, for the small sums that bf16 would spoil."""
    return torch.autocast(device.type, enabled=False)


def without_tf32(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN's convolutions otherwise keep 10 bits of each operand, which is enough to turn a few verdicts."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if device.type == "cuda" else nullcontext()


def channels_last(images: Tensor) -> Tensor:
    """As `contiguous(memory_format=channels_last)`, which leaves a grey image's strides, and so what follows, alone."""
    pixels = images.permute(0, 2, 3, 1)
    return pixels.flatten().view(pixels.shape).permute(0, 3, 1, 2)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x·weightᵀ + bias, with no gradient. On AMD's processors oneDNN is twice as fast at it as MKL."""
    both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    with full_precision(x.device):
        if both and x.is_cpu and x.dtype == torch.float32:
            return functional.linear(x.to_mkldnn(), weight.contiguous(), bias.contiguous()).to_dense()
        return functional.linear(x, weight, bias)


def keep_freed_memory() -> None:
    """Have glibc keep up to 256 MB of freed memory, from now on, and not fault each step's maps in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


class BatchLimit:
    """The most images to take at once. It halves when a GPU's memory runs out, and stays there."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(self, work: Callable[[int], T]) -> T:
        """Call `work(size)`, and again with a smaller size for as long as it runs out of memory."""
        while True:
            try:
                return work(self.size)
            except torch.OutOfMemoryError as error:
                if self.size == 1:
                    raise OutlensError("The device runs out of memory even on one image at a time.") from error
            # Only here, past the handler, has the traceback let go of the failed attempt's tensors.
            torch.cuda.empty_cache()
            self.size //= 2
            log.warning("Out of memory: going on with %d images at a time.", self.size)
