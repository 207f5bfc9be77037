"""Which cases and pictures the report has room for. Neither memory nor the page grows with the run."""

from bisect import bisect
from dataclasses import dataclass, field

from outlens.outputs.report.entries import Entry, Rank, rank_of
from outlens.outputs.report.exhibits import Exhibit, Frame
from outlens.results import CaseResult

MOST_ROWS = 2000
MOST_CARDS = 100
MOST_FRAMES = 200
PICTURE_BYTES = 12_000_000


@dataclass
class Card:
    """A case that is shown in full, with each frame that found room and its three encoded pictures."""

    entry: Entry
    exhibit: Exhibit
    frames: list[tuple[Frame, list[str]]] = field(default_factory=list)


class Ranking:
    """The highest-ranked cases so far. A case's place only ever falls, so what is dropped is never wanted again."""

    def __init__(self) -> None:
        self.count = 0
        self.entries: list[Entry] = []
        self._ranks: list[Rank] = []
        self._exhibits: list[Exhibit] = []

    def add(self, case: CaseResult) -> set[int]:
        """Returns the items whose pictures were kept."""
        self.count += 1
        place = bisect(self._ranks, rank := rank_of(case))
        if place >= MOST_ROWS:
            return set()
        self._ranks.insert(place, rank)
        self.entries.insert(place, Entry.of(case))
        if place < MOST_CARDS:
            self._exhibits.insert(place, Exhibit.of(case, _allowance(place)))
        del self._ranks[MOST_ROWS:], self.entries[MOST_ROWS:], self._exhibits[MOST_CARDS:]
        for later in range(place + 1, len(self._exhibits)):
            del self._exhibits[later].frames[_allowance(later) :]
        return {frame.item.item for frame in self._exhibits[place].frames} if place < MOST_CARDS else set()

    def cards(self) -> list[Card]:
        """Each case's worst picture first, in up to two thirds of the room. Then more, the higher its place."""
        cards: list[Card] = []
        spent = 0
        for entry, exhibit in zip(self.entries, self._exhibits, strict=False):
            if spent > PICTURE_BYTES * 2 / 3:
                break
            cards.append(card := Card(entry, exhibit))
            spent += sum(_encode(card, frame) for frame in exhibit.frames[:1])
            if exhibit.overview:
                spent += len(exhibit.overview.image) + len(exhibit.overview.flags)
        further = [(place, nth) for place, card in enumerate(cards) for nth in range(1, len(card.exhibit.frames))]
        for place, nth in sorted(further, key=lambda pair: pair[1] / _allowance(pair[0])):
            if spent > PICTURE_BYTES:
                break
            spent += _encode(cards[place], cards[place].exhibit.frames[nth])
        return cards


def _allowance(place: int) -> int:
    return max(1, int(MOST_FRAMES / (place + 1) ** 1.2))


def _encode(card: Card, frame: Frame) -> int:
    card.frames.append((frame, pictures := frame.encode()))
    return sum(map(len, pictures))
