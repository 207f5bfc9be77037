"""Numbers as spreadsheets write them in any locale."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_MISSING = re.compile(r"|n\.?/?a\.?|nan|null|none|[-–—?.]+|#.*", re.IGNORECASE)
_NUMBER = re.compile(
    r"""(?P<sign>[-+]?)
    (?:(?P<infinite>inf|infinity|∞)
      |(?:(?P<grouped>[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*)(?=(?!(?P=group))[.,]\d)|(?P<whole>\d*))
       (?:(?P<mark>[.,])(?P<fraction>\d*))?(?P<exponent>e[-+]?\d{1,3})?)
    \ ?(?P<unit>%|mm)?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True)
class Number:
    """
    Attributes:
        mark: The decimal mark that it was read with, if it has one.
        doubtful: Whether that mark could as well part the thousands, as in 1,234.
    """

    value: float
    percent: bool
    mark: str = ""
    doubtful: bool = False


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def parse_number(text: str) -> Number | None:
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-").removeprefix("'"))
    if not match:
        return None
    sign, percent = match["sign"], match["unit"] == "%"
    if match["infinite"]:
        return Number(float(sign + "inf"), percent)
    whole, fraction = re.sub(r"\D", "", match["grouped"] or match["whole"]), match["fraction"] or ""
    if not whole + fraction:
        return None
    exponent = match["exponent"] or ""
    doubtful = 1 <= len(whole) <= 3 and whole[0] != "0" and len(fraction) == 3 and not (exponent or percent)
    return Number(float(f"{sign}{whole or 0}.{fraction}{exponent}"), percent, match["mark"] or "", doubtful)


def decimal_marks(numbers: Iterable[Number]) -> set[str]:
    """The marks that a column's clear cells show to be decimal. A point is, unless they show otherwise."""
    return {number.mark for number in numbers if number.mark and not number.doubtful} or {"."}
