"""What a reader is given, and what it gives. A new format is one module like this, and one line in `registry.py`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol, TypeVar

from outlens.errors import CaseError, OutlensError
from outlens.readers.cases import BrokenCase, Case, Skipped

HEAD_BYTES = 512

AnyCase = TypeVar("AnyCase", bound=Case)

_SUFFIX = re.compile(r"(?<=.)\.([a-z][a-z0-9]{0,7}|7z)(\.gz)?$", re.IGNORECASE | re.ASCII)


def split_suffix(name: str) -> tuple[str, str]:
    """A file's stem and lower-case suffix. `.nii.gz` is one suffix, and the last number of a UID is none."""
    match = _SUFFIX.search(name)
    return (name[: match.start()], match.group().lower()) if match else (name, "")


def shared_start(paths: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The leading parts that all the paths have."""
    return tuple(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False)))


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file under the inputs.

    Attributes:
        file: Where it is on disk. For a member of an archive, a temporary file with the same suffix.
        path: As the user knows it, and always valid UTF-8.
        parts: The name of the input, then the folders below it, then the file's own name.
        head: The first `HEAD_BYTES` bytes.
        root: Which of the inputs it lies under.
        error: Why it could not be opened, if so.
    """

    file: str
    path: str
    parts: tuple[str, ...]
    head: bytes = field(repr=False)
    root: int = 0
    error: str = ""

    @property
    def suffix(self) -> str:
        return split_suffix(self.parts[-1])[1]

    @property
    def numbered(self) -> bool:
        """Whether the name holds a digit, as those of a series' slices do."""
        return any(character.isdigit() for character in split_suffix(self.parts[-1])[0])

    def case(self, kind: type[AnyCase], **fields: Any) -> AnyCase:
        """A case made from this file. `discover` shortens its name, and fills in a patient that is left empty."""
        name = "/".join((*self.parts[:-1], split_suffix(self.parts[-1])[0]))
        return kind(**{"name": name, "path": self.path, "patient": "", "files": (self.file,), **fields})

    def broken(self, message: str) -> BrokenCase:
        return self.case(BrokenCase, message=message)


class Reader(Protocol):
    """A module that reads one format. Importing it is cheap: it imports optional packages only in `read`."""

    SUFFIXES: frozenset[str]
    """A file that no reader claims still goes to the reader of its suffix, which says what is wrong with it."""

    def claims(self, source: Source) -> bool:
        """Whether the file's content is of this format. The first reader to claim a file has it."""

    def read(self, sources: Sequence[Source]) -> Iterable[Case | Skipped]:
        """Account for all of this format's files, from their headers. A bad file is a `BrokenCase`, never raised."""


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Report any failure as damage. Each parser has errors of its own, and their messages can identify a patient."""
    try:
        yield
    except OutlensError:
        raise
    except Exception as error:
        raise CaseError(f"{what} is truncated or damaged.") from error


def read_each(sources: Sequence[Source], read_one: Callable[[Source], Case]) -> Iterator[Case]:
    """For a format with one case a file. A file that cannot be read becomes a broken case."""
    for source in sources:
        try:
            yield read_one(source)
        except CaseError as error:
            yield source.broken(str(error))
