"""A scan's flagged regions as a DICOM Segmentation on its own slices."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom
import nibabel
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from outlens.errors import CaseError
from outlens.items.volumes.layout import Layout
from outlens.outputs.dicom.identity import MAKER, SCHEME, new_object
from outlens.readers.dicom.series import DicomCase
from outlens.results import CaseResult

SERIES_NUMBER = 9902
_NORMAL_PEAK = 1.0


def flagged_regions(case: DicomCase, result: CaseResult, maps_folder: Path) -> NDArray[np.bool_]:
    """On the stored grid: in each flagged slice that counts, where map ≥ min(normal peak, the slice's peak / 2)."""
    regions = np.zeros(case.grid.shape, bool)
    flagged = [item.item for item in result.items if item.flagged and item.counted]
    if not flagged:
        return regions
    image: Any = nibabel.load(maps_folder / result.map_files[0])
    layout = Layout(case.grid)
    levels, marked = layout.axial(image.dataobj.get_unscaled().T), layout.axial(regions)
    for index in flagged:
        plane = levels[index] * image.dataobj.slope
        marked[index] = plane >= min(_NORMAL_PEAK, plane.max() / 2)
    return regions


def segmentation(
    case: DicomCase, regions: NDArray[np.bool_], sources: Sequence[Dataset], *, model: str, revision: int
) -> Dataset:
    """`sources[k]` is the header of plane k. With no region, the one segment is empty."""
    found = bool(regions.any())
    if (frames := int(sources[0].get("NumberOfFrames") or 1)) > 1:
        if len({plane.file for plane in case.slices}) > 1:
            raise CaseError("the scan spans several multi-frame files")
        in_file_order = np.zeros((frames, *regions.shape[1:]), bool)
        in_file_order[[plane.frame for plane in case.slices]] = regions
        regions, sources = in_file_order, sources[:1]
    elif not found:
        regions, sources = regions[:1], sources[:1]
    segment = highdicom.seg.SegmentDescription(
        segment_number=1,
        segment_label="Unlike the normal images",
        segmented_property_category=codes.SCT.SpatialAndRelationalConcept,
        segmented_property_type=Code("FLAGGED_REGION", SCHEME, "Flagged region"),
        algorithm_type=highdicom.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            MAKER, codes.DCM.ArtificialIntelligence, version("outlens")
        ),
        display_color=highdicom.color.CIELabColor.from_rgb(217, 105, 15),
    )
    return highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=regions.view(np.uint8),
        segmentation_type=highdicom.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[segment],
        device_serial_number=model,
        content_label="OUTLENS",
        content_description="Research software, not a medical device",
        **new_object(
            series_number=SERIES_NUMBER,
            description="regions of flagged slices" if found else "no flagged slices",
            revision=revision,
        ),
    )
