"""Whose a result is: the source's patient and study, and the mark of outlens as its maker."""

import logging
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from highdicom import PatientSexValues
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, uid
from pydicom.tag import BaseTag
from pydicom.valuerep import DA, TM

from outlens.readers.dicom.files import open_dataset, text

MAKER = "outlens"
SCHEME = "99OUTLENS"

# highdicom quotes patients' names and UIDs in its warnings and its log.
warnings.filterwarnings("ignore", module=r"highdicom(\.|$)")
warnings.filterwarnings("ignore", message=r"(?s).*person name")
logging.getLogger("highdicom").setLevel(logging.CRITICAL)

_MAY_BE_EMPTY = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_PARSED: dict[str, Callable[[str], object]] = {
    "PatientBirthDate": DA,
    "StudyDate": DA,
    "StudyTime": TM,
    "PatientSex": PatientSexValues,
}


def read_source(file: Path | str) -> Dataset:
    """An image's header, with what anonymisers remove or garble made empty, so that a result can still be valid."""
    source = open_dataset(str(file), stop_before_pixels=True)
    for tag in list(source.keys()):
        if tag.is_private or not _is_sound(source, tag):
            del source[tag]
    source.decode()
    if text(source, "PatientIdentityRemoved") == "YES" and not text(source, "DeidentificationMethod"):
        source.DeidentificationMethod = "Not stated"
    for keyword in _MAY_BE_EMPTY:
        source.setdefault(keyword, "")
    for keyword, parse in _PARSED.items():
        value = text(source, keyword)
        try:
            parse(value)
        except ValueError:
            value = ""
        setattr(source, keyword, value)
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        setattr(source, keyword, text(source, keyword) or text(source.file_meta, f"MediaStorage{keyword}"))
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        if not text(source, keyword):
            setattr(source, keyword, uid.generate_uid(entropy_srcs=[keyword, str(Path(file).parent)]))
    return source


def _is_sound(source: Dataset, tag: BaseTag) -> bool:
    """Whether the element can be parsed and, if it holds codes, names their scheme."""
    try:
        items = source[tag].value if source[tag].VR == "SQ" else ()
        for item in items:
            list(item.iterall())
        return all(item.get("CodingSchemeDesignator") for item in items if "CodeValue" in item)
    except Exception:  # pydicom raises many kinds.
        return False


def new_object(*, series_number: int, description: str, revision: int) -> dict[str, Any]:
    """The arguments that all results share. Each is a series of its own, as archives list series, not instances."""
    return {
        "series_instance_uid": uid.generate_uid(prefix=None),
        "sop_instance_uid": uid.generate_uid(prefix=None),
        "series_number": series_number,
        "instance_number": revision,
        "series_description": f"{MAKER}{f' v{revision}' if revision > 1 else ''}: {description}",
        "manufacturer": MAKER,
        "manufacturer_model_name": MAKER,
        "software_versions": version("outlens"),
        "specific_character_set": "ISO_IR 192",
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
        "coding_schemes": [CodingSchemeIdentificationItem(SCHEME, name="outlens", responsible_organization=MAKER)],
    }


def is_own(dataset: Dataset) -> bool:
    return text(dataset, "Manufacturer") == MAKER and text(dataset, "Modality") in ("SR", "SEG")
