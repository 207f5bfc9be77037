"""What the user asks of one scoring run."""

from dataclasses import dataclass, field

from outlens.errors import UsageError, check
from outlens.items.base import CutOptions
from outlens.projection.base import ProjectorName
from outlens.settings import check_projector


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """
    Attributes:
        cut: Masks, annotations and the slides' resolution.
        projector: None means the model's own.
        maps: Write each case's anomaly map.
        report: Keep pictures, and write a report if there is an output folder.
        anonymous: Replace paths and names with case numbers.
        workers: Score in this many processes on this machine.
        scheduler: Score on the Dask cluster at this address.
    """

    cut: CutOptions = field(default_factory=CutOptions)
    projector: ProjectorName | None = None
    maps: bool = True
    report: bool = True
    anonymous: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.projector is not None:
            check_projector(self.projector)
        check("workers", self.workers, self.workers is None or self.workers >= 1, "at least 1")
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("Give --workers to start a cluster or --scheduler to join one, not both.")
