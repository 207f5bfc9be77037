"""Where a volume's voxels lie in the patient. All positions are in millimetres, in DICOM's LPS axes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from outlens.errors import CaseError

MAX_VOXELS = 2**31
MAX_PLANE_PIXELS = 2**27
MAX_SLICES = 20_000

EVEN_TOLERANCE = 0.1
"""How far, in slices, a plane may lie from its place on an even grid. Scanners round positions to 0.1 mm."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

Vector = tuple[float, float, float]
Floats = NDArray[np.float64]


def check_size(slices: int, rows: int, columns: int) -> None:
    shape = f"{slices:,} × {rows:,} × {columns:,}"
    if min(slices, rows, columns) < 1:
        raise CaseError(f"The volume has no voxels: its shape is {shape}.")
    if slices > MAX_SLICES or rows * columns > MAX_PLANE_PIXELS or slices * rows * columns > MAX_VOXELS:
        raise CaseError(
            f"The volume of {shape} voxels is past the limits of {MAX_SLICES:,} slices, "
            f"{MAX_PLANE_PIXELS:,} pixels a slice and {MAX_VOXELS:,} voxels."
        )


def vector(values: ArrayLike) -> Vector:
    x, y, z = np.asarray(values, float).tolist()
    return x, y, z


@dataclass(frozen=True, kw_only=True)
class Grid:
    """A stack of parallel planes. Each has its own origin, which allows for gantry tilt and uneven gaps.

    Voxel [k, row, column] lies at origins[k] + row · down + column · across.

    Attributes:
        thickness: The step from a lone plane to where the next would be, along `normal`.
        placed: False where the source does not say how it lies in the patient, so that the axes are assumed.
        scaled: False where it does not give the size of a pixel either.
    """

    rows: int
    columns: int
    across: Vector
    down: Vector
    origins: tuple[Vector, ...]
    thickness: float = 1.0
    placed: bool = True
    scaled: bool = True

    def __post_init__(self) -> None:
        check_size(*self.shape)
        finite = np.isfinite([self.across, self.down, *self.origins]).all() and np.isfinite(self.thickness)
        if not finite or not np.cross(self.across, self.down).any() or not (self.gaps > 0).all() or not self.thickness:
            raise CaseError("The volume's geometry is invalid: a spacing or a direction is zero or not a number.")

    @classmethod
    def from_affine(cls, shape: tuple[int, int, int], affine: Floats, *, placed: bool = True) -> "Grid":
        """From [slices, rows, columns] and the matrix that takes (column, row, slice, 1) to LPS."""
        check_size(*shape)
        across, down, step, origin = affine[:3].T
        normal = np.cross(across, down)
        return cls(
            rows=shape[1],
            columns=shape[2],
            across=vector(across),
            down=vector(down),
            origins=tuple(vector(origin + index * step) for index in range(shape[0])),
            thickness=float(step @ normal / (np.linalg.norm(normal) or 1.0)),
            placed=placed,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins), self.rows, self.columns

    @cached_property
    def normal(self) -> Floats:
        normal = np.cross(self.across, self.down)
        return normal / np.linalg.norm(normal)

    @cached_property
    def depths(self) -> Floats:
        """Each plane's position along `normal`."""
        return np.array(self.origins) @ self.normal

    @property
    def gaps(self) -> Floats:
        return np.abs(np.diff(self.depths))

    @cached_property
    def affine(self) -> Floats:
        """(column, row, slice, 1) to LPS. It is sheared by a tilt, and exact at both ends of an uneven stack."""
        first, last = np.array(self.origins[0]), np.array(self.origins[-1])
        step = (last - first) / len(self.gaps) if len(self.gaps) else self.normal * self.thickness
        return np.vstack([np.column_stack([self.across, self.down, step, first]), [0, 0, 0, 1]])

    @cached_property
    def even(self) -> bool:
        """Whether `affine` holds for every plane."""
        step, first = self.affine[:3, 2], self.affine[:3, 3]
        expected = first + np.arange(len(self.origins))[:, None] * step
        return bool(np.linalg.norm(expected - self.origins, axis=1).max() <= EVEN_TOLERANCE * np.linalg.norm(step))

    @property
    def spacing(self) -> tuple[float | None, float | None, float | None]:
        """Between planes, rows and columns; None where there is no one answer."""
        if not self.scaled:
            return None, None, None
        between = float(self.gaps.mean()) if len(self.gaps) and self.even else None
        return between, float(np.linalg.norm(self.down)), float(np.linalg.norm(self.across))

    def position(self, plane: int, row: float, column: float) -> Floats:
        return np.array(self.origins[plane]) + row * np.array(self.down) + column * np.array(self.across)

    def in_plane(self, offsets: Floats) -> Floats:
        """The (column, row) of offsets [..., 3] from a plane's origin."""
        return offsets @ np.linalg.pinv(np.array([self.across, self.down]))

    def corners(self, plane: int) -> Floats:
        """The outer corners of a plane's pixels, [4, 3]."""
        rows, columns = (-0.5, self.rows - 0.5), (-0.5, self.columns - 0.5)
        return np.array([self.position(plane, row, column) for row in rows for column in columns])

    @cached_property
    def bounds(self) -> Floats:
        """The lowest and the highest corner of the box that holds every voxel, [2, 3]."""
        half = self.affine[:3, 2] / 2
        ends = np.vstack([self.corners(int(self.depths.argmin())), self.corners(int(self.depths.argmax()))])
        points = np.vstack([ends - half, ends + half])
        return np.array([points.min(axis=0), points.max(axis=0)])
