"""An upload's answer: its rows of `cases.csv`, or its report."""

from contextlib import closing
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field

from outlens.outputs.report import ReportBuilder
from outlens.outputs.tables import case_row
from outlens.progress import Progress
from outlens.readers.cases import Skipped
from outlens.readers.discover import discover
from outlens.scoring.path import score_cases
from outlens.serving.engine import Engine
from outlens.serving.uploads import Upload


class CaseRow(BaseModel):
    """A row of cases.csv, with null for an empty cell."""

    case: str
    path: str
    status: Literal["ok", "error"]
    items: int = Field(description="Slices or tiles. An image is one item.")
    flagged_items: int | None
    score: float | None = Field(description="Higher is more anomalous.")
    p_value: float | None
    flagged: bool | None = Field(description="Null, never false, for a case that has no verdict.")
    message: str


class Scores(BaseModel):
    cases: list[CaseRow]
    skipped: list[Skipped] = Field(description="Files that are no case, such as localizers.")


class Refusal(BaseModel):
    detail: str


class Unjudged(Refusal):
    cases: list[CaseRow] = []


def answer(engine: Engine, upload: Upload, progress: Progress, *, report: bool) -> Scores | Unjudged | bytes:
    """The scores or the report, if at least one case could be judged."""
    options = replace(engine.options, maps=False, report=report)
    builder = ReportBuilder(engine.model) if report else None
    rows, shown = [], upload.shown
    with discover([upload.folder], progress=progress) as found:
        skipped = tuple(Skipped(shown(entry.path), shown(entry.reason)) for entry in found.skipped)
        summary, count = engine.summary(skipped)
        with closing(score_cases(engine.model, found.cases, options, progress)) as results:
            for result in results:
                named = replace(result, case=shown(result.case), path=shown(result.path), message=shown(result.message))
                rows.append(CaseRow.model_validate(case_row(named)))
                count(named)
                if builder:
                    builder.add(named)
    if not rows:
        why = f" ({skipped[0].path}: {skipped[0].reason})" if skipped else ""
        return Unjudged(detail=f"The upload holds no image, scan or slide{why}.")
    # A slide with one bad tile is an error, but the report of its other tiles is worth seeing.
    if summary.errors == summary.cases and not (report and summary.items):
        return Unjudged(detail=rows[0].message, cases=rows)
    if builder is None:
        return Scores(cases=rows, skipped=list(skipped))
    page = upload.folder / "report.html"
    builder.write(page, summary)
    return page.read_bytes()
