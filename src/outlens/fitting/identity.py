"""All that decides a fit's result, under the names that a user knows, with no path or name from the data."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from outlens.fitting.inputs import describe_cases
from outlens.items.fingerprint import Fingerprint
from outlens.presets import Preset
from outlens.readers.cases import Case
from outlens.settings import FitOptions
from outlens.storage.model_folder import WEIGHTS

_DIGITS = 12


def identity(preset: Preset, options: FitOptions, cases: Sequence[Case], fingerprint: Fingerprint) -> dict[str, object]:
    """The device is left out, so that a fit may go on elsewhere."""
    cut = options.cut
    return {
        "the normal input": f"{describe_cases(cases)} with checksum {fingerprint.digest[:_DIGITS]}",
        "--preset": preset.settings.preset,
        "--budget": options.budget and str(options.budget),
        "--false-alarm-rate": options.false_alarm_rate,
        "--seed": options.seed,
        "--window": options.window,
        "--mpp": options.mpp,
        "--slide-mpp": cut.mpp,
        "--size": options.size,
        "--projector": options.projector,
        "--backbone": options.backbone and options.backbone.rpartition("/")[2],
        "--start-from": _checksum(options.start_from),
        "--calibrate-only": options.calibrate_only,
        "--inception": _checksum(options.inception),
        "--keep-images": options.keep_images,
        "--fast": options.fast,
        "--masks": fingerprint.parts.get("--masks"),
        "--label": cut.label,
        "--annotations": fingerprint.parts.get("--annotations"),
        "--include": cut.include,
        "--exclude": cut.exclude,
        "an experiment": options.experiment,
    }


def _checksum(path: Path | None) -> str | None:
    if path is None:
        return None
    with (path / WEIGHTS if path.is_dir() else path).open("rb") as file:
        return f"weights with checksum {hashlib.file_digest(file, 'sha256').hexdigest()[:_DIGITS]}"
