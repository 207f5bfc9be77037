"""What decides a run's results, so that only the same run resumes. It holds no path and no name."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from outlens.items.fingerprint import Fingerprint
from outlens.model import Model
from outlens.readers.cases import BrokenCase, Case
from outlens.scoring.journal import LAYOUT
from outlens.scoring.options import ScoreOptions
from outlens.scoring.path import side_files
from outlens.wording import counted

_DIGITS = 12


def run_settings(model: Model, cases: Sequence[Case], options: ScoreOptions) -> dict[str, object]:
    """The device and the cluster are left out: a run may go on with others."""
    cut = options.cut
    return {
        "the version of outlens": version("outlens"),
        "the journal's layout": _digest(LAYOUT),
        "the model": model.fingerprint[:_DIGITS],
        "the input": f"{counted(len(cases), 'case')} with checksum {_digest(map(_state, cases))}",
        "--masks": cut.masks and _digest(map(_stamp, side_files(cut.masks))),
        "--annotations": cut.annotations and _digest(map(_stamp, side_files(cut.annotations))),
        "--label": cut.label,
        "--mpp": cut.mpp,
        "--include": cut.include,
        "--exclude": cut.exclude,
        "--projector": options.projector or model.projector,
        "--no-maps": not options.maps,
        "--no-report": not options.report,
        "--anonymous": options.anonymous,
    }


def _state(case: Case) -> object:
    """Files go by size and time, which spares reading them twice. Arrays and a zip's members have only contents."""
    if isinstance(case, BrokenCase):
        return case.name, case.path
    if not case.files or case.files[0].startswith(str(Path(tempfile.gettempdir(), "outlens-"))):
        return case.name, case.path, Fingerprint.of([case]).digest
    return case.name, case.path, [_stamp(Path(file)) for file in case.files]


def _stamp(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return file.name, status.st_size, status.st_mtime_ns


def _digest(parts: Iterable[object]) -> str:
    summed = hashlib.sha256()
    for part in parts:
        summed.update(ascii(part).encode())
    return summed.hexdigest()[:_DIGITS]
