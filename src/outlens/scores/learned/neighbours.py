"""The distance from an image's descriptors to the nearest normal ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from outlens.hardware import linear
from outlens.scores.learned.base import Remembered, smooth
from outlens.scores.learned.descriptors import Sight

_VECTORS_FOR_AXES = 20_000
_GROUP = 16
_DISTANCES_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}


@dataclass(frozen=True, kw_only=True)
class Search:
    """
    Attributes:
        describe: Gives descriptors at a side.
        length: Their length, from the backbone's two widths and the images' channels.
        stride: The pixels from one descriptor to the next. None gives the whole image one.
        regions: The image is a grid of this many regions a side, and each is compared with normal descriptors from
            it and its rim. With 1, place does not matter.
        axes: How many principal axes are kept. None keeps the descriptors whole.
        bank: The most normal descriptors that a region keeps.
        relative: Divide by the neighbours' distance from the normals' mean. Normals lie sparser further out, so
            fat and glass would otherwise outscore an anomaly amid dense tissue.
        top: The share of the places, from the highest, that make the value.
        smoothed: Average neighbouring distances, which favours a broad change over a small one.
    """

    describe: Callable[[Sight, int], Tensor]
    length: Callable[[int, int, int], int]
    stride: int | None = None
    regions: int = 1
    axes: int | None = None
    bank: int = 4096
    neighbours: int
    relative: bool = False
    top: float = 1.0
    smoothed: bool = False


class Neighbours(Remembered):
    """Each region draws its bank apart from the others, so no image can be put together from a model."""

    mean: Tensor
    axes: Tensor
    bank: Tensor

    def __init__(self, search: Search, *, size: int, channels: int, widths: tuple[int, ...], normals: int) -> None:
        side = 1 if search.stride is None else size // search.stride
        length = search.length(widths[0], widths[1], channels)
        super().__init__(side, search.top, length)
        self.search = search
        self._regions = max(count for count in range(1, search.regions + 1) if side % count == 0)
        kept = 0 if search.axes is None else min(search.axes, length)
        self.register_buffer("mean", torch.zeros(length))
        self.register_buffer("axes", torch.zeros(length, kept))
        self.register_buffer("bank", torch.zeros(self._regions**2, self._bank_size(normals), kept or length))

    def describe(self, sight: Sight) -> Tensor:
        return self.search.describe(sight, self.side).permute(0, 2, 3, 1)

    def compare(self, descriptors: Tensor) -> Tensor:
        return self._distances(self._reduce(descriptors))

    def learn(self, descriptors: Tensor, patient: Tensor, rng: torch.Generator) -> Tensor:
        device = self.mean.device
        vectors = descriptors.flatten(0, 2)
        sample = vectors[torch.randperm(len(vectors), generator=rng)[:_VECTORS_FOR_AXES]].to(device, torch.float32)
        self.mean = sample.mean(0)
        if self.search.axes is not None:
            self.axes = _principal_axes(sample - self.mean, self.axes.shape[1])
        reduced = torch.cat([self._reduce(part.to(device, torch.float32)) for part in descriptors.split(64)])
        owners = self._fill_bank(reduced, patient.to(device), rng)
        parts = zip(reduced.split(64), patient.to(device).split(64), strict=True)
        differences = torch.cat([self._distances(part, owners, whose) for part, whose in parts])
        self.learn_scale(differences, by_place=self._regions > 1)
        return differences

    def _bank_size(self, normals: int) -> int:
        return min(self.search.bank, normals * (self.side // self._regions) ** 2)

    def _reduce(self, descriptors: Tensor) -> Tensor:
        centred = descriptors - self.mean
        return centred if self.search.axes is None else centred @ self.axes

    def _fill_bank(self, reduced: Tensor, patient: Tensor, rng: torch.Generator) -> Tensor:
        """Returns each entry's patient."""
        step, size = self.side // self._regions, self._bank_size(len(reduced))
        spans = [slice(max(start - 1, 0), start + step + 1) for start in range(0, self.side, step)]
        banks, owners = [], []
        for rows in spans:
            for columns in spans:
                near = reduced[:, rows, columns].flatten(1, 2)
                drawn = torch.randperm(near.shape[0] * near.shape[1], generator=rng)[:size].to(near.device)
                banks.append(near.flatten(0, 1)[drawn])
                owners.append(patient[drawn // near.shape[1]])
        self.bank = torch.stack(banks)
        return torch.stack(owners)

    def _distances(self, reduced: Tensor, owners: Tensor | None = None, patient: Tensor | None = None) -> Tensor:
        """The mean distance to the nearest entries, leaving out those of each image's own patient if it is given."""
        regions, step, batch = self._regions, self.side // self._regions, len(reduced)
        queries = reduced.reshape(batch, regions, step, regions, step, -1).permute(1, 3, 0, 2, 4, 5).flatten(2, 4)
        whose = None if patient is None else patient.repeat_interleave(step**2)
        rows = max(1, _DISTANCES_AT_ONCE[reduced.device.type] // self.bank.shape[1])
        found = []
        for region, (bank, asked) in enumerate(zip(self.bank, queries.flatten(0, 1), strict=True)):
            radii = torch.linalg.vector_norm(bank, dim=1)
            for start in range(0, len(asked), rows):
                part = asked[start : start + rows]
                squares = linear(-2 * part, bank, radii.square())
                if owners is not None and whose is not None:
                    squares.masked_fill_(whose[start : start + rows, None] == owners[region], torch.inf)
                found.append(self._mean_of_nearest(squares, part, radii))
        maps = torch.cat(found).view(regions, regions, batch, step, step)
        maps = maps.permute(2, 0, 3, 1, 4).reshape(batch, 1, self.side, self.side)
        return (smooth(maps) if self.search.smoothed else maps)[:, 0]

    def _mean_of_nearest(self, squares: Tensor, queries: Tensor, radii: Tensor) -> Tensor:
        """`squares` lacks each query's own ‖q‖², which does not change who is nearest."""
        count = min(self.search.neighbours, squares.shape[1])
        if count == 1 and not self.search.relative:
            nearest, unit = squares.amin(1, keepdim=True), radii.new_ones(())
        else:
            nearest, which = smallest(squares, count)
            unit = radii[which].mean(1) + 1e-6 if self.search.relative else radii.new_ones(())
        distances = (nearest + queries.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
        return distances.masked_fill(distances.isinf(), torch.nan).nanmean(1) / unit


def smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, unsorted. The smallest of a row lie in the `count` groups with the lowest minima, which are quick."""
    rows, length = values.shape
    if length % _GROUP or length < 2 * _GROUP * count:
        return values.topk(count, largest=False, sorted=False)
    groups, starts = values.view(rows, _GROUP, -1), torch.arange(0, length, length // _GROUP, device=values.device)
    candidates = (_lowest(groups.amin(1), count)[:, None] + starts[:, None]).flatten(1)
    which = candidates.gather(1, _lowest(values.gather(1, candidates), count))
    return values.gather(1, which), which


def _lowest(values: Tensor, count: int) -> Tensor:
    if values.device.type != "cpu":
        return values.topk(count, largest=False, sorted=False).indices
    return torch.from_numpy(np.argpartition(values.numpy(), count - 1)[:, :count])  # NumPy's is vectorised.


def _principal_axes(centred: Tensor, count: int) -> Tensor:
    return torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -count:].contiguous()
