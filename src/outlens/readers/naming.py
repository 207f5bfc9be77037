"""Short, safe and unique names for cases, and the patients of those that do not state one."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from outlens.readers.base import Source, shared_start

MAX_NAME_BYTES = 200
"""Leaves room for a number and a suffix within the 255 bytes that file systems allow."""

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*]|^\.|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def patient_key(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def unique_names(paths: Sequence[str]) -> list[str]:
    """Each path's last part. Where those collide, the path below the input; then the whole path; then a number."""
    parts = [[_safe(part) for part in path.split("/")] for path in paths]
    rivals: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(parts):
        rivals[_folded(path[-1])].append(index)
    names = [path[-1] for path in parts]
    for group in rivals.values():
        if len(group) == 1:
            continue
        choices = (
            [names[index] for index in group],
            ["/".join(parts[index][1:] or parts[index]) for index in group],
            ["/".join(parts[index]) for index in group],
        )
        best = max(choices, key=lambda choice: len({_folded(name) for name in choice}))
        for index, name in zip(group, best, strict=True):
            names[index] = name
    return _numbered(names)


def patient_folders(sources: Sequence[Source]) -> dict[str, str]:
    """For each file that lies in a patient's folder, a key for that folder.

    That is the first folder below the input, not counting any that wraps all of the input's files. Where several
    folders are given, one that holds the files itself is a patient too, so `train/*` means the same as `train`.
    """
    inputs: dict[int, list[Source]] = defaultdict(list)
    for source in sources:
        if len(source.parts) > 1:
            inputs[source.root].append(source)
    folders = {}
    for root, members in inputs.items():
        depth = len(shared_start(source.parts[:-1] for source in members))
        for source in members:
            if len(source.parts) > depth + 1:
                folders[source.file] = f"{root}/{source.parts[depth]}"
            elif len(inputs) > 1:
                folders[source.file] = str(root)
    return folders


def _safe(part: str) -> str:
    part = _UNSAFE.sub("_", part.encode()[:MAX_NAME_BYTES].decode(errors="ignore"))
    return f"_{part}" if not part or _DEVICE.match(part) else part


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _numbered(names: list[str]) -> list[str]:
    counts = Counter(_folded(name) for name in names)
    last: Counter[str] = Counter()
    result = []
    for name in names:
        key = _folded(name)
        if counts[key] > 1:
            last[key] += 1
            while f"{key}-{last[key]}" in counts:
                last[key] += 1
            name = f"{name}-{last[key]}"
        result.append(name)
    return result
