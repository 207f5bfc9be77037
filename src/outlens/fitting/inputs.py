"""The normal input of a fit or a calibration."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from outlens.errors import UsageError
from outlens.fitting.split import Indices
from outlens.inputs import Inputs, find_cases, listed
from outlens.items.base import CutOptions, Pixels
from outlens.progress import Progress
from outlens.readers.cases import Case
from outlens.wording import counted

_NOUNS = {"image": "image", "volume": "scan", "slide": "slide", "unknown": "file"}


@contextmanager
def find_normals(
    inputs: Inputs, cut: CutOptions, progress: Progress, *, folder: Path | None = None
) -> Iterator[Sequence[Case]]:
    """The cases under `inputs`, at least one. The model's `folder` may lie among them, and is passed over."""
    entries = listed(inputs)
    paths = [Path(entry) for entry in entries if not isinstance(entry, np.ndarray)]
    if folder is not None and any(path.resolve().is_relative_to(folder.resolve()) for path in paths):
        raise UsageError(f"The normal images lie in {folder}: give the model a folder of its own.")
    with find_cases(entries, cut, progress, own=[folder] if folder else []) as found:
        yield found.cases


def describe_cases(cases: Sequence[Case]) -> str:
    """Such as `3 scans, 120 images`."""
    return ", ".join(counted(count, _NOUNS[kind]) for kind, count in Counter(case.kind for case in cases).items())


def spread_sample(pixels: Pixels, chosen: Indices, count: int) -> Pixels:
    """At most `count` of the chosen items, evenly spaced, in memory."""
    return np.asarray(pixels[chosen[np.linspace(0, len(chosen) - 1, min(count, len(chosen))).astype(int)]])
