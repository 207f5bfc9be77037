"""A series' verdict as a DICOM Comprehensive SR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from outlens.outputs.dicom.identity import MAKER, SCHEME, new_object
from outlens.results import CaseResult

SERIES_NUMBER = 9901
FLAGGED = Code("FLAGGED", SCHEME, "Flagged")
NOT_FLAGGED = Code("NOT_FLAGGED", SCHEME, "Not flagged")
NOT_JUDGED = Code("NOT_JUDGED", SCHEME, "Not judged")

_CONTAINS = sr.RelationshipTypeValues.CONTAINS
_CAUTION = (
    "Research software, not a medical device. A flag says that the input is unlike the model's normal images; it is "
    "not a diagnosis. Not being flagged does not show that a downstream result is right."
)
_BROKEN_OFF = "The transfer was broken off, so images may be missing. This report covers only those that arrived."


@dataclass(frozen=True)
class Finding:
    """One case of the series.

    Attributes:
        flagged_images: The header of each flagged slice, and its frame number if its file has several.
        remark: What else the reader should know, such as why there is no segmentation.
    """

    result: CaseResult
    flagged_images: Sequence[tuple[Dataset, int | None]] = ()
    segmentation: Dataset | None = None
    remark: str = ""


def verdict_of(results: Sequence[CaseResult]) -> Code:
    """Not flagged only if every case was judged."""
    flags = {result.flagged for result in results}
    return FLAGGED if True in flags else NOT_FLAGGED if flags == {False} else NOT_JUDGED


def structured_report(
    findings: Sequence[Finding],
    sources: Sequence[Dataset],
    *,
    model: str,
    promise: Sequence[str],
    revision: int,
    earlier: Dataset | None,
    broken_off: bool,
) -> Dataset:
    """`sources` are the headers of the series' images. `earlier` holds the UIDs of the report to supersede."""
    verdict = verdict_of([finding.result for finding in findings])
    remarks = [_BROKEN_OFF] if broken_off else []
    if earlier is not None:
        remarks.append(f"This is version {revision}. It replaces the earlier reports and segmentations of this series.")
    root = sr.ContainerContentItem(Code("REPORT", SCHEME, "Input Guard Report"), is_content_continuous=False)
    root.ContentSequence = sr.ContentSequence(
        [
            _verdict(verdict),
            *(_text(codes.DCM.Comment, remark) for remark in remarks),
            sr.UIDRefContentItem(codes.DCM.SeriesInstanceUID, sources[0].SeriesInstanceUID, _CONTAINS),
            _number("IMAGES", "Images received", len(sources)),
            *map(_case, findings),
            _text(Code("CALIBRATION", SCHEME, "Calibration"), " ".join(promise)),
            _text(codes.DCM.AlgorithmName, MAKER),
            _text(codes.DCM.AlgorithmVersion, version("outlens")),
            _text(Code("MODEL", SCHEME, "Model"), model),
            _text(Code("CAUTION", SCHEME, "Caution"), _CAUTION),
        ]
    )
    description = verdict.meaning.lower() if verdict == NOT_FLAGGED else verdict.meaning.upper()
    if number := sources[0].get("SeriesNumber"):
        description = f"series {str(number)[:10]} {description}"
    return sr.ComprehensiveSR(
        evidence=[*sources, *(finding.segmentation for finding in findings if finding.segmentation is not None)],
        content=root,
        is_complete=not broken_off,
        previous_versions=None if earlier is None else [earlier],
        **new_object(
            series_number=SERIES_NUMBER,
            description=description + (", may lack images" if broken_off else ""),
            revision=revision,
        ),
    )


def _case(finding: Finding) -> sr.ContentItem:
    container = sr.ContainerContentItem(
        Code("CASE", SCHEME, "Case"), is_content_continuous=False, relationship_type=_CONTAINS
    )
    container.ContentSequence = sr.ContentSequence(list(_facts(finding)))
    return container


def _facts(finding: Finding) -> Iterator[sr.ContentItem]:
    result = finding.result
    yield _verdict(verdict_of([result]))
    for remark in filter(None, (result.message, finding.remark)):
        yield _text(codes.DCM.Comment, remark)
    if result.status == "error":
        return
    numbers = (
        ("SCORE", "Anomaly score", result.score),
        ("P_VALUE", "P-value", result.p_value),
        ("ITEMS", "Slices or tiles scored", len(result.items)),
        ("FLAGGED_ITEMS", "Slices or tiles flagged", None if result.flagged is None else result.flagged_items),
    )
    yield from (_number(code, meaning, value) for code, meaning, value in numbers if value is not None)
    for image, frame in finding.flagged_images:
        name = Code("FLAGGED_SLICE", SCHEME, "Flagged slice")
        yield sr.ImageContentItem(name, image.SOPClassUID, image.SOPInstanceUID, frame, relationship_type=_CONTAINS)
    if (regions := finding.segmentation) is not None:
        yield sr.ImageContentItem(
            codes.DCM.ReferencedSegment,
            regions.SOPClassUID,
            regions.SOPInstanceUID,
            referenced_segment_numbers=1,
            relationship_type=_CONTAINS,
        )


def _verdict(verdict: Code) -> sr.ContentItem:
    return sr.CodeContentItem(Code("VERDICT", SCHEME, "Verdict"), verdict, _CONTAINS)


def _text(name: Code, text: str) -> sr.ContentItem:
    return sr.TextContentItem(name, text, _CONTAINS)


def _number(code: str, meaning: str, value: float) -> sr.ContentItem:
    return sr.NumContentItem(Code(code, SCHEME, meaning), value, codes.UCUM.NoUnits, relationship_type=_CONTAINS)
