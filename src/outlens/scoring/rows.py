"""A case's item results, held as columns: a slide may have a million tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import NDArray

from outlens.results import ItemResult, Values


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ItemRows(Sequence[ItemResult]):
    """Reads as a tuple of `ItemResult`. `scores` is NaN, and `flags` means nothing, where an item is in `errors`."""

    columns: tuple[str, ...]
    paths: list[str]
    places: Values
    values: Values
    scores: Values
    signals: list[str]
    counted: NDArray[np.bool_]
    p_values: Values | None
    flags: NDArray[np.bool_] | None
    errors: dict[int, str]

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[ItemResult]:
        return map(self._row, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> ItemResult: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[ItemResult, ...]: ...
    def __getitem__(self, index: int | slice) -> ItemResult | tuple[ItemResult, ...]:
        indices = range(len(self))
        return tuple(map(self._row, indices[index])) if isinstance(index, slice) else self._row(indices[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"<{len(self)} items>"

    def _row(self, index: int) -> ItemResult:
        judged = index not in self.errors
        return ItemResult(
            path=self.paths[index],
            item=index,
            score=float(self.scores[index]) if judged else None,
            p_value=float(self.p_values[index]) if judged and self.p_values is not None else None,
            flagged=bool(self.flags[index]) if judged and self.flags is not None else None,
            components=dict(zip(self.columns, self.values[index].tolist(), strict=True)) if judged else {},
            signal=self.signals[index],
            counted=bool(self.counted[index]),
            place=tuple(self.places[index].tolist()),
            error=self.errors.get(index, ""),
        )
