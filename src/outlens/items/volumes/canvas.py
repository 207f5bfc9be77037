"""A volume's anomaly map, as NIfTI on the source's own grid."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from outlens.errors import require
from outlens.files import atomic, write_json
from outlens.items.base import Canvas, Maps
from outlens.items.framing import Frame, resize
from outlens.items.images import save_array
from outlens.items.volumes.layout import Layout
from outlens.readers.geometry import LPS_TO_RAS
from outlens.readers.nifti import NiftiCase
from outlens.readers.volume import VolumeCase

LEVELS = 4095
"""Maps are stored as integers times NIfTI's `scl_slope`, which takes a fraction of the memory and time of floats."""

_PLACEMENT = ("qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z")
_GEOMETRY = (*_PLACEMENT, "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units")


class VolumeCanvas(Canvas):
    """Keeps the maps at their own small size, and brings them to the source's only to save them."""

    def __init__(self, case: VolumeCase, layout: Layout, frame_of: Callable[[int], Frame]) -> None:
        self._case = case
        self._layout = layout
        self._frame_of = frame_of
        self._maps: dict[int, Maps] = {}

    def paint(self, index: int, item_map: Maps) -> None:
        self._maps[index] = np.clip(np.nan_to_num(item_map, posinf=0.0), 0, None, dtype=np.float32)

    def save(self, stem: Path, flagged: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[Path, ...]:
        grid = self._case.grid
        step = (max((float(item_map.max()) for item_map in self._maps.values()), default=0.0) or 1.0) / LEVELS
        stored = np.zeros(grid.shape, np.uint16)
        axial = self._layout.axial(stored)
        for index, item_map in self._maps.items():
            plane = self._frame_of(index).restore(item_map / np.float32(step))
            axial[index] = np.rint(resize(plane, *axial.shape[1:]))
        files = [stem.with_name(f"{stem.name}.nii.gz")]
        with atomic(files[0]) as partial:
            self._write(stored, step, partial)
        if self._case.is_picture:
            # NIfTI's axes are columns and rows, which would lie transposed over the picture's array.
            files.append(save_array(stem, stored[0] * np.float32(step)))
        if not grid.even:
            files.append(stem.with_name(f"{stem.name}.slices.json"))
            write_json(files[1], {"origins_lps_mm": grid.origins})
        return tuple(files)

    def _write(self, stored: NDArray[np.uint16], step: float, path: Path) -> None:
        nibabel = require("nibabel", extra="volumes")
        if isinstance(self._case, NiftiCase):
            # Field by field, so that the geometry is the source's to the bit and its free text stays behind.
            source = self._case.header()
            kind = nibabel.Nifti2Image if isinstance(source, nibabel.Nifti2Header) else nibabel.Nifti1Image
            image = kind(stored.T.reshape(source.get_data_shape(), order="F"), None)
            for name in _GEOMETRY:
                image.header[name] = source[name]
        else:
            image = nibabel.Nifti1Image(stored.T, LPS_TO_RAS @ self._case.grid.affine)
            image.header.set_sform(image.affine, code="scanner")
            # ITK refuses a sheared sform unless there is a qform, which holds the nearest grid without shear.
            image.header.set_qform(image.affine, code="scanner")
            image.header.set_xyzt_units("mm")
        image.header.set_slope_inter(step, 0.0)
        # Five times as fast as zlib. With no name or time in its header, a map's bytes follow from its values.
        gzip = require("isal.igzip", extra="volumes")
        with path.open("wb") as file, gzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
            image.to_stream(stream)
