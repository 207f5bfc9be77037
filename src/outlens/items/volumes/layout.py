"""The one orientation of all volumes: axial, from feet to head, anterior up, the patient's left on the right.

Only whole axes are swapped and flipped, so copies of a scan that are stored differently give identical pixels.
"""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.readers.geometry import Grid

MAX_RESLICED_ASPECT = 4.0
"""How far from square the pixels and the field of an axial slice may be, once cut from other planes."""
NOTED_DEGREES = 5.0

_PLANES = ("axial", "coronal", "sagittal")


class Layout:
    """How a grid's axes become [slices, rows, columns] along the patient's superior, posterior and left.

    Attributes:
        order: The stored axis that becomes each of these.
        plane: What the stored planes are nearest to: axial, coronal or sagittal.
        spacing: Of the rows and the columns of a slice, in millimetres.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        steps = grid.affine[2::-1, 2::-1].T  # A row for each stored axis; the columns are superior, posterior, left.
        lengths = np.linalg.norm(steps, axis=1)
        self._cosines = steps / lengths[:, None]
        order = max(permutations(range(3)), key=lambda order: np.abs(self._cosines[order, range(3)]).sum())
        self.plane = _PLANES[order.index(0)]
        # A lone coronal or sagittal plane has no axial slices, and stays as it is stored.
        self.lone = grid.shape[0] == 1 and self.plane != "axial"
        self.order = (0, 1, 2) if self.lone else order
        self._flips = () if self.lone else tuple(np.flatnonzero(self._cosines[order, range(3)] < 0).tolist())
        self.shape = tuple(grid.shape[axis] for axis in self.order)
        self.spacing = lengths[list(self.order[1:])]

    @property
    def resliced(self) -> bool:
        return self.order[0] != 0

    @property
    def square_shape(self) -> tuple[int, int]:
        """A slice's height and width with square pixels, of the finer of its two spacings."""
        height, width = np.rint(np.array(self.shape[1:]) * self.spacing / self.spacing.min())
        return int(height), int(width)

    def axial(self, stored: NDArray) -> NDArray:
        """A view of a stored array in the one orientation. Writing to it writes to `stored`."""
        return np.flip(stored.transpose(self.order), self._flips)

    def stored_index(self, item: int) -> int:
        """An item's index along the stored axis `order[0]`."""
        return self.shape[0] - 1 - item if 0 in self._flips else item

    def height_of(self, item: int) -> float:
        """How far toward the head the middle of a slice lies, in millimetres."""
        middle = (np.array(self.grid.shape) - 1) / 2
        middle[self.order[0]] = self.stored_index(item)
        if self.resliced:
            return float(self.grid.affine[2] @ [*middle[::-1], 1])
        return float(self.grid.position(int(middle[0]), middle[1], middle[2])[2])

    def check_reslicing(self) -> None:
        """Refuse coronal or sagittal planes from which no fair axial slice can be cut."""
        if not self.resliced:
            return
        field = np.array(self.shape[1:]) * self.spacing
        if not self.grid.even:
            cause = "are unevenly spaced"
        elif self.spacing.max() > MAX_RESLICED_ASPECT * self.spacing.min():
            cause = f"lie {self.grid.gaps.mean():.3g} mm apart"
        elif field.max() > MAX_RESLICED_ASPECT * field.min():
            cause = f"span only {field.min():.0f} mm"
        else:
            return
        raise CaseError(f"The scan is {self.plane} and its planes {cause}, so axial slices cannot be cut from it.")

    def notes(self) -> tuple[str, ...]:
        """What the user should know of this geometry."""
        grid, notes = self.grid, []
        if not grid.placed and grid.shape[0] > 1:
            notes.append("The scan does not state how it lies in the patient, so its slices are taken as stored.")
        if self.resliced:
            notes.append(f"Axial slices were cut from {self.plane} planes.")
        # The rows and columns of a slice, since a gantry tilt leaves the direction of the stack as it was.
        cosine = np.abs(self._cosines[self.order[1:], (1, 2)]).min()
        if not self.lone and (degrees := np.degrees(np.arccos(min(cosine, 1.0)))) > NOTED_DEGREES:
            notes.append(f"The slices are tilted by {degrees:.1f}°, and are judged as they were acquired.")
        if not grid.even:
            notes.append(
                f"The slices lie {grid.gaps.min():.3g} to {grid.gaps.max():.3g} mm apart, so some may be missing."
            )
        return tuple(notes)
