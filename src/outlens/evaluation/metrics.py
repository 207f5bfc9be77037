"""AUROC rows and flag rates from scored cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from outlens.evaluation import baselines
from outlens.evaluation.auroc import auroc_interval
from outlens.evaluation.scored import SCORE, WITHOUT_GAN, ScoredCase
from outlens.outputs.signals import meaning
from outlens.results import Values

BASELINE = "baseline"


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row of `metrics.json`. `method` is the model's preset, or `baseline`."""

    method: str
    score: str
    set: str
    auroc: float
    low: float
    high: float
    uses_gan: bool


@dataclass(frozen=True)
class Sample:
    """Every score of some items or cases, and the patient of each."""

    columns: dict[str, Values]
    patients: list[str]

    @classmethod
    def of_items(cls, cases: Sequence[ScoredCase]) -> Self:
        judged = [case for case in cases if case.score is not None]
        columns = {name: np.concatenate([case.items[name] for case in judged]) for name in _columns(judged)}
        return cls(columns, [case.patient for case in judged for _ in case.items[SCORE]])

    @classmethod
    def of_cases(cls, cases: Sequence[ScoredCase]) -> Self:
        judged = [case for case in cases if case.score is not None]
        columns = {name: np.array([case.highest(name) for case in judged]) for name in _columns(judged)}
        return cls(columns, [case.patient for case in judged])


@dataclass(frozen=True, kw_only=True)
class SetCounts:
    """The rates are shares of what has a verdict, and None where nothing has."""

    set: str
    cases: int
    errors: int
    patients: int
    items: int
    case_flag_rate: float | None
    item_flag_rate: float | None

    @classmethod
    def of(cls, name: str, cases: Sequence[ScoredCase]) -> Self:
        judged = [case for case in cases if case.score is not None]
        # Without a calibration an empty mask still raises a flag, and those flags alone would make a rate of 1.
        calibrated = [case for case in judged if case.item_flags is not None]
        item_flags = [case.item_flags for case in judged if case.item_flags is not None]
        return cls(
            set=name,
            cases=len(cases),
            errors=len(cases) - len(judged),
            patients=len({case.patient for case in judged}),
            items=sum(len(case.items[SCORE]) for case in judged),
            case_flag_rate=sum(bool(case.flagged) for case in calibrated) / len(calibrated) if calibrated else None,
            item_flag_rate=float(np.concatenate(item_flags).mean()) if item_flags else None,
        )


def compare(method: str, name: str, normal: Sample, anomalous: Sample) -> list[Row]:
    """A row for each score that both samples have in full."""
    rows = []
    for column, scores in normal.columns.items():
        others = anomalous.columns.get(column)
        if others is None or np.isnan(scores).any() or np.isnan(others).any():
            continue
        area = auroc_interval(scores, others, normal_patients=normal.patients, anomalous_patients=anomalous.patients)
        simple = column in (WITHOUT_GAN, baselines.EDGES, baselines.HISTOGRAM)
        uses_gan = not simple and meaning(column).uses_gan
        rows.append(
            Row(method=BASELINE if simple else method, score=column, set=name, uses_gan=uses_gan, **area._asdict())
        )
    return rows


def baseline_finding(rows: Sequence[Row]) -> list[str]:
    """Of one set's rows, say so if the score does no better than something that uses no GAN."""
    ours = next((row for row in rows if row.score == SCORE), None)
    if ours is None:
        return []
    rival = max((row for row in rows if not row.uses_gan), key=lambda row: row.auroc, default=None)
    if rival is None:
        return ["These scores hold no baseline without a GAN: evaluate from the model and its input to get one."]
    if round(rival.auroc, 2) < round(ours.auroc, 2):
        return []
    return [
        f"On {ours.set}, the GAN adds nothing: {rival.score}, which uses none, "
        f"reaches {rival.auroc:.2f} against the score's {ours.auroc:.2f}."
    ]


def _columns(judged: Sequence[ScoredCase]) -> list[str]:
    return list(judged[0].items) if judged else []
