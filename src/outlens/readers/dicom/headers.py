"""What one DICOM file is: slices, a slide, something to skip, or damaged."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from outlens.errors import CaseError
from outlens.readers import dicom
from outlens.readers.base import Source
from outlens.readers.cases import Skipped
from outlens.readers.dicom.files import FrameGroups, number, numbers, open_dataset, sop_class, text
from outlens.readers.dicom.pixels import Slice, Storage
from outlens.readers.geometry import MAX_SLICES
from outlens.readers.naming import patient_key

_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
_LOCALIZERS = {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW"}
_SCREENS = {"SCREEN SAVE", "DOSE_INFO", "DOSE REPORT", "CT_SOM5 PROT"}
_NO_SCAN = {
    "SEG": "a segmentation",
    "RTDOSE": "a dose grid",
    "RTSTRUCT": "a structure set",
    "RTPLAN": "a treatment plan",
    "SR": "a report",
    "PR": "a presentation state",
    "KO": "a selection of images",
    "REG": "a registration",
}
_UNSTATED_MODALITIES = {"", "OT", "SC"}


@dataclass(frozen=True, kw_only=True)
class Frame:
    """One slice, with all that decides which volume it belongs to and where.

    Attributes:
        series: Equal for the frames of one series, also where its UIDs were emptied.
        captured: Whether it is a secondary capture, as a picture of the console's screen is.
        phases: What may tell the acquisitions of one series apart, the most telling first.
        order: The instance number, then the frame's place in its file.
    """

    source: Source
    slice: Slice
    series: tuple[str, ...]
    patient: str = field(repr=False)
    study: str = field(repr=False)
    captured: bool
    modality: str | None
    frame_of_reference: str
    orientation: tuple[float, ...] | None
    position: tuple[float, ...] | None
    location: float | None
    pixel_spacing: tuple[float, ...] | None
    aspect: tuple[float, ...] | None
    thickness: float | None
    phases: tuple[object, ...]
    order: tuple[float, int]
    fault: str = ""


@dataclass(frozen=True)
class SlidePart:
    source: Source
    series: tuple[str, ...]
    patient: str = field(repr=False)


@dataclass(frozen=True)
class Damaged:
    """A file whose header does not say where it belongs. `fault` completes "The file ..."."""

    source: Source
    fault: str
    series_uid: str = ""


def read_header(source: Source) -> list[Frame] | SlidePart | Damaged | Skipped:
    if source.error:
        return Damaged(source, "cannot be opened")
    if not dicom.claims(source):
        return Damaged(source, "is not DICOM, or is cut off at its start" if source.head else "is empty")
    try:
        return _classify(source, open_dataset(source.file, defer_size=4096))
    except CaseError as error:
        return Damaged(source, str(error))
    except Exception:  # pydicom raises many kinds, and their messages can quote identifying values.
        return Damaged(source, "has a truncated or damaged header")


def _classify(source: Source, dataset: Dataset) -> list[Frame] | SlidePart | Damaged | Skipped:
    kind, modality = sop_class(dataset), text(dataset, "Modality")
    image_type = set(map(str, np.atleast_1d(dataset.get("ImageType") or ())))
    if modality in _NO_SCAN:
        return Skipped(source.path, f"{_NO_SCAN[modality]} ({modality}), not a scan")
    if image_type & _LOCALIZERS:
        return Skipped(source.path, "a localizer")
    if image_type & _SCREENS:
        return Skipped(source.path, "a screen capture, not a scan")
    if kind == uid.VLWholeSlideMicroscopyImageStorage:
        return SlidePart(source, _series(source, dataset), _patient(dataset))
    if "Rows" not in dataset and len(dataset) and _is_no_image(kind):
        return Skipped(source.path, f"holds no image ({kind.name if kind.keyword else 'a private DICOM object'})")
    if "BitsAllocated" not in dataset or not any(tag > 0x00281053 for tag in dataset.keys()):  # noqa: SIM118
        # The UID is whole only if something follows it.
        whole = any(tag > 0x0020000E for tag in dataset.keys())  # noqa: SIM118
        return Damaged(source, "is truncated within its header", text(dataset, "SeriesInstanceUID") if whole else "")
    return _frames(source, dataset, image_type)


def _is_no_image(kind: uid.UID) -> bool:
    private = bool(kind) and not "1.2.840.10008".startswith(kind[:13])
    return private or (kind.type == "SOP Class" and "Image Storage" not in kind.name)


def _patient(dataset: Dataset) -> str:
    identifier = text(dataset, "PatientID")
    return patient_key(f"id {identifier}") if identifier else ""


def _series(source: Source, dataset: Dataset) -> tuple[str, ...]:
    if series := text(dataset, "SeriesInstanceUID"):
        return (series, _patient(dataset))
    others = (text(dataset, keyword) for keyword in ("StudyInstanceUID", "SeriesNumber", "ConvolutionKernel"))
    return ("", _patient(dataset), str(Path(source.file).parent), *others)


def _frames(source: Source, dataset: Dataset, image_type: set[str]) -> list[Frame]:
    count = int(number(dataset, "NumberOfFrames") or 1)
    if not 0 < count <= MAX_SLICES:
        raise CaseError(f"has {count:,} frames, and the limit is {MAX_SLICES:,}")
    storage, fault = _storage(source, dataset, count)
    series, patient, modality = _series(source, dataset), _patient(dataset), text(dataset, "Modality")
    # Without functional groups, a position at the top level is only that of the first of many frames.
    placed = count == 1 or "PerFrameFunctionalGroupsSequence" in dataset
    frames = []
    for index in range(count):
        groups = FrameGroups(dataset, index)
        measures, rescale = groups["PixelMeasuresSequence"], groups["PixelValueTransformationSequence"]
        content = groups["FrameContentSequence"]
        spacing = numbers(measures, "PixelSpacing", 2) or numbers(dataset, "ImagerPixelSpacing", 2)
        frames.append(
            Frame(
                source=source,
                slice=Slice(
                    file=source.file,
                    path=source.path,
                    frame=index,
                    instance_uid=text(dataset, "SOPInstanceUID"),
                    storage=storage,
                    slope=number(rescale, "RescaleSlope") or 1.0,
                    intercept=number(rescale, "RescaleIntercept") or 0.0,
                ),
                series=series,
                patient=patient,
                study=text(dataset, "StudyInstanceUID"),
                captured="Secondary Capture" in sop_class(dataset).name,
                modality=None if modality in _UNSTATED_MODALITIES else modality[:16],
                frame_of_reference=text(dataset, "FrameOfReferenceUID"),
                orientation=numbers(groups["PlaneOrientationSequence"], "ImageOrientationPatient", 6),
                position=numbers(groups["PlanePositionSequence"], "ImagePositionPatient", 3) if placed else None,
                location=number(dataset, "SliceLocation") if count == 1 else None,
                pixel_spacing=spacing if spacing and min(spacing) > 0 else None,
                aspect=numbers(dataset, "PixelAspectRatio", 2),
                thickness=number(measures, "SliceThickness"),
                phases=(
                    number(content, "FrameAcquisitionNumber") or number(dataset, "AcquisitionNumber"),
                    number(content, "TemporalPositionIndex") or number(dataset, "TemporalPositionIdentifier"),
                    text(dataset, "EchoNumbers"),
                    text(content, "StackID"),
                    tuple(sorted(image_type)),
                ),
                order=(number(dataset, "InstanceNumber") or 0.0, index),
                fault=fault,
            )
        )
    return frames


def _storage(source: Source, dataset: Dataset, count: int) -> tuple[Storage, str]:
    """How the pixels are stored, and what the header already shows to be wrong with them."""
    syntax, bits = dataset.file_meta.TransferSyntaxUID, int(dataset.BitsAllocated)
    photometric, signed = text(dataset, "PhotometricInterpretation"), dataset.get("PixelRepresentation") == 1
    tag = next((tag for tag in _PIXEL_TAGS if tag in dataset), None)
    element = dataset.get_item(tag, keep_deferred=True) if tag else None
    plain = syntax in (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
    direct = plain and tag == _PIXEL_TAGS[0] and bits in (8, 16, 32)
    storage = Storage(
        rows=int(dataset.Rows),
        columns=int(dataset.Columns),
        bits_allocated=bits,
        bits_stored=min(int(dataset.get("BitsStored") or bits), bits),
        signed=signed,
        floating=tag in _PIXEL_TAGS[1:],
        inverted=photometric == "MONOCHROME1",
        padding=_padding(dataset, signed),
        offset=getattr(element, "value_tell", None) if direct else None,
    )
    if element is None:
        return storage, "is truncated"
    if dataset.get("SamplesPerPixel", 1) != 1 or photometric == "PALETTE COLOR":
        return storage, "is in colour, and only grey DICOM images and slides are read: export it as PNG"
    if storage.offset is not None:
        held = min(getattr(element, "length", 0), Path(source.file).stat().st_size - storage.offset)
        if held < count * storage.plane_bytes:
            return storage, "is truncated"
    return storage, ""


def _padding(dataset: Dataset, signed: bool) -> tuple[int, int] | None:
    values = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Scanners write these signed or unsigned, whatever the pixels are.
    ends = [value % 2**16 for value in values if isinstance(value, int)]
    ends = [end - 2**16 if signed and end >= 2**15 else end for end in ends]
    return (min(ends), max(ends)) if ends else None
