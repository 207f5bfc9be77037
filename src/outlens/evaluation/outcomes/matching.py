"""Finding the case that a cell names: by its name, its file's name or its path."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

_SUFFIX = re.compile(r"\.(nii\.gz|nii|nrrd|nhdr|dcm|zip|png|jpe?g|tiff?|bmp|svs|ndpi|mrxs|scn|npy)$", re.IGNORECASE)


class CaseIndex:
    """The closest kind of match wins. More than one case of that kind is an ambiguity for the caller to name."""

    def __init__(self, cases: Sequence[tuple[str, str]]) -> None:
        """`cases` holds each one's name and path."""
        self.names = [name for name, _ in cases]
        self._exact: dict[str, set[int]] = defaultdict(set)
        self._endings: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._folders: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._wholes: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for index, spellings in enumerate(cases):
            for text in spellings:
                parts = _parts(text)
                self._exact[unicodedata.normalize("NFC", text)].add(index)
                self._wholes[parts].add(index)
                for ending in _endings(parts):
                    self._endings[ending].add(index)
            # A series often lies alone in a folder that is named after its patient.
            for folder in _parts(spellings[1])[:-1]:
                self._folders[folder,].add(index)
        self._folders = {folder: inside for folder, inside in self._folders.items() if len(inside) < len(cases)}

    def find(self, text: str) -> set[int]:
        parts = _parts(text)
        found = (
            self._exact.get(unicodedata.normalize("NFC", text)) or self._endings.get(parts) or self._folders.get(parts)
        )
        if found:
            return found
        # A path from another machine or folder: its end must be a case's whole name or path.
        found = next((self._wholes[ending] for ending in _endings(parts) if ending in self._wholes), set())
        # A like-named file in another patient's folder is another case.
        return found & self._folders.get(parts[-2:-1], found)


def _parts(text: str) -> tuple[str, ...]:
    """Without what spreadsheets and Windows change: letter case, slashes, leading zeros, the file's suffix."""
    text = unicodedata.normalize("NFKC", text).strip("\"' ").casefold()
    parts = [_SUFFIX.sub("", part) for part in re.split(r"[\\/]", text) if part not in ("", ".", "..")]
    return tuple(part.lstrip("0") or "0" if part.isdecimal() else part for part in parts)


def _endings(parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (parts[start:] for start in range(len(parts)))
