"""Masks that are volumes of labels: NIfTI and NRRD."""

from dataclasses import dataclass

import numpy as np

from outlens.errors import CaseError
from outlens.readers.geometry import Grid
from outlens.readers.masks.organ import Mask, Organ
from outlens.readers.volume import VolumeCase

MAX_LABEL = 2**16 - 1


@dataclass(frozen=True, kw_only=True)
class LabelVolume(Mask):
    volume: VolumeCase

    def label_names(self) -> dict[int, str]:
        return self.volume.label_names()

    def organ(self, label: str | None, target: Grid) -> Organ:
        labelled, present = {}, set()
        for index, plane in enumerate(self.volume.planes()):
            # Rounding takes probabilities at a half.
            labels = np.rint(plane)
            if labels.min() < 0 or labels.max() > MAX_LABEL:
                raise CaseError(f"The mask {self.name} holds values outside 0..{MAX_LABEL}, so it is not a mask.")
            if labels.any():
                labelled[index] = labels.astype(np.min_scalar_type(int(labels.max())))
                present.update(np.flatnonzero(np.bincount(labelled[index].ravel())).tolist())
        chosen = list(self.choose(label, present - {0}))
        planes = {index: np.isin(labelled.pop(index), chosen) for index in list(labelled)}
        # With no geometry on one side, the mask was matched by its shape and lies voxel on voxel.
        grid = self.volume.grid if self.volume.grid.placed and target.placed else target
        return Organ(grid, planes, float(grid.gaps.max()) if len(grid.gaps) else abs(grid.thickness))
