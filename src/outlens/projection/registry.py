"""The projectors by name."""

from torch import nn

from outlens.errors import UsageError
from outlens.gans.base import Gan
from outlens.projection.base import Projector
from outlens.projection.encoder import EncoderProjector
from outlens.projection.paper import PaperProjector
from outlens.projection.refine import RefineProjector
from outlens.projection.settings import ProjectorSettings

_BY_DESCENT: dict[str, type[RefineProjector | PaperProjector]] = {"refine": RefineProjector, "paper": PaperProjector}


def build_projector(name: str, gan: Gan, settings: ProjectorSettings, lpips: nn.Module | None = None) -> Projector:
    """`gan` is in evaluation mode. `lpips` is `Lpips`, or any module that gives two batches' distances."""
    if name == "encoder":
        return EncoderProjector(gan, settings)
    if name not in _BY_DESCENT:
        raise UsageError(f"There is no projector named {name!r}: choose from encoder, {', '.join(_BY_DESCENT)}.")
    if lpips is None:
        raise UsageError(f"The {name} projector needs a perceptual network, which this model does not hold.")
    return _BY_DESCENT[name](gan, settings, lpips)
