"""What `extract` is asked for, and which patients it puts in the test split."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from outlens.errors import UsageError, check
from outlens.items.base import CutOptions
from outlens.items.cache import MAX_TILES
from outlens.readers.cases import Case

NORMAL = "normal"
SIZE_RANGE = (8, 4096)

_SET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_SLIDE_PATIENT = re.compile(r"patient[ _-]?\d+", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ExtractOptions:
    """
    Attributes:
        cut: Its `include` names the annotation classes that are anomalous; with none named, all are.
        anomalous: For each test set's name, the inputs that are anomalous throughout.
        annotated_set: The name of the test set that annotated regions go to.
        annotated_only: Leave out slides with no annotation file, rather than take them as normal.
        size: The side of an image. None is the slices' own, or 64 for slides.
        patch_mpp: Microns per pixel of the patches that are cut from slides.
        max_patches: The most that one slide gives to one set.
        patient_pattern: A regular expression whose match in a case's name is its patient.
    """

    cut: CutOptions = field(default_factory=CutOptions)
    anomalous: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    annotated_set: str = "tumour"
    annotated_only: bool = False
    size: int | None = None
    grey: bool = False
    window: tuple[float, float] = (50.0, 350.0)
    patch_mpp: float = 1.0
    max_patches: int = MAX_TILES
    test_share: float = 0.2
    patient_pattern: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in (*self.anomalous, self.annotated_set):
            if not _SET_NAME.fullmatch(name) or name.casefold() == NORMAL:
                raise UsageError(f"A test set's name takes letters, digits, - and _, and is not 'normal': {name!r}.")
        smallest, largest = SIZE_RANGE
        check(
            "--size", self.size, self.size is None or smallest <= self.size <= largest, f"from {smallest} to {largest}"
        )
        check(
            "--window",
            self.window,
            math.isfinite(sum(self.window)) and self.window[1] > 0,
            "a level and a positive width",
        )
        check("--patch-mpp", self.patch_mpp, 0 < self.patch_mpp < math.inf, "a positive number")
        check("--max-patches", self.max_patches, self.max_patches >= 1, "at least 1")
        check("--test-share", self.test_share, 0 <= self.test_share < 1, "at least 0 and under 1")
        if self.annotated_only and self.cut.annotations is None:
            raise UsageError("--annotated-only needs --annotations.")
        try:
            re.compile(self.patient_pattern or "")
        except re.error as error:
            raise UsageError(f"--patient-pattern {self.patient_pattern!r} is no regular expression: {error}.") from None


def patient_of(case: Case, pattern: str | None) -> str:
    """Slides carry no patient, so several of one patient are known only by their names or their folder."""
    if pattern is None:
        match = _SLIDE_PATIENT.search(case.name) if case.kind == "slide" else None
    elif (match := re.search(pattern, case.name)) is None:
        raise UsageError(f"--patient-pattern {pattern!r} finds nothing in the name {case.name}.")
    return f"named {match[0].casefold()}" if match else case.patient


def choose_test_patients(
    normal: Sequence[int], *, annotated: set[int], anomalous: set[int], share: float, seed: int
) -> set[int]:
    """Every patient with an anomalous case, and `share` of those with normal ones.

    Patients with annotated regions come first, since such regions are of use only in the test split.
    """
    patients = np.random.default_rng(seed).permutation(sorted(set(normal))).tolist()
    patients.sort(key=lambda patient: (patient not in anomalous, patient not in annotated))
    wanted = max(1, round(share * len(patients))) if share else 0
    keep_one = len(patients) > 1 or not annotated
    return anomalous | set(patients[: min(wanted, len(patients) - keep_one)])
