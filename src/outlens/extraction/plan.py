"""Which cases are extracted, under which label, and which patients go to the test split."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from outlens.errors import UsageError
from outlens.extraction.options import NORMAL, ExtractOptions
from outlens.items.fingerprint import number_groups
from outlens.readers.cases import BrokenCase, Case

_SLIDE_PATIENT = re.compile(r"patient[ _-]?\d+", re.IGNORECASE)
_log = logging.getLogger("outlens")


@dataclass(frozen=True)
class Entry:
    case: Case
    label: str
    number: int
    patient: int
    annotated: bool
    in_test: bool = False


def plan(sets: dict[str, tuple[Case, ...]], options: ExtractOptions) -> list[Entry]:
    for name, cases in sets.items():
        if not cases:
            raise UsageError(f"No image, scan or slide was found in the {name} input.")
    # A folder of anomalous cases may lie inside the normal input, and must not also count as normal.
    anomalous_files = {Path(f).resolve() for name in options.anomalous for case in sets[name] for f in case.files[:1]}
    normal = [case for case in sets[NORMAL] if not any(Path(f).resolve() in anomalous_files for f in case.files[:1])]
    annotated = _annotated(normal, options)
    if options.annotated_only:
        normal = [case for case in normal if case.kind != "slide" or case in annotated]
    if not normal:
        raise UsageError("No normal case is left to extract.")
    labelled = [(case, name) for name, cases in {**sets, NORMAL: normal}.items() for case in cases]
    patients = number_groups(_patient_of(case, options.patient_pattern) for case, _ in labelled)
    entries = [
        Entry(case, label, number, patient + 1, label == NORMAL and case in annotated)
        for number, ((case, label), patient) in enumerate(zip(labelled, patients, strict=True), 1)
    ]
    test = _test_patients(
        [entry.patient for entry in entries if entry.label == NORMAL and not isinstance(entry.case, BrokenCase)],
        annotated={entry.patient for entry in entries if entry.annotated},
        anomalous={entry.patient for entry in entries if entry.label != NORMAL},
        share=options.test_share,
        seed=options.seed,
    )
    return [replace(entry, in_test=entry.patient in test) for entry in entries]


def _annotated(cases: Sequence[Case], options: ExtractOptions) -> set[Case]:
    if options.cut.annotations is None:
        return set()
    from outlens.items.slides.regions import find_annotations

    slides = [case for case in cases if case.kind == "slide"]
    if options.cut.annotations.is_file() and len(slides) > 1:
        raise UsageError("For several slides, --annotations needs a folder of files that are named after them.")
    annotated = {case for case in slides if find_annotations(case, options.cut.annotations)}
    if not annotated:
        raise UsageError(f"No file in {options.cut.annotations} is named after any of the slides.")
    if len(annotated) < len(slides) and not options.annotated_only:
        _log.warning(
            "%d of %d slides have no annotation file and are taken as normal; --annotated-only leaves them out.",
            len(slides) - len(annotated),
            len(slides),
        )
    return annotated


def _patient_of(case: Case, pattern: str | None) -> str:
    """Slides carry no patient, so several of one patient are known only by their names or their folder."""
    if pattern is None:
        match = _SLIDE_PATIENT.search(case.name) if case.kind == "slide" else None
    elif (match := re.search(pattern, case.name)) is None:
        raise UsageError(f"--patient-pattern {pattern!r} finds nothing in the name {case.name}.")
    return f"named {match[0].casefold()}" if match else case.patient


def _test_patients(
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
