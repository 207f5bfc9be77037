"""The learned scores by name. A new search is a descriptor and an entry in `SEARCHES`."""

from collections.abc import Callable, Iterable

from outlens.errors import UsageError
from outlens.items.preprocessing import Preprocessing
from outlens.scores.backbone import Backbone
from outlens.scores.learned import descriptors
from outlens.scores.learned.base import LearnedScore
from outlens.scores.learned.neighbours import Neighbours, Search
from outlens.scores.learned.residual import Residual
from outlens.scores.learned.strata import Strata

_OF_A_SIZE: dict[str, Callable[[int], LearnedScore]] = {"residual": Residual, "strata": Strata}


def _both_widths(fine: int, coarse: int, channels: int) -> int:
    return fine + coarse


SEARCHES = {
    "layout": Search(
        describe=descriptors.layout,
        length=lambda fine, coarse, channels: (fine + coarse) * descriptors.LAYOUT_SIDE**2,
        bank=2048,
        neighbours=3,
    ),
    "appearance": Search(describe=descriptors.local_features, length=_both_widths, bank=8192, neighbours=5),
    "makeup": Search(describe=descriptors.local_features, length=_both_widths, bank=8192, neighbours=5, relative=True),
    "texture": Search(
        describe=descriptors.stain_free_features,
        length=lambda fine, coarse, channels: fine,
        stride=16,
        axes=48,
        neighbours=12,
        relative=True,
    ),
    "spot": Search(describe=descriptors.local_features, length=_both_widths, stride=16, axes=64, neighbours=3, top=0.0),
    "detail": Search(
        describe=descriptors.local_features,
        length=_both_widths,
        stride=8,
        regions=4,
        axes=96,
        neighbours=1,
        top=0.0,
    ),
    "density": Search(
        describe=descriptors.local_levels,
        length=lambda fine, coarse, channels: len(descriptors.SURROUNDS) * descriptors.LEVELS,
        stride=4,
        regions=8,
        bank=2048,
        neighbours=1,
        top=0.01,
        smoothed=True,
    ),
    "colour": Search(
        describe=descriptors.local_colour,
        length=lambda fine, coarse, channels: channels,
        stride=16,
        bank=2048,
        neighbours=20,
        top=1 / 6,
    ),
    "quality": Search(
        describe=descriptors.spectrum,
        length=lambda fine, coarse, channels: descriptors.OCTAVES + descriptors.TINT * (channels > 1),
        neighbours=20,
    ),
    "histogram": Search(
        describe=descriptors.histogram,
        length=lambda fine, coarse, channels: descriptors.COLOUR_LEVELS ** (3 if channels == 3 else 2),
        neighbours=5,
    ),
}


def build_learned(
    names: Iterable[str], preprocessing: Preprocessing, backbone: Backbone | None, *, normals: int
) -> dict[str, LearnedScore]:
    """Those of `names` that are learned, with room for what `normals` images will teach them."""
    size, channels = preprocessing.size, preprocessing.channels
    scores: dict[str, LearnedScore] = {}
    for name in names:
        if name in _OF_A_SIZE:
            scores[name] = _OF_A_SIZE[name](size)
        elif name in SEARCHES:
            if backbone is None:
                raise UsageError(f"The score {name} needs a backbone, which the settings do not name.")
            scores[name] = Neighbours(
                SEARCHES[name], size=size, channels=channels, widths=backbone.widths, normals=normals
            )
    return scores
