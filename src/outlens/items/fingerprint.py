"""Telling whether training data is the same as before, wherever it now lies, and naming what is not."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from outlens.errors import UsageError
from outlens.items.base import CutOptions
from outlens.progress import Progress, silent
from outlens.readers.cases import Case
from outlens.readers.images import ImageCase

_BLOCK_BYTES = 1 << 20
_MOST_BLOCKS = 256
"""A file of more blocks than this, such as a slide, is hashed at this many evenly spaced ones."""


@dataclass(frozen=True)
class Fingerprint:
    """
    Attributes:
        digest: Of the cases' contents, order and grouping by patient, and of the masks and annotations.
        parts: A digest for each name. Names can hold patients' names, so these are not for a model.
    """

    digest: str
    parts: dict[str, str]

    @classmethod
    def of(cls, cases: Sequence[Case], options: CutOptions | None = None, progress: Progress = silent) -> Self:
        parts = {}
        for done, case in enumerate(cases):
            progress("Checking the data", done, len(cases))
            if isinstance(case, ImageCase) and case.array is not None:
                content = hashlib.sha256(f"{case.array.dtype}{case.array.shape}".encode())
                content.update(np.ascontiguousarray(case.array).data)
                parts[case.name] = content.hexdigest()[:16]
            else:
                parts[case.name] = _hash_files(case.files)
        progress("Checking the data", len(cases), len(cases))
        for name, path in (("--masks", options.masks), ("--annotations", options.annotations)) if options else ():
            if path is not None:
                files = [path] if path.is_file() else sorted(path.rglob("[!.]*"))
                parts[name] = _hash_files(str(file) for file in files if file.is_file())
        patients = number_groups(case.patient for case in cases)
        return cls(hashlib.sha256(repr((list(parts.values()), patients)).encode()).hexdigest(), parts)

    def changes(self, earlier: "Fingerprint") -> str:
        """What differs from an earlier fingerprint, as a phrase that is empty if nothing does."""
        if self.digest == earlier.digest:
            return ""
        kinds = {
            "added": [name for name in self.parts if name not in earlier.parts],
            "removed": [name for name in earlier.parts if name not in self.parts],
            "changed": [name for name, part in self.parts.items() if earlier.parts.get(name, part) != part],
        }
        phrases = [
            f"{names[0]} was {verb}" if len(names) == 1 else f"{names[0]} and {len(names) - 1} more were {verb}"
            for verb, names in kinds.items()
            if names
        ]
        return "; ".join(phrases) or "the cases are in another order, or belong to other patients"


def number_groups(keys: Iterable[str]) -> list[int]:
    """Number equal keys alike, in the order in which they first appear."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _hash_files(files: Iterable[str]) -> str:
    content = hashlib.sha256()
    for file in files:
        try:
            with Path(file).open("rb", buffering=0) as stream:
                size = os.fstat(stream.fileno()).st_size
                content.update(size.to_bytes(8))
                for start in range(0, size, max(_BLOCK_BYTES, size // _MOST_BLOCKS)):
                    stream.seek(start)
                    content.update(stream.read(min(_BLOCK_BYTES, size - start)))
        except OSError as error:
            raise UsageError(f"{file} cannot be read: {error.strerror}.") from error
    return content.hexdigest()[:16]
