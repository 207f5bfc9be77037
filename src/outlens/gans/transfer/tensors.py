"""Tensors out of the inert records of a pickle. The data of each is a further pickle, read the same way."""

import io
from typing import Any

import numpy as np
import torch
from torch import Tensor

from outlens.gans.transfer.inert import Call, Name, PickleError, entries, read_inert

PARAMETER = "torch._utils._rebuild_parameter"
TENSOR = "torch._utils._rebuild_tensor_v2"
STORAGE = "torch.storage._load_from_bytes"

_MAGIC = 119547037146038801333356
_DTYPES = {"torch.FloatStorage": "<f4", "torch.HalfStorage": "<f2", "torch.DoubleStorage": "<f8"}


def read_tensor(record: Any) -> Tensor:
    """A float32 copy of a tensor or a parameter. It is never larger than its storage in the file."""
    match record:
        case Call(name=name, args=(inner, *_)) if name == PARAMETER:
            record = inner
    match record:
        case Call(
            name=name,
            args=(Call(name=loader, args=(bytes(raw),)), int(offset), tuple(size), tuple(stride), *_),
        ) if (name, loader) == (TENSOR, STORAGE):
            values = _read_storage(raw)
        case _:
            raise PickleError("a weight is not a tensor")
    numbers = (offset, *size, *stride)
    if len(size) != len(stride) or len(size) > 4 or not all(type(n) is int and 0 <= n < 2**31 for n in numbers):
        raise PickleError("a tensor has an impossible shape")
    last = offset + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
    if not 0 < np.prod(size, dtype=object) <= len(values) or last >= len(values):
        raise PickleError("a tensor reaches outside its data")
    view = np.lib.stride_tricks.as_strided(values[offset:], size, [step * values.itemsize for step in stride])
    return torch.from_numpy(view.copy()).float()


def _read_storage(raw: bytes) -> np.ndarray:
    """Five pickles (magic, version, system, storage, keys), an 8-byte count, and the values."""
    stream = io.BytesIO(raw)
    magic, _, system, storage, _ = (read_inert(stream, _DTYPES) for _ in range(5))
    match storage:
        case ("storage", Name(dotted=kind), *_) if magic == _MAGIC and entries(system).get("little_endian") is True:
            dtype = np.dtype(_DTYPES[kind])
        case _:
            raise PickleError("a tensor's data is not in PyTorch's little-endian format")
    count = int.from_bytes(stream.read(8), "little")
    if count * dtype.itemsize != len(raw) - stream.tell():
        raise PickleError("a tensor's data is not as long as it says")
    return np.frombuffer(raw, dtype, count, stream.tell())
