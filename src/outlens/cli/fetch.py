"""`outlens fetch`."""

from typing import Annotated

import typer

from outlens.cli.console import say

_USUAL_SIZE = 224


def command(
    presets: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET...]", help="By default, every preset.")
    ] = None,
    backbone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also a timm model for `fit --backbone`. May be repeated.")
    ] = None,
) -> None:
    """Download the pretrained weights that `fit` needs, so that it can run with no network. Scoring needs none."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from outlens.presets import PRESETS, find_preset
    from outlens.scores.backbone import Backbone
    from outlens.weights import fetch

    names = {name for preset in presets or PRESETS for name in find_preset(preset).settings.pretrained}
    for name in sorted(names):
        fetch(name)
        say(f"{name} is ready.")
    for name in backbone or ():
        # Only timm knows which files a name stands for, so the network is built as `fit` would build it.
        Backbone.pretrained(name, _USUAL_SIZE)
        say(f"{name} is ready.")
    say(f"They are in {HF_HUB_CACHE}. On another machine, set HF_HUB_CACHE to a copy of that folder.")
