"""The input of a fit, a run or an evaluation, as the user gives it. Never imports torch."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from outlens.errors import UsageError
from outlens.items.base import CutOptions
from outlens.progress import Progress
from outlens.readers.cases import Discovery
from outlens.readers.discover import discover
from outlens.wording import counted

Input = str | Path | np.ndarray
Inputs = Input | Sequence[Input]
"""Files, folders, zips and arrays: one, or a sequence of them."""


def listed(inputs: Inputs) -> list[Input]:
    entries = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, Input | bytes) else [inputs]
    for entry in entries:
        if not isinstance(entry, Input):
            # A DICOM data set is iterable too, and its elements mean nothing to the caller.
            wrong = entry if isinstance(inputs, Sequence | Iterator) else inputs
            raise UsageError(f"Input must be paths or NumPy arrays, not {type(wrong).__name__}.")
    return entries


@contextmanager
def find_cases(
    inputs: Inputs, cut: CutOptions, progress: Progress, *, own: Collection[Path] = (), called: str | None = None
) -> Iterator[Discovery]:
    """The cases under `inputs`, at least one.

    Args:
        own: The run's own output, which may lie among the input and is passed over.
        called: What to call the input if it holds nothing. By default, its path.
    """
    entries = listed(inputs)
    progress("Finding the input", 0, 0)
    with discover(entries, masks=cut.masks, exclude=[path.resolve() for path in own], progress=progress) as found:
        if not found.cases:
            one_path = len(entries) == 1 and not isinstance(entries[0], np.ndarray)
            where = called or (entries[0] if one_path else "the input")
            skipped = found.skipped
            why = f" ({counted(len(skipped), 'file')} skipped, the first as: {skipped[0].reason})" if skipped else ""
            raise UsageError(f"There are no images, scans or slides in {where}{why}.")
        yield found
