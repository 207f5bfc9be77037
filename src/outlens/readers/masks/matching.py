"""Which of the masks belongs to a scan: by DICOM reference, else by name, else by position."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from outlens.errors import CaseError
from outlens.readers import dicom, nifti, nrrd
from outlens.readers.base import Source, split_suffix
from outlens.readers.cases import BrokenCase
from outlens.readers.geometry import Grid
from outlens.readers.masks.label_volumes import LabelVolume
from outlens.readers.masks.organ import Mask, Organ, contains, named, words
from outlens.readers.volume import VolumeCase
from outlens.readers.walk import walk

LISTED_MASKS = 4

_GENERIC = frozenset(words("ct gt image images imaging img label labels mask masks scan seg segmentation volume"))


@dataclass(frozen=True, kw_only=True)
class _Unreadable(Mask):
    """Still matched by its name, so that its scan gets the cause and no other scan's mask."""

    cause: str

    def label_names(self) -> dict[int, str]:
        return {}

    def organ(self, label: str | None, target: Grid) -> Organ:
        raise CaseError(f"The mask {self.name} cannot be read. {self.cause}")


def find_organ(case: VolumeCase, place: Path, label: str | None) -> tuple[Organ, tuple[str, ...]]:
    """The organ in the case's own mask, which lies at or under `place`, and any note on how that was found."""
    own_file = Path(case.files[0]).resolve()
    masks = [mask for mask in _masks_at(place) if Path(mask.file).resolve() != own_file]
    if not masks:
        raise CaseError("There is no NIfTI, NRRD, DICOM SEG or RTSTRUCT mask at --masks, where zips are not opened.")
    tests: tuple[Callable[[Mask], bool], ...] = (
        lambda mask: _refers_to(mask, case),
        lambda mask: _shares_frame(mask, case),
        lambda mask: _name_match(mask, Path(case.path)) == 2,
        lambda mask: _name_match(mask, Path(case.path)) == 1,
    )
    eligible = [mask for mask in masks if not _is_of_another_scan(mask, case)]
    for test in tests:
        if matches := [mask for mask in eligible if test(mask)]:
            return _organ(_the_one(matches, case, label), case, label), ()
    if place.is_dir():
        eligible = [mask for mask in eligible if _same_box(mask, case)]
        eligible = [mask for mask in eligible if not _is_named_for_another(mask, Path(case.path), masks)]
    if not eligible:
        unread = [mask.name for mask in masks if isinstance(mask, _Unreadable)]
        also = f", and {unread[0]} cannot be read" if unread else ""
        raise CaseError(f"No mask at --masks matches this scan by DICOM reference, name or position{also}.")
    mask = _the_one(eligible, case, label)
    return _organ(mask, case, label), (f"The mask {mask.name} was matched by its position alone.",)


def _masks_at(place: Path) -> list[Mask]:
    listing = tuple((folder, tuple(names)) for folder, _, names in os.walk(place.absolute()))
    sources = _mask_files(place, listing) if listing else walk([place], None)
    return [mask for source in sources if isinstance(source, Source) and (mask := _read_latest(source))]


@lru_cache(maxsize=1)
def _mask_files(place: Path, listing: object) -> list[Source]:
    """Remembered while the same files are there: each case asks, and the masks may lie among a whole export."""
    return [source for source in walk([place], None) if isinstance(source, Source) and _read_latest(source)]


def _read_latest(source: Source) -> Mask | None:
    return _read(source, 0 if source.error else Path(source.file).stat().st_mtime_ns)


@lru_cache(maxsize=2**16)
def _read(source: Source, changed: int) -> Mask | None:
    below = source.parts[1:] or source.parts
    fields: dict[str, Any] = {"name": "/".join(below), "parts": (*below[:-1], split_suffix(below[-1])[0])}
    if dicom.claims(source):
        from outlens.readers.masks.dicom_objects import read_mask

        try:
            return read_mask(source.file, **fields)
        except Exception:  # pydicom raises many kinds.
            return _Unreadable(file=source.file, cause="It is truncated or damaged.", **fields)
    for reader in (nifti, nrrd):
        if reader.claims(source) or source.suffix in reader.SUFFIXES:
            (volume,) = reader.read([source])
            if isinstance(volume, BrokenCase):
                return _Unreadable(file=source.file, cause=volume.message, **fields)
            return LabelVolume(file=source.file, grid=volume.grid, volume=volume, **fields)
    return None


def _holds_labels(mask: Mask) -> bool:
    return not isinstance(mask, LabelVolume) or mask.volume.holds_labels()


def _refers_to(mask: Mask, case: VolumeCase) -> bool:
    return not mask.references.isdisjoint(case.uids)


def _shares_frame(mask: Mask, case: VolumeCase) -> bool:
    return case.frame_of_reference in mask.frames_of_reference


