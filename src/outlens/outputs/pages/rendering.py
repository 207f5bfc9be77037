"""Templates to one self-contained HTML file."""

import base64
import hashlib
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from outlens.files import atomic
from outlens.wording import counted, number, percent

LONGEST_TEXT = 400


def write_page(path: Path, template: str, *, script: str = "", **content: object) -> None:
    """`template` and `script` are paths under `outlens.outputs`. The page may run that script and load nothing."""
    environment = Environment(
        loader=PackageLoader("outlens.outputs", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": as_text, "number": number, "percent": percent, "counted": counted}
    code = files("outlens.outputs").joinpath(script).read_text(encoding="utf-8") if script else ""
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    page = environment.get_template(template).render(content, code=code, digest=digest, version=version("outlens"))
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8", newline="\n")


def as_text(value: object, longest: int = LONGEST_TEXT) -> str:
    """A user's text with its control characters spelled out, and its middle cut if it is very long."""
    text = str(value)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
