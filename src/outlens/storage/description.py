"""`model.json`: everything about a model but its weights."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import ConfigDict, JsonValue, TypeAdapter, ValidationError, with_config

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.errors import OutlensError, UsageError
from outlens.files import write_json
from outlens.items.preprocessing import Preprocessing
from outlens.projection.base import ProjectorName
from outlens.settings import MAX_SIZE, MIN_SIZE, Settings

FORMAT_VERSION = 1
MAX_DESCRIPTION_BYTES = 64 * 2**20


class DamageError(ValueError):
    """What is wrong with a model's files, as a clause."""


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
class Description:
    """`weights_sha256` covers the tensors' names and values, so a file from another fit is noticed too."""

    format_version: int = FORMAT_VERSION
    weights_sha256: str
    info: dict[str, JsonValue]
    settings: Settings
    preprocessing: Preprocessing
    map_scales: dict[str, float]
    fusion: Fusion
    calibrations: dict[ProjectorName, Calibration]
    curves: dict[str, list[dict[str, float]]]

    def __post_init__(self) -> None:
        settings, preprocessing = self.settings, self.preprocessing
        fused = {signal.name for signal in self.fusion.signals}
        scales = (preprocessing.mpp, preprocessing.tile, preprocessing.window and preprocessing.window[1])
        low, high = preprocessing.value_range or (0, math.inf)
        rules = {
            f"the size is not from {MIN_SIZE} to {MAX_SIZE}": MIN_SIZE <= preprocessing.size <= MAX_SIZE,
            "the items and the GAN differ in channels": preprocessing.channels == settings.gan.channels,
            "a scale, window or range is not positive": low < high and all(s is None or s > 0 for s in scales),
            "the fusion does not match the columns": fused and {*fused, self.fusion.anatomy} <= set(settings.columns),
            "the map scales do not match the maps": set(self.map_scales) == set(settings.maps),
            "a map scale is not positive": all(scale > 0 for scale in self.map_scales.values()),
            "a curve lacks its images": all("images" in row for rows in self.curves.values() for row in rows),
        }
        for fault, holds in rules.items():
            if not holds:
                raise ValueError(fault)


def write_description(path: Path, description: Description) -> None:
    write_json(path, asdict(description))


def read_description(path: Path) -> Description:
    if path.stat().st_size > MAX_DESCRIPTION_BYTES:
        raise DamageError(f"{path.name} is larger than {MAX_DESCRIPTION_BYTES // 2**20} MB")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamageError(f"{path.name} is not JSON") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise DamageError(f"{path.name} has no format version")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The model {path.parent} has format version {version}, and this outlens reads version "
            f"{FORMAT_VERSION}: upgrade outlens."
        )
    try:
        return TypeAdapter(Description).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its content"
        raise DamageError(f"in {path.name}, {where}: {first['msg']}") from error
    except OutlensError as error:
        raise DamageError(f"in {path.name}: {str(error).rstrip('.')}") from error
