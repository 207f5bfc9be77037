"""What the readers find: light, picklable handles. Pixels are read only when a case is cut."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from outlens.errors import CaseError

Kind = Literal["image", "volume", "slide", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A scan, a slide or a loose image.

    Attributes:
        name: Unique within a run, made from the path, and safe as a relative file name. Never made from a tag.
        path: The source as the user knows it: a file, a series' folder, or a member of an archive.
        patient: An opaque key, equal for cases that a split must not divide. It is never stored or shown.
        identified: Whether `patient` comes from a tag or a sub-folder, or is a whole scan or slide, and so is
            more than a loose image standing for itself.
        files: Every file on disk that the pixels come from.
    """

    kind: ClassVar[Kind] = "unknown"
    name: str
    path: str
    patient: str = field(repr=False)
    identified: bool = False
    files: tuple[str, ...] = ()

    def describe(self) -> dict[str, object]:
        """The facts that `inspect` shows. Raises `CaseError` if the case cannot be read."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class BrokenCase(Case):
    """Something that was meant as an image and cannot be read. It becomes an `error` row."""

    message: str

    def describe(self) -> dict[str, object]:
        raise CaseError(self.message)


@dataclass(frozen=True)
class Skipped:
    """A file that is rightly no case, such as a localizer or `.DS_Store`."""

    path: str
    reason: str


@dataclass(frozen=True)
class Discovery:
    """All that lies under some inputs, in an order that does not depend on the file system."""

    cases: tuple[Case, ...]
    skipped: tuple[Skipped, ...] = ()
