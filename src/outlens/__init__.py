"""An input guard for medical-imaging AI.

    detector = outlens.Detector(budget="10m").fit("normal/", output="model/")
    result = outlens.load("model/").score("new/")

Names are imported when first used, as importing torch takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from outlens.errors import OutlensError, UsageError

if TYPE_CHECKING:
    from outlens.detector import Detector, load
    from outlens.evaluation.evaluate import evaluate
    from outlens.scoring.result import Result

__all__ = ["Detector", "OutlensError", "Result", "UsageError", "evaluate", "load"]
_LAZY = {
    "Detector": "outlens.detector",
    "load": "outlens.detector",
    "Result": "outlens.scoring.result",
    "evaluate": "outlens.evaluation.evaluate",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("outlens")
    if name not in _LAZY:
        raise AttributeError(f"module 'outlens' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
