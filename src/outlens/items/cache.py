"""All training items in one file on disk, so that a training set may be larger than memory."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError, UsageError
from outlens.items.base import CutOptions, Item, Pixels
from outlens.items.cutting import open_cut
from outlens.items.fingerprint import Fingerprint, number_groups
from outlens.items.journal import Journal
from outlens.items.preprocessing import Preprocessing
from outlens.progress import Progress, silent
from outlens.readers.cases import BrokenCase, Case
from outlens.wording import which_case

MAX_TILES = 2000
"""The default for the most tiles that one slide gives to a training set."""

_log = logging.getLogger("outlens")


@dataclass(frozen=True, kw_only=True)
class ItemStore:
    """Each array has an entry an item.

    Attributes:
        pixels: A read-only memory map [items, channels, size, size].
        case: The index of the item's case among those given.
        item: Its index within that case.
        patient: Counts from 0. Items of one patient must stay on one side of a split.
        scan: Counts volumes, slides and patients' folders of loose images from 0. It is -1 for a loose image that
            stands for itself.
    """

    pixels: Pixels
    case: NDArray[np.int64]
    item: NDArray[np.int64]
    patient: NDArray[np.int64]
    scan: NDArray[np.int64]
    fingerprint: Fingerprint

    def __len__(self) -> int:
        return len(self.case)

    @property
    def identified(self) -> bool:
        """Whether every item's patient or slide is known."""
        return bool((self.scan >= 0).all())

    @classmethod
    def build(
        cls,
        cases: Sequence[Case],
        preprocessing: Preprocessing,
        options: CutOptions,
        folder: Path,
        progress: Progress = silent,
        *,
        max_tiles: int = MAX_TILES,
        seed: int = 0,
        fingerprint: Fingerprint | None = None,
    ) -> Self:
        """Cut every case into `folder`, going on from what an earlier call with the same arguments left there.

        Args:
            fingerprint: That of these cases and options, if the caller already has it.
        """
        for case in cases:
            if isinstance(case, BrokenCase):
                raise unusable(case, case.message)
        fingerprint = fingerprint or Fingerprint.of(cases, options, progress)
        choices = (options.label, options.mpp, options.include, options.exclude)
        recipe = (fingerprint.digest, preprocessing, choices, max_tiles, seed)
        shape = (preprocessing.channels, preprocessing.size, preprocessing.size)
        with closing(Journal(folder, hashlib.sha256(repr(recipe).encode()).hexdigest(), math.prod(shape))) as journal:
            for number in range(journal.done, len(cases)):
                progress("Reading the normal images", number, len(cases))
                start = journal.next_item
                for item in _training_items(cases[number], preprocessing, options, start, max_tiles, (seed, number)):
                    journal.append(item)
                journal.finish_case()
            journal.save()
        progress("Reading the normal images", len(cases), len(cases))
        if not journal.rows:
            raise UsageError("The normal input gave no image, slice or tile to learn from.")
        case_of, item_of = np.array(journal.rows, np.int64).T
        return cls(
            pixels=np.memmap(journal.pixels, np.uint8, "r", shape=(len(case_of), *shape)),
            case=case_of,
            item=item_of,
            patient=np.array(number_groups(cases[number].patient for number in case_of), np.int64),
            scan=_number_scans([cases[number] for number in case_of]),
            fingerprint=fingerprint,
        )


def unusable(case: Case, cause: object) -> UsageError:
    """A fit stops at a case that it cannot read, since a model of the rest is not what was asked for."""
    message = f"Cannot learn from {which_case(case.path, case.name)}: {cause}"
    try:
        case.describe()
    except CaseError:
        message += " Mend or remove it: `outlens inspect` lists all such files."
    return UsageError(message)


def sample(indices: NDArray[np.int64], most: int, seed: Sequence[int]) -> NDArray[np.int64]:
    """A seeded choice of at most `most` of them, in rising order."""
    return np.sort(np.random.default_rng(seed).choice(indices, min(most, len(indices)), replace=False))


def _training_items(
    case: Case, preprocessing: Preprocessing, options: CutOptions, start: int, max_tiles: int, seed: Sequence[int]
) -> Iterator[Item]:
    """Those from the index `start` on."""
    kept = unread = 0
    try:
        with closing(open_cut(case, preprocessing, options)) as cut:
            chosen = np.arange(len(cut))
            if case.kind == "slide":
                chosen = sample(chosen, max_tiles, seed)
            for item in cut.items_at(chosen[chosen >= start]):
                if item.pixels is None and case.kind != "slide":
                    raise CaseError(item.error)
                if item.pixels is None:
                    unread += 1
                elif item.in_mask is not False:
                    kept += 1
                    yield item
    except CaseError as error:
        raise unusable(case, error) from error
    if unread:
        _log.warning("%s: left out %d unreadable tiles.", case.path, unread)
    elif not kept and not start:
        _log.warning("%s: left out, as its mask holds none of its slices.", case.path)


def _number_scans(cases: Sequence[Case]) -> NDArray[np.int64]:
    known = np.array([case.identified for case in cases])
    scans = np.full(len(cases), -1, np.int64)
    scans[known] = number_groups(
        f"folder {case.patient}" if case.kind == "image" else f"case {case.name}"
        for case, is_known in zip(cases, known, strict=True)
        if is_known
    )
    return scans
