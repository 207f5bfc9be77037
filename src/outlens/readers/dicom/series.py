"""DICOM files to cases. A series with one bad file is an error, never a shorter series."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlens.errors import CaseError
from outlens.readers.base import Source, shared_start
from outlens.readers.cases import BrokenCase, Case, Skipped
from outlens.readers.dicom.headers import Damaged, Frame, SlidePart, read_header
from outlens.readers.dicom.pixels import Slice, read_planes
from outlens.readers.dicom.stacks import Stack, find_stacks, grid_of, grouped, is_sliced
from outlens.readers.slides import SlideCase
from outlens.readers.volume import Plane, VolumeCase
from outlens.readers.walk import printable


@dataclass(frozen=True, kw_only=True)
class DicomCase(VolumeCase):
    """`slices[k]` is the source of plane k, both of `grid` and of the case's map."""

    slices: tuple[Slice, ...] = field(repr=False)

    def planes(self, *, display: bool = False) -> Iterator[Plane]:
        return read_planes(self.slices, padding=display, invert=display and not self._inverted_in_name_only())

    def path_of(self, plane: int) -> str:
        return self.slices[plane].path

    def holds_labels(self) -> bool:
        return False

    def _inverted_in_name_only(self) -> bool:
        """Whether a MONOCHROME1 CT is in Hounsfield units as it stands. Some writers turn its values over too."""
        middle = self.slices[len(self.slices) // 2]
        if self.modality != "CT" or self.eight_bit or not middle.storage.inverted:
            return False
        (kept,), (turned,) = (read_planes([middle], invert=invert) for invert in (False, True))
        air, soft_tissue = -1100, 200
        return bool(((kept > air) & (kept < soft_tissue)).sum() > ((turned > air) & (turned < soft_tissue)).sum())


def find_series(sources: Sequence[Source]) -> Iterator[Case | Skipped]:
    headers = [read_header(source) for source in sources]
    yield from (header for header in headers if isinstance(header, Skipped))
    for parts in grouped((header for header in headers if isinstance(header, SlidePart)), lambda part: part.series):
        yield parts[0].source.case(SlideCase, files=tuple(part.source.file for part in parts), patient=parts[0].patient)

    found = list(find_stacks([frame for header in headers if isinstance(header, list) for frame in header]))
    yield from (entry for entry in found if isinstance(entry, Skipped))
    stacks = [entry for entry in found if isinstance(entry, list)]
    in_folder: dict[Path, list[int]] = defaultdict(list)
    for index, stack in enumerate(stacks):
        for folder in {Path(frame.source.file).parent for frame in stack}:
            in_folder[folder].append(index)

    spoiled: dict[int, Damaged] = {}
    for damaged in (header for header in headers if isinstance(header, Damaged)):
        beside = in_folder[Path(damaged.source.file).parent]
        owners = [index for index in beside if _may_belong(damaged, stacks[index])]
        spoiled.update(dict.fromkeys(owners, damaged))
        if not owners:
            yield damaged.source.broken(damaged.source.error or f"The file {damaged.fault}.")
    for index, stack in enumerate(stacks):
        yield _case(stack, spoiled.get(index))


def _may_belong(damaged: Damaged, stack: Stack) -> bool:
    first = stack[0]
    if not is_sliced(first) or any(frame.slice.frame for frame in stack[:2]):
        return False
    if damaged.series_uid:
        return damaged.series_uid == first.series[0]
    return damaged.source.numbered or not first.source.numbered


def _case(stack: Stack, damaged: Damaged | None) -> Case:
    first = stack[0]
    sources = list({frame.source.file: frame.source for frame in stack}.values())
    fields = {**_whereabouts(sources), "patient": first.patient, "identified": True}
    try:
        _check_whole(stack, damaged)
        return first.source.case(
            DicomCase,
            **fields,
            grid=grid_of(stack),
            modality=first.modality,
            type_range=None if first.slice.storage.floating else first.slice.type_range,
            slices=tuple(frame.slice for frame in stack),
            uids=frozenset({first.series[0], *(frame.slice.instance_uid for frame in stack)}),
            frame_of_reference=first.frame_of_reference,
        )
    except CaseError as error:
        return first.source.case(BrokenCase, **fields, message=str(error))


def _check_whole(stack: Stack, damaged: Damaged | None) -> None:
    bad: Frame | Damaged | None = next((frame for frame in stack if frame.fault), damaged)
    if bad is None:
        return
    cause = f"The file {bad.source.parts[-1]} {bad.fault}"
    raise CaseError(f"{cause}, and may be a slice of this series." if bad is damaged else f"{cause}.")


def _whereabouts(sources: list[Source]) -> dict[str, Any]:
    """A series of several files is known by the folder that holds them all."""
    if len(sources) == 1:
        return {}
    folder = Path(*shared_start(Path(source.path).parent.parts for source in sources))
    parts = shared_start(source.parts[:-1] for source in sources)
    return {
        "name": "/".join(parts) or printable(folder.resolve().name),
        "path": str(folder),
        "files": tuple(source.file for source in sources),
    }
