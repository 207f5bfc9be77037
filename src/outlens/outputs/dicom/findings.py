"""From a scored case to what the SR says of it, with its segmentation."""

from collections.abc import Mapping
from pathlib import Path

from pydicom import Dataset

from outlens.errors import CaseError
from outlens.items.volumes.layout import Layout
from outlens.outputs.dicom.segmentation import flagged_regions, segmentation
from outlens.outputs.dicom.structured_report import Finding
from outlens.readers.cases import Case
from outlens.readers.dicom.series import DicomCase
from outlens.results import CaseResult


def finding_of(
    case: Case, result: CaseResult, headers: Mapping[str, Dataset], maps_folder: Path, *, model: str, revision: int
) -> Finding:
    """`headers` holds the header of each of the case's files. What has no verdict gets no segmentation."""
    if result.flagged is None:
        return Finding(result)
    if not isinstance(case, DicomCase):
        return Finding(result, remark="A slide's flagged regions are in its GeoJSON file, and in no segmentation.")
    sources = [headers[plane.file] for plane in case.slices]
    layout, images = Layout(case.grid), []
    # Slices that were cut across the stored planes are no image's.
    for item in () if layout.resliced else result.items:
        if item.flagged and item.counted:
            plane = layout.stored_index(item.item)
            many = int(sources[plane].get("NumberOfFrames") or 1) > 1
            images.append((sources[plane], case.slices[plane].frame + 1 if many else None))
    regions = flagged_regions(case, result, maps_folder)
    try:
        return Finding(result, images, segmentation(case, regions, sources, model=model, revision=revision))
    except Exception as error:  # highdicom refuses incomplete headers in many ways, and the verdict must still go out.
        cause = str(error).rstrip(".") if isinstance(error, CaseError | ValueError | AttributeError) else repr(error)
        return Finding(result, images, remark=f"No segmentation could be made: {cause}.")
