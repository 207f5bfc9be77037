"""An account of some inputs in plain values, as `outlens inspect` prints it."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from outlens.errors import CaseError
from outlens.progress import Progress, silent
from outlens.readers.discover import discover
from outlens.readers.masks.matching import find_organ
from outlens.readers.volume import VolumeCase


def inspect(
    inputs: Sequence[str | Path], progress: Progress = silent, *, masks: Path | None = None, label: str | None = None
) -> dict[str, list[dict[str, Any]]]:
    """The `cases` that can be read, the `errors` that cannot, and what is `skipped`. Images and scans are decoded."""
    cases, errors = [], []
    with discover(inputs, masks=masks, progress=progress) as found:
        for done, case in enumerate(found.cases, 1):
            names = {"case": case.name, "path": case.path}
            try:
                facts = case.describe()
                if masks is not None and isinstance(case, VolumeCase):
                    organ, _ = find_organ(case, masks, label)
                    facts |= {"mask": organ.source, "slices_in_mask": int(organ.held_by(case.grid).sum())}
                cases.append({**names, "kind": case.kind, **facts})
            except CaseError as error:
                errors.append({**names, "message": str(error)})
            progress("Reading", done, len(found.cases))
    return {"cases": cases, "errors": errors, "skipped": [asdict(entry) for entry in found.skipped]}
