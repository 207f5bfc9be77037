"""Finding the cases in any files, folders, zips and arrays, from their headers alone."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from outlens.progress import Progress, silent
from outlens.readers import images
from outlens.readers.base import Source
from outlens.readers.cases import Case, Discovery, Skipped
from outlens.readers.naming import patient_folders, patient_key, unique_names
from outlens.readers.registry import read_sources
from outlens.readers.volume import VolumeCase
from outlens.readers.walk import walk


@contextmanager
def discover(
    inputs: Sequence[str | Path | np.ndarray],
    *,
    masks: Path | None = None,
    exclude: Collection[Path] = (),
    progress: Progress = silent,
) -> Iterator[Discovery]:
    """The cases under the inputs, and what was skipped. The files of zips last until the block ends.

    Args:
        masks: The file or folder of masks, so that those which lie among the inputs are not taken for scans.
        exclude: Files and folders to pass over silently, such as the run's own output.
    """
    paths = [entry for entry in inputs if not isinstance(entry, np.ndarray)]
    with tempfile.TemporaryDirectory(prefix="outlens-") as scratch:
        walked = list(walk(paths, Path(scratch), exclude))
        sources = {entry.file: entry for entry in walked if isinstance(entry, Source)}
        found = [
            *(entry for entry in walked if not isinstance(entry, Source)),
            *read_sources(list(sources.values()), progress),
        ]
        if masks is not None:
            found = _without_masks(found, masks.resolve())
        cases = _in_order([entry for entry in found if isinstance(entry, Case)], sources)
        for number, array in enumerate(entry for entry in inputs if isinstance(entry, np.ndarray)):
            cases.extend(images.array_cases(array, name=f"array-{number}"))
        skipped = sorted((entry for entry in found if isinstance(entry, Skipped)), key=lambda entry: entry.path)
        yield Discovery(_identify(cases, sources), tuple(skipped))


def _in_order(cases: list[Case], sources: dict[str, Source]) -> list[Case]:
    """As the files were walked. Cases of one folder or file, such as a series' phases, keep their reader's order."""
    rank = {file: index for index, file in enumerate(sources)}
    first: dict[str, int] = {}
    for case in cases:
        earliest = min((rank.get(file, len(rank)) for file in case.files), default=len(rank))
        first[case.path] = min(earliest, first.get(case.path, earliest))
    return sorted(cases, key=lambda case: first[case.path])


def _identify(cases: list[Case], sources: dict[str, Source]) -> tuple[Case, ...]:
    folders = patient_folders([sources[case.files[0]] for case in cases if case.files and case.files[0] in sources])
    identified = []
    for case, name in zip(cases, unique_names([case.name for case in cases]), strict=True):
        folder = folders.get(case.files[0]) if case.files else None
        patient = case.patient or patient_key(f"folder {folder}" if folder else f"case {name}")
        known = case.identified or folder is not None or case.kind in ("volume", "slide")
        identified.append(replace(case, name=name, patient=patient, identified=known))
    return tuple(identified)


def _without_masks(found: list[Case | Skipped], place: Path) -> list[Case | Skipped]:
    def is_mask(case: Case) -> bool:
        # Scans may lie among the masks, and only their values tell them apart.
        return isinstance(case, VolumeCase) and _lies_in(Path(case.files[0]), place) and case.holds_labels()

    return [Skipped(entry.path, "a mask") if isinstance(entry, Case) and is_mask(entry) else entry for entry in found]


def _lies_in(file: Path, place: Path) -> bool:
    """Whether the file, or the link that stands for it, is `place` or below it."""
    return file.resolve().is_relative_to(place) or file.parent.resolve().is_relative_to(place)
