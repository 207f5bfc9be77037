"""Cutting each case, and writing its images and their manifest."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from outlens.errors import CaseError, UsageError
from outlens.extraction.options import NORMAL, ExtractOptions
from outlens.extraction.plan import Entry, plan
from outlens.files import atomic, write_json
from outlens.items.base import CutOptions, Item, Pixels
from outlens.items.cache import sample
from outlens.items.cutting import open_cut
from outlens.items.fingerprint import Fingerprint
from outlens.items.preprocessing import Preprocessing
from outlens.items.slides.cut import SlideCut
from outlens.items.survey import survey
from outlens.outputs.folder import claim
from outlens.outputs.tables import write_table
from outlens.progress import Progress, silent
from outlens.readers.cases import BrokenCase, Case
from outlens.readers.discover import discover

MANIFEST_COLUMNS = ("path", "split", "label", "patient", "case", "item", "x", "y", "side", "position_mm")
SOURCE_COLUMNS = ("case", "patient", "split", "source", "status", "images", "message")
SLIDE_PATCH_SIZE = 64
ANOMALOUS_SHARE = 0.5
"""The least part of a patch that annotated regions must cover for it to be anomalous. A normal one has none."""

_OUTPUTS = ("train", "test", "manifest.csv", "sources.csv", "extract.json")
_log = logging.getLogger("outlens")


@dataclass(frozen=True)
class Extraction:
    """How the images were made, how many each folder holds, and how many cases could not be read."""

    preprocessing: Preprocessing
    counts: dict[str, int]
    errors: int


def extract(
    inputs: Sequence[Path],
    output: Path,
    options: ExtractOptions,
    progress: Progress = silent,
    *,
    overwrite: bool = False,
) -> Extraction:
    """Write `train/`, `test/normal/` and `test/<set>/`. The inputs are normal, but for their annotated regions."""
    sets = {NORMAL: tuple(inputs), **options.anomalous}
    for path in (path for paths in sets.values() for path in paths):
        if output.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"The output {output} lies inside the input {path}: choose a folder outside it.")
    with ExitStack() as stack:
        found = {
            name: stack.enter_context(discover(paths, masks=options.cut.masks, progress=progress))
            for name, paths in sets.items()
        }
        entries = plan({name: discovery.cases for name, discovery in found.items()}, options)
        readable = [entry.case for entry in entries if not isinstance(entry.case, BrokenCase)]
        preprocessing = _choose_preprocessing(readable, options)
        settings = {
            **asdict(options),
            "the input": Fingerprint.of(readable, options.cut, progress).digest[:12],
            "the number of cases": len(entries),
        }
        held = stack.enter_context(
            claim(output, command="extract", settings=settings, outputs=_OUTPUTS, overwrite=overwrite)
        )
        if held.state == "finished":
            record = json.loads((output / "extract.json").read_bytes())
            return Extraction(preprocessing, record["images"], record["errors"])
        return _write(entries, output, preprocessing, options, progress)


def _choose_preprocessing(cases: Sequence[Case], options: ExtractOptions) -> Preprocessing:
    seen = survey(cases, strict=False)
    return Preprocessing(
        size=options.size or seen.side or SLIDE_PATCH_SIZE,
        channels=1 if options.grey else seen.channels,
        window=options.window if seen.hounsfield else None,
        mpp=options.patch_mpp if "slide" in seen.kinds else None,
        value_range=seen.value_range,
        modality=seen.modality,
    )


def _write(
    entries: Sequence[Entry], output: Path, preprocessing: Preprocessing, options: ExtractOptions, progress: Progress
) -> Extraction:
    counts: Counter[str] = Counter()
    errors = 0
    with (
        write_table(output / "manifest.csv", MANIFEST_COLUMNS) as list_image,
        write_table(output / "sources.csv", SOURCE_COLUMNS) as list_source,
    ):
        for done, entry in enumerate(entries):
            progress("Extracting", done, len(entries))
            patient, case = f"patient{entry.patient:04}", f"case{entry.number:05}"
            split = "test" if entry.in_test else "train"
            images, message = 0, ""
            try:
                for label, item in _labelled_items(entry, preprocessing, options):
                    if item.pixels is None:
                        message = "Some tiles could not be read, and were left out."
                        continue
                    folder = f"test/{label}" if entry.in_test else "train"
                    path = f"{folder}/{patient}/{case}_{item.index:06}.png"
                    _save(output / path, item.pixels)
                    place = (*item.place, None) if len(item.place) == 3 else (None, None, None, *(item.place or [None]))
                    list_image((path, split, label, patient, case, item.index, *place))
                    counts[folder] += 1
                    images += 1
            except CaseError as error:
                message = str(error)
            if message or not images:
                _log.warning("%s: %s", entry.case.path, message or "it gave no image.")
            errors += bool(message)
            list_source((case, patient, split, entry.case.path, "error" if message else "ok", images, message))
    progress("Extracting", len(entries), len(entries))
    for folder in ("train", "test/normal") if options.test_share else ("train",):
        if not counts[folder]:
            _log.warning("%s/ is empty: a split by patient needs normal images of at least two patients.", folder)
    totals = dict(sorted(counts.items()))
    record = {"preprocessing": asdict(preprocessing), "seed": options.seed, "images": totals, "errors": errors}
    write_json(output / "extract.json", record)
    return Extraction(preprocessing, totals, errors)


def _labelled_items(entry: Entry, preprocessing: Preprocessing, options: ExtractOptions) -> Iterator[tuple[str, Item]]:
    # The masks are of the normal organ, which an anomalous scan need not hold.
    masks = options.cut.masks if entry.label == NORMAL else None
    whole = CutOptions(masks=masks, label=options.cut.label if masks else None, mpp=options.cut.mpp)
    with closing(open_cut(entry.case, preprocessing, whole)) as cut:
        for note in cut.notes:
            _log.info("%s: %s", entry.case.path, note)
        if not isinstance(cut, SlideCut):
            yield from ((entry.label, item) for item in cut.items() if item.in_mask is not False)
            return
        tiles = _label_tiles(entry, cut, options) if entry.annotated else {entry.label: np.arange(len(cut))}
        for label, indices in tiles.items():
            chosen = sample(indices, options.max_patches, (options.seed, entry.number))
            yield from ((label, item) for item in cut.items_at(chosen))


def _label_tiles(entry: Entry, cut: SlideCut, options: ExtractOptions) -> dict[str, NDArray[np.int64]]:
    from outlens.items.slides.regions import EVERY_CLASS, Selection, covered_shares, overlaps

    selection = Selection.of(entry.case, replace(options.cut, include=options.cut.include or (EVERY_CLASS,)), cut.shape)
    assert selection.included is not None
    allowed = ~overlaps(selection.excluded, cut.corners, cut.side)
    marked = overlaps(selection.included, cut.corners, cut.side)
    tiles = {NORMAL: np.flatnonzero(allowed & ~marked)}
    if entry.in_test:
        candidates = np.flatnonzero(allowed & marked)
        shares = covered_shares(selection.included, cut.corners[candidates], cut.side)
        tiles[options.annotated_set] = candidates[shares >= ANOMALOUS_SHARE]
    return tiles


def _save(path: Path, pixels: Pixels) -> None:
    with atomic(path, durable=False) as partial:
        Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).save(partial, compress_level=3)
