import re
from pathlib import Path

import outlens

SOURCE = Path(outlens.__file__).parent
LAYERS = [
    "errors files progress wording",
    "weights readers",
    "items",
    "inputs results",
    "calibration",
    "hardware gans training projection scores",
    "settings",
    "presets model",
    "outputs",
    "storage extraction gpu_check",
    "fitting scoring",
    "detector demo serving",
    "evaluation",
    "cli",
    "__init__ __main__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
# The networks, their losses and their loop are written in terms of one another.
CORE = HEIGHT["gans"]


def test_each_package_imports_only_from_those_below_it():
    upward = set()
    for file in SOURCE.rglob("*.py"):
        own = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for other in re.findall(
            r"^ *(?:from|import) outlens(?:\.| import )(\w+)", file.read_text("utf-8"), re.MULTILINE
        ):
            if other != own and HEIGHT[other] >= HEIGHT[own] and not HEIGHT[other] == HEIGHT[own] == CORE:
                upward.add((own, other))
    assert upward == set()
