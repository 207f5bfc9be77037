"""Batches of items to their component scores, maps and pictures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from outlens.errors import UsageError
from outlens.items.base import Maps
from outlens.model import Model
from outlens.progress import Progress, silent
from outlens.projection.base import ProjectorName
from outlens.projection.descent import CPU_GROUP
from outlens.results import Picture, Values
from outlens.scoring.reading import Piece

WORST_TILES = 12
PICTURE_BYTES_A_VOLUME = 128 * 2**20
_BATCH_PIXELS = 64 * 128 * 128
_SLIDE_MAP_SIDE = 8192


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Consecutive items of one case, measured. This is what a worker sends back, and what the journal keeps.

    Attributes:
        values: [items, columns], NaN for an item that could not be read.
        scores: The fused score of each, and `signals` the component that gave it.
        errors: Why an item has no score, by its index in the case.
        maps: By the item's index in the case.
    """

    start: int
    paths: list[str]
    places: Values
    in_mask: list[bool | None]
    values: Values
    scores: Values
    signals: list[str]
    errors: dict[int, str] = field(default_factory=dict)
    maps: dict[int, Maps] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)

    @property
    def stop(self) -> int:
        return self.start + len(self.paths)


@dataclass(frozen=True, kw_only=True)
class Measurer:
    model: Model
    projector: ProjectorName
    maps: bool
    pictures: bool

    @property
    def batch_size(self) -> int:
        """Small for the projectors that iterate, so that progress moves and a kill loses little."""
        most = {"encoder": 64, "refine": 32, "paper": CPU_GROUP}[self.projector]
        size = int(np.clip(_BATCH_PIXELS // self.model.preprocessing.size**2 // CPU_GROUP * CPU_GROUP, CPU_GROUP, most))
        return size if self.model.device.type == "cpu" else 8 * size

    def __call__(self, pieces: Sequence[Piece], progress: Progress = silent) -> list[Measured | str]:
        """Measure pieces in one batch. If that fails, each is tried alone, and one that fails gives its cause."""
        try:
            return list(self._measure(pieces, progress))
        except UsageError:
            raise
        except Exception as error:
            if len(pieces) == 1:
                return [pieces[0].job.cause(error)]
        return [self([piece])[0] for piece in pieces]

    def _measure(self, pieces: Sequence[Piece], progress: Progress) -> Iterable[Measured]:
        batch = [item for piece in pieces for item in piece.items]
        readable = {place: item.pixels for place, item in enumerate(batch) if item.pixels is not None}
        rows = {place: row for row, place in enumerate(readable)}
        values, maps, reconstructions = np.full((len(batch), len(self.model.columns)), np.nan), None, None
        if readable:
            found = self.model.measure(
                np.stack(list(readable.values())),
                projector=self.projector,
                maps=self.maps or self.pictures,
                reconstructions=self.pictures,
                progress=progress,
            )
            values[list(readable)] = np.stack([found.components[name] for name in self.model.columns], axis=1)
            maps, reconstructions = found.maps, found.reconstructions
        (scores, signals), sound = self.model.fusion(self.components(values)), self._is_sound(values)
        stop = 0
        for piece in pieces:
            job, items = piece.job, piece.items
            start, stop = stop, stop + len(items)
            measured = Measured(
                start=items[0].index,
                paths=[job.shown_path(item.path) for item in items],
                places=np.array([item.place for item in items], np.float64),
                in_mask=[item.in_mask for item in items],
                values=values[start:stop],
                scores=scores[start:stop],
                signals=signals[start:stop],
            )
            judged: list[int] = []
            for place, item in enumerate(items, start):
                if item.pixels is None:
                    measured.errors[item.index] = job.shown_text(item.error) or "It cannot be read."
                elif sound[place]:
                    judged.append(place)
                else:
                    measured.errors[item.index] = "The model gave a score that is not a finite number."
            if self.maps and maps is not None:
                tiles = len(piece.cut) if job.case.kind == "slide" and piece.cut is not None else 1
                measured.maps.update((batch[place].index, _coarsened(maps[rows[place]], tiles)) for place in judged)
            if maps is not None and reconstructions is not None:
                if job.case.kind == "slide" and len(judged) > WORST_TILES:
                    judged = sorted(judged, key=lambda place: -scores[place])[:WORST_TILES]
                # Copies, so that a picture that is kept does not keep its whole batch.
                measured.pictures.extend(
                    Picture(
                        item=batch[place].index,
                        pixels=readable[place],
                        reconstruction=reconstructions[rows[place]].copy(),
                        map=maps[rows[place]].copy(),
                    )
                    for place in judged
                )
            yield measured

    def components(self, values: Values) -> dict[str, Values]:
        return dict(zip(self.model.columns, values.T, strict=True))

    def _is_sound(self, values: Values) -> np.ndarray:
        """Whether every component that the verdict rests on is finite."""
        fusion, components = self.model.fusion, self.components(values)
        used = {fusion.anatomy, *(signal.name for signal in fusion.signals)}
        return np.asarray(np.isfinite([components[name] for name in used]).all(axis=0))


def _coarsened(item_map: Maps, tiles: int) -> Maps:
    """Max-pool a large slide's maps to twice its heat map's detail, which bounds the journal and the traffic."""
    side = math.ceil(_SLIDE_MAP_SIDE / math.sqrt(tiles))
    if side >= len(item_map):
        return item_map
    starts = np.arange(side) * len(item_map) // side
    return np.maximum.reduceat(np.maximum.reduceat(item_map, starts, axis=0), starts, axis=1)
