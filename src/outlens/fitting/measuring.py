"""Measuring the held-out normals within a deadline, keeping what is done so that a kill loses little."""

import time
from pathlib import Path

from safetensors.numpy import load, save

from outlens.files import atomic
from outlens.fitting.split import Indices
from outlens.items.base import Pixels
from outlens.model import Columns, Model, join_columns
from outlens.progress import Progress
from outlens.projection.base import ProjectorName
from outlens.projection.descent import CPU_GROUP

_SECONDS_UNSAVED = 1.0
_PEAK = "peak of "
_CHECKING_PASSES = 100
"""The health check and the residual's scale draw some hundreds of images, and compare few."""


def measure_until(
    model: Model,
    pixels: Pixels,
    order: Indices,
    projector: ProjectorName,
    *,
    fewest: int,
    deadline: float,
    progress: Progress,
    journal: Path | None,
) -> tuple[Columns, Columns]:
    """The components and the maps' peaks of the first items in `order`: at least `fewest`, and more as time allows."""
    slow = projector != "encoder" and model.device.type == "cpu"
    size = min(model.batch_size, CPU_GROUP) if slow else model.batch_size
    chunks: list[Columns] = [load(journal.read_bytes())] if journal is not None and journal.exists() else []
    first = sum(len(chunk[model.settings.anatomy]) for chunk in chunks)
    saved, last_took = time.monotonic(), 0.0

    def advance(task: str, part: float, total: float) -> None:
        progress("Calibrating", done + part, len(order))

    for done in range(first, len(order), size):
        progress("Calibrating", done, len(order))
        began = time.monotonic()
        if done >= fewest and began + last_took > deadline:
            break
        components, peaks = model.measure_normals(pixels[order[done : done + size]], projector, advance)
        chunks.append(components | {_PEAK + name: values for name, values in peaks.items()})
        if journal is not None and time.monotonic() - saved >= _SECONDS_UNSAVED:
            chunks, saved = [join_columns(chunks)], time.monotonic()
            with atomic(journal) as partial:
                partial.write_bytes(save(chunks[0]))
        last_took = time.monotonic() - began
    progress("Calibrating", len(order), len(order))
    found = join_columns(chunks)
    peaks = {name.removeprefix(_PEAK): found.pop(name) for name in list(found) if name.startswith(_PEAK)}
    return found, peaks


def seconds_to_calibrate(model: Model, pixels: Pixels, items: int) -> float:
    """How long all that follows training will take on this machine, as busy as it now is."""
    settings, projector = model.settings.projection, model.projector
    steps = {"encoder": 0, "refine": settings.refine_steps, "paper": settings.steps}[projector]
    batch = pixels[: max(1, model.batch_size // 4)]
    model.measure_normals(batch[:1], "encoder")
    began = time.monotonic()
    model.measure_normals(batch, "encoder")
    # A step of descent costs about as much as this whole pass, which is mostly LPIPS.
    return (time.monotonic() - began) / len(batch) * (items * (1 + steps) + _CHECKING_PASSES)
