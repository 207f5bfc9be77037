"""How long to train: a wall time, or a count of real images, which is repeatable. Never imports torch."""

import math
import re
from dataclasses import dataclass

from outlens.errors import UsageError

_NUMBER = r"([0-9]+(?:\.[0-9]+)?)"
_TIME = re.compile(f"(?:{_NUMBER}d)?(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?")
_SECONDS = (86400, 3600, 60, 1)
_IMAGES = re.compile(f"{_NUMBER}(k?)img")
MAX_AMOUNT = 10**12


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Exactly one of `seconds` and `images` is set."""

    seconds: float | None = None
    images: int | None = None

    def __post_init__(self) -> None:
        if (self.seconds is None) == (self.images is None):
            raise UsageError(f"A budget is in seconds or in images: got seconds={self.seconds}, images={self.images}.")
        if not 0 < self.amount <= MAX_AMOUNT:
            raise UsageError(f"A budget must be above 0 and at most {MAX_AMOUNT:.0e}, not {self.amount:g}.")

    @property
    def amount(self) -> float:
        """The seconds or the images, whichever is set."""
        return self.seconds or self.images or 0

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """Read `90s`, `10m`, `1h30m`, `2d`, `500kimg` or `640img`."""
        compact = text.replace(" ", "").lower()
        if count := _IMAGES.fullmatch(compact):
            images = float(count[1]) * (1000 if count[2] else 1)
            if math.isfinite(images):
                return cls(images=round(images))
        if compact and (time := _TIME.fullmatch(compact)):
            parts = zip(time.groups(), _SECONDS, strict=True)
            return cls(seconds=sum(float(number or 0) * unit for number, unit in parts))
        raise UsageError(f"The budget {text!r} is neither a time, such as 10m or 1h30m, nor a count, such as 500kimg.")

    def __str__(self) -> str:
        """Text that `parse` reads back, to a thousandth."""
        if self.images is not None:
            return _plain(self.images / 1000) + "kimg"
        minutes, seconds = divmod(self.amount, 60)
        parts = zip((*divmod(minutes, 60), seconds), "hms", strict=True)
        return "".join(_plain(number) + unit for number, unit in parts if number)


def _plain(number: float) -> str:
    return f"{number:.3f}".rstrip("0").rstrip(".")
