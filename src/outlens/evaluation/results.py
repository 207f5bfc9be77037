"""What an evaluation finds."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from outlens.evaluation.metrics import Row, SetCounts
from outlens.evaluation.outcomes.analysis import Outcomes
from outlens.files import write_json

METRICS = "metrics.json"


@dataclass(kw_only=True)
class Evaluation:
    """The content of `metrics.json`.

    Attributes:
        rows: AUROCs of items, each anomalous set against the normal one; with outcomes, of failed against good cases.
        case_rows: The sets' AUROCs of whole cases, where there are scans or slides.
        errors: How many cases could not be judged. They have no part in any AUROC.
        findings: What a reader should know, such as where the GAN adds nothing.
    """

    rows: list[Row] = field(default_factory=list)
    case_rows: list[Row] = field(default_factory=list)
    sets: list[SetCounts] = field(default_factory=list)
    outcomes: Outcomes | None = None
    errors: int = 0
    findings: list[str] = field(default_factory=list)
    projector: str | None = None
    false_alarm_rate: float | None = None

    def save(self, folder: Path) -> None:
        write_json(folder / METRICS, asdict(self))