def _is_of_another_scan(mask: Mask, case: VolumeCase) -> bool:
    if mask.frames_of_reference and case.frame_of_reference:
        return not _shares_frame(mask, case) and not _refers_to(mask, case)
    # The mask p2/venous.nii is not that of the scan p1/venous.nii, if there is a scan p2/venous.nii.
    scan = Path(case.path).absolute()
    twins = (scan.parent.parent / folder / scan.name for folder in mask.parts[:-1] if folder != scan.parent.name)
    return any(twin.exists() and twin.resolve() != Path(mask.file).resolve() for twin in twins)


def _telling(name: str) -> list[str]:
    """The words of a name, without those that any scan or mask might have, or nnU-Net's channel number."""
    return [word for word in words(name.removesuffix("_0000")) if word not in _GENERIC]


def _name_match(mask: Mask, scan: Path) -> int:
    """2 if the mask or one of its folders has the scan's name; 1 if that name is part of its own; else 0."""
    stem = split_suffix(scan.name)[0]
    # A scan with a name like imaging.nii.gz is known by its folder.
    own = _telling(stem) or _telling(scan.absolute().parent.name)
    theirs = [_telling(part) for part in mask.parts]
    if (own and own in theirs) or words(stem) == words(mask.parts[-1]) == words("/".join(mask.parts)):
        return 2
    numbers = [word for word in own if word.isdecimal()]
    # The numbers must all agree, so that the mask of case 3_1 is not taken for that of case 3.
    return int(any(contains(part, own) and numbers == [word for word in part if word.isdecimal()] for part in theirs))


def _is_named_for_another(mask: Mask, scan: Path, masks: list[Mask]) -> bool:
    """Scans from one scanner can share a grid, and one whose mask is missing must not get its neighbour's."""
    own = {word for word in words("/".join(scan.parts[-2:]).removesuffix(scan.suffix)) if word.isdecimal()}
    theirs = {word for word in words("/".join(mask.parts)) if word.isdecimal()}
    if own and theirs and own.isdisjoint(theirs):
        return True
    taken = {Path(other.file).resolve() for other in masks} | {Path(mask.file).resolve().parent}
    siblings = scan.parent.iterdir() if scan.parent.is_dir() else ()
    return any(_name_match(mask, sibling) for sibling in siblings if sibling.resolve() not in taken)


def _same_box(mask: Mask, case: VolumeCase) -> bool:
    if mask.grid is None:
        return False
    if not (mask.grid.placed and case.grid.placed):
        return mask.grid.shape == case.grid.shape
    voxel = max(np.linalg.norm(grid.affine[:3, :3], axis=0).max() for grid in (mask.grid, case.grid))
    return bool(np.abs(mask.grid.bounds - case.grid.bounds).max() <= voxel)


def _the_one(masks: list[Mask], case: VolumeCase, label: str | None) -> Mask:
    narrowings: list[Callable[[Mask], bool]] = [
        lambda mask: _name_match(replace(mask, parts=mask.parts[:-1] or ("",)), Path(case.path).parent) > 0,
        lambda mask: label is not None and words(mask.parts[-1]) == words(label),
        lambda mask: label is not None and (mask.is_named(label) or bool(named(label, mask.label_names()))),
        lambda mask: _name_match(mask, Path(case.path)) > 0,
        lambda mask: _same_box(mask, case),
        # Scans may lie among the masks. Telling them apart reads every voxel, so it is not done for many.
        lambda mask: len(masks) <= LISTED_MASKS and _holds_labels(mask),
    ]
    for narrowing in narrowings:
        if len(masks) > 1:
            masks = [mask for mask in masks if narrowing(mask)] or masks
    if len(masks) > 1:
        listed = ", ".join(mask.name for mask in masks[:LISTED_MASKS]) + (", …" if len(masks) > LISTED_MASKS else "")
        raise CaseError(f"{len(masks)} masks match this scan ({listed}): name one with --masks or --label.")
    return masks[0]


def _organ(mask: Mask, case: VolumeCase, label: str | None) -> Organ:
    if isinstance(mask, LabelVolume) and not (mask.volume.grid.placed and case.grid.placed):
        if not _same_box(mask, case):
            raise CaseError(f"The mask {mask.name} and the scan differ in shape, and one of them has no geometry.")
    elif not case.grid.placed and not isinstance(mask, _Unreadable):
        raise CaseError(f"The scan does not state its position, so the mask {mask.name} cannot be laid on it.")
    organ = mask.organ(label, case.grid)
    if not _overlap(organ.grid, case.grid):
        raise CaseError(f"The mask {mask.name} lies wholly outside the scan, so it is not this scan's.")
    return replace(organ, source=mask.name)


def _overlap(first: Grid, second: Grid) -> bool:
    return bool((first.bounds[0] <= second.bounds[1]).all() and (second.bounds[0] <= first.bounds[1]).all())
