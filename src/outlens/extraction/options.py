"""What `extract` is asked for."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from outlens.errors import UsageError, check
from outlens.items.base import CutOptions
from outlens.items.cache import MAX_TILES

NORMAL = "normal"
SIZE_RANGE = (8, 4096)

_SET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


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
        (smallest, largest), (level, width) = SIZE_RANGE, self.window
        check("--size", self.size, self.size is None or smallest <= self.size <= largest, f"{smallest} to {largest}")
        check("--window", self.window, math.isfinite(level + width) and width > 0, "a level and a positive width")
        check("--patch-mpp", self.patch_mpp, 0 < self.patch_mpp < math.inf, "a positive number")
        check("--max-patches", self.max_patches, self.max_patches >= 1, "at least 1")
        check("--test-share", self.test_share, 0 <= self.test_share < 1, "at least 0 and under 1")
        if self.annotated_only and self.cut.annotations is None:
            raise UsageError("--annotated-only needs --annotations.")
        try:
            re.compile(self.patient_pattern or "")
        except re.error as error:
            raise UsageError(f"--patient-pattern {self.patient_pattern!r} is no regular expression: {error}.") from None
