"""Sorting frames into stacks: one for each series, orientation and acquisition, ordered by position."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from outlens.readers.cases import Skipped
from outlens.readers.dicom.headers import Frame
from outlens.readers.geometry import Grid, vector

SAME_POSITION_MM = 0.01
SAME_DIRECTION = 1e-3
SLICED_MODALITIES = frozenset({"CT", "MR", "PT"})

T = TypeVar("T")
Stack = list[Frame]


def grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return list(groups.values())


def find_stacks(frames: list[Frame]) -> Iterator[Stack | Skipped]:
    scanned = {frame.study for frame in frames if frame.study and is_placed(frame) and is_sliced(frame)}
    screens = {f.source.path for f in frames if f.captured and not is_placed(f) and f.study in scanned}
    yield from (Skipped(path, "a screen capture, not a scan") for path in sorted(screens))
    for series in grouped((frame for frame in frames if frame.source.path not in screens), _series_key):
        for parallel in _by_orientation(series):
            yield from _split(sorted(parallel, key=lambda frame: frame.order))


def grid_of(stack: Stack) -> Grid:
    first = stack[0]
    orientation = np.reshape(first.orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    aspect = first.aspect if first.aspect and min(first.aspect) > 0 else (1.0, 1.0)
    row_step, column_step = first.pixel_spacing or (aspect[0] / aspect[1], 1.0)
    across, down = orientation[0] * column_step, orientation[1] * row_step
    thickness = first.thickness if first.thickness and first.thickness > 0 else 1.0
    if is_placed(first):
        origins = [vector(frame.position or ()) for frame in stack]
    else:
        depths = _depths(stack) if _located(stack) else np.arange(len(stack)) * thickness
        origins = [vector(depth * np.cross(*orientation)) for depth in depths]
    return Grid(
        rows=first.slice.storage.rows,
        columns=first.slice.storage.columns,
        across=vector(across),
        down=vector(down),
        origins=tuple(origins),
        thickness=thickness,
        placed=is_placed(first),
        scaled=first.pixel_spacing is not None,
    )


def is_placed(frame: Frame) -> bool:
    return frame.position is not None and frame.orientation is not None


def is_sliced(frame: Frame) -> bool:
    """Whether the frame is one of a stack, and no picture by itself as a radiograph is."""
    return frame.modality in SLICED_MODALITIES or (is_placed(frame) and frame.modality is None)


def _series_key(frame: Frame) -> Hashable:
    storage = frame.slice.storage
    spacing = tuple(round(step, 3) for step in frame.pixel_spacing or ())
    whole = frame.series if is_sliced(frame) or is_placed(frame) else frame.source.file
    return whole, frame.modality, storage.rows, storage.columns, spacing, is_placed(frame)


def _by_orientation(frames: Stack) -> list[Stack]:
    groups: dict[tuple[float, ...], Stack] = {}
    for frame in frames:
        own = frame.orientation or (0.0,) * 6
        near = (key for key in groups if all(abs(a - b) < SAME_DIRECTION for a, b in zip(key, own, strict=True)))
        groups.setdefault(next(near, own), []).append(frame)
    return list(groups.values())


def _located(stack: Stack) -> bool:
    locations = [frame.location for frame in stack]
    return None not in locations and len(set(locations)) > 1


def _depths(stack: Stack) -> np.ndarray:
    """Positions along the normal; failing those, slice locations; failing those, the order of the instances."""
    if is_placed(stack[0]):
        normal = np.cross(*np.reshape(stack[0].orientation or (), (2, 3)))
        return np.array([frame.position for frame in stack]) @ normal
    if _located(stack):
        return np.array([frame.location for frame in stack])
    ranks = {order: rank for rank, order in enumerate(sorted({frame.order for frame in stack}))}
    return np.array([ranks[frame.order] for frame in stack], float)


def _places(stack: Stack) -> list[Stack]:
    """The frames at each position, in the order of the positions and then of the stack."""
    depths = _depths(stack)
    order = np.argsort(depths, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1)
    return [[stack[index] for index in sorted(run)] for run in runs]


def _split(stack: Stack) -> Iterator[Stack | Skipped]:
    """Only repeated positions make several volumes: the acquisition number also changes within one."""
    places = _places(stack)
    repeats = max(map(len, places))
    if repeats == 1:
        yield [place[0] for place in places]
        return
    for parts in _partitions(stack):
        # Many more parts than repeats would be the rotations of one acquisition, or a folder for each file.
        if 1 < len(parts) <= 2 * repeats and sum(len(_places(part)) for part in parts) > len(places):
            for part in parts:
                yield from _split(part)
            return
    copies = {frame.source.path for place in places for frame in _copies(place)}
    yield from (Skipped(path, "a copy of another slice") for path in sorted(copies))
    places = [[frame for frame in place if frame.source.path not in copies] for place in places]
    for turn in range(max(map(len, places))):
        yield [place[turn] for place in places if turn < len(place)]


def _partitions(stack: Stack) -> Iterator[list[Stack]]:
    yield grouped(stack, lambda frame: Path(frame.source.file).parent)
    for index in range(len(stack[0].phases)):
        yield grouped(stack, lambda frame: frame.phases[index])  # noqa: B023


def _copies(place: Stack) -> Iterator[Frame]:
    for same in grouped(place, lambda frame: (frame.slice.instance_uid, frame.order)):
        yield from (frame for frame in same[1:] if filecmp.cmp(same[0].slice.file, frame.slice.file, shallow=False))
