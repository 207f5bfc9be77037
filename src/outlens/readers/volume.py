"""A scan of any format: its geometry, and its values a plane at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.readers.cases import Case, Kind
from outlens.readers.geometry import Grid

Plane = NDArray[np.float32]

PADDING = -np.inf
"""What a pixel outside the scanner's field becomes for display."""

RADIOGRAPHS = frozenset({"CR", "DX", "RG"})


@dataclass(frozen=True, kw_only=True)
class VolumeCase(Case):
    """
    Attributes:
        modality: As DICOM names it, where the format has one.
        type_range: The lowest and highest value that the stored integers can stand for. None for floating point.
        uids: Those of the DICOM series and its images, by which a mask may refer to it.
        frame_of_reference: The UID of its DICOM coordinate system.
    """

    kind: ClassVar[Kind] = "volume"
    grid: Grid = field(repr=False)
    modality: str | None = None
    type_range: tuple[float, float] | None = None
    uids: frozenset[str] = field(default=frozenset(), repr=False)
    frame_of_reference: str = field(default="", repr=False)

    @property
    def eight_bit(self) -> bool:
        return self.type_range == (0, 255)

    @property
    def is_picture(self) -> bool:
        """Whether it is one DICOM image and no slice of a scan, as a radiograph is."""
        flat = self.modality in RADIOGRAPHS or not self.grid.placed
        return self.modality is not None and self.grid.shape[0] == 1 and flat

    @property
    def full_range(self) -> tuple[float, float] | None:
        """`type_range` where it runs from black to white: in 8 bits, and in a radiograph that states its depth."""
        if self.type_range is None:
            return None
        shallow = self.type_range[1] - self.type_range[0] < 2**16 - 1
        return self.type_range if self.eight_bit or (self.modality in RADIOGRAPHS and shallow) else None

    def planes(self, *, display: bool = False) -> Iterator[Plane]:
        """The planes of `grid` in order, after slope and intercept. Raises `CaseError` at the first bad one.

        Args:
            display: Make higher values always brighter, and turn padding into `PADDING`.
        """
        raise NotImplementedError

    def path_of(self, plane: int) -> str:
        """The file that holds a plane, as the user knows it."""
        return self.path

    def label_names(self) -> dict[int, str]:
        """The names that the file gives to its values, were it a mask."""
        return {}

    def holds_labels(self) -> bool:
        """Whether the values look like a mask's: small whole numbers, nearly all equal to their neighbours."""
        edges = 0
        try:
            for plane in self.planes():
                if plane.min() < 0 or (plane.max() > 1 and (plane % 1).any()):
                    return False
                edges += int(np.count_nonzero(np.diff(np.rint(plane))))
        except CaseError:
            return False
        return bool(edges < 0.1 * np.prod(self.grid.shape))

    def describe(self) -> dict[str, object]:
        """The facts that `inspect` shows. Reads every plane."""
        summaries = np.array([(plane.min(), plane.max(), plane.mean(dtype=np.float64)) for plane in self.planes()])
        return {
            "shape": list(self.grid.shape),
            "spacing_mm": [None if step is None else round(step, 6) for step in self.grid.spacing],
            "min": round(float(summaries[:, 0].min()), 4),
            "max": round(float(summaries[:, 1].max()), 4),
            "mean": round(float(summaries[:, 2].mean()), 4),
            "modality": self.modality,
        }


def finite(plane: NDArray) -> Plane:
    values = plane.astype(np.float32, copy=False)
    if plane.dtype.kind == "f" and not np.isfinite(values).all():
        raise CaseError("The volume holds NaN or infinite values.")
    return values


def range_of(dtype: np.dtype) -> tuple[float, float] | None:
    """The `type_range` of unscaled values of this type."""
    if dtype.kind not in "iuf":
        raise CaseError("The volume holds colours or complex numbers, and only grey volumes are read.")
    return None if dtype.kind == "f" else (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))


def three_axes(sizes: tuple[int, ...]) -> tuple[int, int, int]:
    """[slices, rows, columns] of a file's sizes, which start with the fastest axis."""
    if len(sizes) < 2 or any(size != 1 for size in sizes[3:]):
        shape = " × ".join(map(str, sizes))
        raise CaseError(f"The file's shape is {shape}, which is not one volume: save each volume in its own file.")
    columns, rows, slices = (*sizes, 1)[:3]
    return int(slices), int(rows), int(columns)
