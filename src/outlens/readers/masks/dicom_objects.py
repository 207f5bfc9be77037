"""Masks that are DICOM objects: SEG and RTSTRUCT."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from outlens.errors import CaseError
from outlens.readers.base import parsing
from outlens.readers.dicom.codecs import decode_frame
from outlens.readers.dicom.files import FrameGroups, number, open_dataset, text
from outlens.readers.geometry import Floats, Grid, check_size, vector
from outlens.readers.masks.organ import Inside, Mask, Organ

MAX_CONTOUR_POINTS = 20_000_000

_FLAT_MM = 0.2
_FRACTION_BITS = 4


@dataclass(frozen=True, kw_only=True)
class DicomMask(Mask):
    names: tuple[tuple[int, str], ...]

    def label_names(self) -> dict[int, str]:
        return dict(self.names)

    @contextmanager
    def _dataset(self) -> Iterator[Dataset]:
        with parsing(f"The mask {self.name}"):
            yield open_dataset(self.file)


@dataclass(frozen=True, kw_only=True)
class Segmentation(DicomMask):
    def organ(self, label: str | None, target: Grid) -> Organ:
        chosen = self.choose(label, set(self.label_names()) - {0})
        with self._dataset() as dataset:
            count = int(dataset.get("NumberOfFrames", 1))
            check_size(1, dataset.Rows, dataset.Columns)
            frames = [FrameGroups(dataset, index) for index in range(count)]
            planes: dict[tuple[float, ...], Inside] = {}
            for index, groups in enumerate(frames):
                if (inside := _segment(dataset, index, groups, chosen)) is not None and inside.any():
                    position = tuple(map(float, groups["PlanePositionSequence"].ImagePositionPatient))
                    planes[position] = planes.get(position, inside) | inside
                    check_size(len(planes), dataset.Rows, dataset.Columns)
            if not planes:
                return Organ(target, {}, 1.0)
            measures = frames[0]["PixelMeasuresSequence"]
            orientation = np.array(frames[0]["PlaneOrientationSequence"].ImageOrientationPatient, float).reshape(2, 3)
            grid = Grid(
                rows=dataset.Rows,
                columns=dataset.Columns,
                across=vector(orientation[0] * float(measures.PixelSpacing[1])),
                down=vector(orientation[1] * float(measures.PixelSpacing[0])),
                origins=tuple(map(vector, planes)),
            )
            # Empty frames are usually left out, so the gaps alone do not give a frame's depth.
            stated = number(measures, "SpacingBetweenSlices") or number(measures, "SliceThickness")
            return Organ(grid, dict(enumerate(planes.values())), _thickness(grid, target, stated))


@dataclass(frozen=True, kw_only=True)
class StructureSet(DicomMask):
    def organ(self, label: str | None, target: Grid) -> Organ:
        chosen = self.choose(label, set(self.label_names()))
        with self._dataset() as dataset:
            # pydicom reads a truncated sequence of a stated length without complaint.
            contours = dataset.get_item("ROIContourSequence")
            if contours is None or (
                isinstance(contours, RawDataElement) and len(contours.value or b"") < contours.length
            ):
                raise CaseError(f"The mask {self.name} is truncated.")
            regions = [_outlines(roi) for roi in dataset.ROIContourSequence if roi.ReferencedROINumber in chosen]
        outlines = [outline for region in regions for outline in region]
        if not outlines:
            return Organ(target, {}, 1.0)
        if sum(map(len, outlines)) > MAX_CONTOUR_POINTS or not all(np.abs(one).max() < 1e5 for one in outlines):
            raise CaseError(f"The mask {self.name} has over {MAX_CONTOUR_POINTS:,} points, or one over 100 m away.")
        canvas = self._canvas(outlines, target)
        planes: dict[float, Inside] = defaultdict(lambda: np.zeros((canvas.rows, canvas.columns), bool))
        for region in regions:
            for depth, inside in _fill(region, canvas).items():
                planes[depth] |= inside
        origins = (canvas.origins[0] + (depth - canvas.depths[0]) * canvas.normal for depth in planes)
        grid = replace(canvas, origins=tuple(map(vector, origins)))
        return Organ(grid, dict(enumerate(planes.values())), _thickness(grid, target, None))

    def _canvas(self, outlines: list[Floats], target: Grid) -> Grid:
        """A plane that holds all the outlines when seen along its normal: parallel to the scan's, or else axial."""
        step = min(float(np.linalg.norm(target.across)), float(np.linalg.norm(target.down)))
        for axes in (target, replace(target, across=(step, 0.0, 0.0), down=(0.0, step, 0.0), origins=((0, 0, 0),))):
            if all(np.ptp(outline @ axes.normal) < _FLAT_MM for outline in outlines):
                points = axes.in_plane(np.vstack(outlines) - axes.origins[0])
                low, high = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
                columns, rows = (high - low + 1).astype(int).tolist()
                check_size(len({_depth(outline, axes) for outline in outlines}), rows, columns)
                return replace(axes, rows=rows, columns=columns, origins=(vector(axes.position(0, low[1], low[0])),))
        raise CaseError(f"The contours of {self.name} are neither axial nor in the planes of the scan.")


