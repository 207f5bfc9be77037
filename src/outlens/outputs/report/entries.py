"""The little that the report keeps of a case."""

from dataclasses import dataclass
from typing import Self

from outlens.outputs.signals import Meaning, meaning
from outlens.results import CaseResult

_NOUNS = {"volume": ("scan", "slice"), "slide": ("slide", "tile")}

Rank = tuple[bool, bool, float, str]


def rank_of(case: CaseResult) -> Rank:
    """Flagged cases, then those read only in part, each by score. Names settle ties, whatever the order of arrival."""
    return not case.flagged, case.status == "ok", -(case.score or 0.0), case.case


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A row of the ranking."""

    rank: Rank
    name: str
    path: str
    noun: str
    item_noun: str
    score: float | None
    p_value: float | None
    flagged: bool | None
    error: bool
    signal: Meaning
    message: str
    items: int
    counted: int
    flagged_items: int
    unread: int

    @classmethod
    def of(cls, case: CaseResult) -> Self:
        noun, item_noun = _NOUNS.get(case.kind, ("image", "image"))
        return cls(
            rank=rank_of(case),
            name=case.case,
            path=case.path,
            noun=noun,
            item_noun=item_noun,
            score=case.score,
            p_value=case.p_value,
            flagged=case.flagged,
            error=case.status == "error",
            signal=meaning(case.signal),
            message=case.message,
            items=len(case.items),
            counted=sum(item.counted and item.score is not None for item in case.items),
            flagged_items=case.flagged_items,
            unread=sum(item.score is None for item in case.items),
        )
