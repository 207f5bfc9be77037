"""A case in its place in a run, and what may be said of it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from outlens.errors import OutlensError
from outlens.files import is_disk_full
from outlens.readers.cases import Case

HIDDEN = "[hidden]"
_SHORTEST_NAME = 3
_PATH_OR_FILE = re.compile(
    r"""(?P<quote>['"])[^'"]*[/\\][^'"]*(?P=quote)"""  # a quoted path, as in an OSError
    r"""|[^\s'"(]*(?:[/\\][^\s'"]*|\.[A-Za-z][A-Za-z0-9]+)[^\s'".,:;)]*"""  # a word with a separator or a suffix
)


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        number: Counts from 0 in the order of the run's cases.
        side_files: The paths of the run's masks and annotations, where the run is anonymous.
    """

    number: int
    case: Case
    anonymous: bool = False
    side_files: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"case-{self.number + 1:06d}" if self.anonymous else self.case.name

    def shown_path(self, path: str) -> str:
        return self.name if self.anonymous else path

    def shown_text(self, text: str) -> str:
        if not (self.anonymous and text):
            return text
        return scrub(text, (self.case.name, self.case.path, *self.case.files, *self.side_files))

    def cause(self, error: Exception) -> str:
        """Why the case failed. A full disk is no fault of the case, and ends the run."""
        if is_disk_full(error):
            raise error
        if isinstance(error, OutlensError):
            return self.shown_text(str(error))
        if isinstance(error, MemoryError):
            return "There is not enough memory for this case."
        return self.shown_text(f"{type(error).__name__}: {' '.join(str(error).split())}")


def scrub(text: str, paths: Iterable[str]) -> str:
    """`text` without the names on these paths, or anything else that looks like a path."""
    names = set()
    for path in map(PurePath, paths):
        names |= {str(path), *path.parts, path.name.partition(".")[0]}
    # Longest first, so that a whole path goes before its parts.
    for name in sorted((name for name in names if len(name) >= _SHORTEST_NAME and name in text), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", HIDDEN, text)
    return _PATH_OR_FILE.sub(HIDDEN, text)