def read_mask(file: str, **fields: Any) -> Mask | None:
    """The mask that a DICOM file is, if it is one."""
    if text(open_dataset(file, specific_tags=["Modality"], stop_before_pixels=True), "Modality") not in _KINDS:
        return None
    dataset = open_dataset(file, stop_before_pixels=True)
    kind, sequence, number_keyword, name_keyword = _KINDS[text(dataset, "Modality")]
    references = _uids(dataset.get("ReferencedSeriesSequence")) | _uids(
        dataset.get("ReferencedFrameOfReferenceSequence")
    )
    frames = {text(entry, "ReferencedFrameOfReferenceUID") for entry in dataset[sequence].value}
    return kind(
        file=file,
        names=tuple((int(entry[number_keyword].value), text(entry, name_keyword)) for entry in dataset[sequence].value),
        references=frozenset(references),
        frames_of_reference=frozenset({text(dataset, "FrameOfReferenceUID"), *frames} - {""}),
        **fields,
    )


_KINDS: dict[str, tuple[type[DicomMask], str, str, str]] = {
    "SEG": (Segmentation, "SegmentSequence", "SegmentNumber", "SegmentLabel"),
    "RTSTRUCT": (StructureSet, "StructureSetROISequence", "ROINumber", "ROIName"),
}


def _uids(sequence: Any) -> set[str]:
    elements = (element for entry in sequence or () for element in entry.iterall())
    return {
        str(e.value) for e in elements if e.keyword in ("SeriesInstanceUID", "ReferencedSOPInstanceUID") and e.value
    }


def _segment(dataset: Dataset, index: int, groups: FrameGroups, chosen: set[int]) -> Inside | None:
    kind = text(dataset, "SegmentationType")
    if kind == "LABELMAP":
        return np.isin(decode_frame(dataset, index), list(chosen))
    if groups["SegmentIdentificationSequence"].ReferencedSegmentNumber not in chosen:
        return None
    return decode_frame(dataset, index) > (dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 0)


def _outlines(roi: Dataset) -> list[Floats]:
    closed = (entry for entry in roi.get("ContourSequence") or () if "CLOSED" in text(entry, "ContourGeometricType"))
    return [np.array(entry.ContourData, float).reshape(-1, 3) for entry in closed]


def _depth(outline: Floats, canvas: Grid) -> float:
    return round(float(outline.mean(axis=0) @ canvas.normal), 1)


def _fill(outlines: list[Floats], canvas: Grid) -> dict[float, Inside]:
    """Outlines that share a plane are filled together by the even-odd rule, so that an inner one is a hole."""
    polygons = defaultdict(list)
    for outline in outlines:
        points = canvas.in_plane(outline - canvas.origins[0])
        polygons[_depth(outline, canvas)].append(np.rint(points * 2**_FRACTION_BITS).astype(np.int32))
    blank = np.zeros((canvas.rows, canvas.columns), np.uint8)
    return {depth: cv2.fillPoly(blank.copy(), own, (1,), shift=_FRACTION_BITS) > 0 for depth, own in polygons.items()}


def _thickness(grid: Grid, target: Grid, stated: float | None) -> float:
    """How deep a slab each drawn plane stands for: as stated, but no deeper than the planes lie apart."""
    gaps = np.diff(np.sort(grid.depths))
    depths = [depth for depth in (*gaps[gaps > _FLAT_MM], stated) if depth]
    # Contours that lie in the scan's own planes belong to those planes alone.
    in_planes = abs(grid.normal @ target.normal) > 0.9999 and all(
        np.abs(np.array(target.origins) @ grid.normal - depth).min() < _FLAT_MM for depth in grid.depths
    )
    if in_planes and not stated:
        return 2 * _FLAT_MM
    return float(min(map(abs, depths), default=np.linalg.norm(target.affine[:3, 2])))
