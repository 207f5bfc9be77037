"""A volume as axial slices, windowed as the model was fitted."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.items.base import Canvas, Cut, CutOptions, Item, Pixels
from outlens.items.framing import Frame, frame_plane, resize
from outlens.items.preprocessing import Preprocessing
from outlens.items.volumes.canvas import VolumeCanvas
from outlens.items.volumes.layout import Layout
from outlens.items.volumes.values import check_kind, read_levels
from outlens.readers.geometry import check_size
from outlens.readers.masks.matching import find_organ
from outlens.readers.volume import VolumeCase


class VolumeCut(Cut):
    """Reads the whole scan as it opens, so that one bad slice fails the case. It keeps a byte a voxel."""

    def __init__(self, case: VolumeCase, preprocessing: Preprocessing, options: CutOptions) -> None:
        check_kind(case, preprocessing)
        self._case = case
        self._preprocessing = preprocessing
        self._layout = layout = Layout(case.grid)
        if layout.lone and preprocessing.expected_modality == "CT":
            raise CaseError(f"The scan is a single {layout.plane} plane, and the model judges axial slices.")
        layout.check_reslicing()
        check_size(1, *layout.square_shape)
        levels, notes = read_levels(case, preprocessing)
        self.notes = layout.notes() + notes
        self._slices = layout.axial(levels)
        self._frames: dict[int, Frame] = {}
        self._in_mask: NDArray[np.bool_] | None = None
        if options.masks is not None:
            organ, notes = find_organ(case, options.masks, options.label)
            self._in_mask = organ.held_by(case.grid, layout.order[0])
            self.notes += notes

    def __len__(self) -> int:
        return len(self._slices)

    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Item]:
        case, layout = self._case, self._layout
        for index in range(len(self))[start:stop]:
            yield Item(
                index=index,
                path=case.path if layout.resliced else case.path_of(layout.stored_index(index)),
                pixels=self._cut(index),
                place=(layout.height_of(index),),
                in_mask=None if self._in_mask is None else bool(self._in_mask[layout.stored_index(index)]),
            )

    def canvas(self) -> Canvas:
        return VolumeCanvas(self._case, self._layout, self._frame_of)

    def _cut(self, index: int) -> Pixels:
        plane = resize(np.ascontiguousarray(self._slices[index]), *self._layout.square_shape)
        pixels, self._frames[index] = frame_plane(plane, self._preprocessing)
        return pixels

    def _frame_of(self, index: int) -> Frame:
        if index not in self._frames:
            self._cut(index)
        return self._frames[index]
