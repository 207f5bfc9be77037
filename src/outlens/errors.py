"""The errors that a user can mend. Each message is one clear sentence that names the cause."""

import importlib
from types import ModuleType


class OutlensError(Exception):
    """Shown to the user as it is, without a traceback."""


class UsageError(OutlensError):
    """The call itself is wrong, so nothing was done."""


class CaseError(OutlensError):
    """One case cannot be read or judged. The others go on."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module that needs an optional extra, or say which extra is missing."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs the package {error.name}: run pip install '.[{extra}]' in the outlens folder."
        ) from error


def check(name: str, value: object, holds: bool, rule: str) -> None:
    """Refuse a setting for which a rule does not hold."""
    if not holds:
        raise UsageError(f"{name} must be {rule}, not {value!r}.")
