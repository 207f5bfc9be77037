"""The stream of real images. What lies at each place in it follows from the seed alone."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from outlens.errors import UsageError
from outlens.gans.resampling import resize
from outlens.training import processes


class Batches:
    """Shuffles anew for each pass, and reads the next batch while the present one is in use."""

    def __init__(
        self,
        images: NDArray[np.uint8],
        *,
        resolution: int,
        seed: int,
        device: torch.device,
        portion: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        first, last = (round(edge * len(images)) for edge in portion)
        first = min(first, len(images) - 1)
        self._members = np.random.default_rng(seed).permutation(len(images))[first : max(last, first + 1)]
        self._images, self._resolution, self._seed, self._device = images, resolution, seed, device
        self._pass, self._order = -1, self._members
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="outlens-batches")
        self._ahead: dict[tuple[int, int], Future[Tensor]] = {}

    def take(self, start: int, count: int) -> Tensor:
        """This process's part of `count` images from place `start`, in [-1, 1] at the GAN's resolution."""
        if count % processes.count():
            raise UsageError(f"A batch of {count} cannot be shared evenly among {processes.count()} processes.")
        pending = self._ahead.get((start, count)) or self._reader.submit(self._read, start, count)
        self._ahead = {(start + count, count): self._reader.submit(self._read, start + count, count)}
        return resize(pending.result().to(self._device, non_blocking=True) / 127.5 - 1, self._resolution)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _read(self, start: int, count: int) -> Tensor:
        places = range(start + processes.rank(), start + count, processes.count())
        batch = torch.from_numpy(np.stack([self._images[self._index(place)] for place in places]))
        if self._device.type != "cuda":
            return batch
        with torch.cuda.device(self._device):
            return batch.pin_memory()

    def _index(self, place: int) -> int:
        number, offset = divmod(place, len(self._members))
        if number != self._pass:
            self._pass, self._order = number, np.random.default_rng((self._seed, number + 1)).permutation(self._members)
        return int(self._order[offset])
