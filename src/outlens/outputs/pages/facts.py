"""What a model is, as names and values to show."""

from collections.abc import Iterator, Mapping

from outlens.model import Model
from outlens.outputs.signals import meaning
from outlens.wording import number

Fact = tuple[str, str]


def model_facts(model: Model) -> list[Fact]:
    preprocessing = model.preprocessing
    side = preprocessing.size
    facts = [
        ("Preset", model.settings.preset),
        ("Signals", ", ".join(meaning(signal.name).name.lower() for signal in model.fusion.signals)),
        ("Items", f"{side} × {side} pixels, {'grey' if preprocessing.channels == 1 else 'colour'}"),
        ("Framing", "around the body, without the couch" if preprocessing.framing == "body" else "the whole field"),
    ]
    if preprocessing.modality:
        facts.append(("Modality", preprocessing.modality))
    if preprocessing.window:
        facts.append(("Window", "level {:g}, width {:g} HU".format(*preprocessing.window)))
    if preprocessing.value_range:
        facts.append(("Value range", "{:g} to {:g}".format(*preprocessing.value_range)))
    if preprocessing.mpp:
        facts.append(("Tiles", f"{preprocessing.tile or side} pixels at {preprocessing.mpp:g} µm a pixel"))
    return facts


def json_facts(content: Mapping[str, object], prefix: str = "") -> Iterator[Fact]:
    """Nested JSON as flat facts, without what is empty."""
    for key, value in content.items():
        name = prefix + str(key).replace("_", " ")
        if isinstance(value, Mapping):
            yield from json_facts(value, f"{name}: ")
        elif value not in (None, "", [], ()):
            yield name[:1].upper() + name[1:], _shown(value)


def _shown(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return number(value)
        case list() | tuple():
            return ", ".join(map(_shown, value))
    return str(value)
