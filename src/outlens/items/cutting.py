"""The one door from a case of any kind to its items."""

from outlens.errors import CaseError
from outlens.items.base import Cut, CutOptions
from outlens.items.images import ImageCut
from outlens.items.preprocessing import Preprocessing
from outlens.items.slides.cut import SlideCut
from outlens.items.volumes.cut import VolumeCut
from outlens.readers.cases import BrokenCase, Case
from outlens.readers.images import ImageCase
from outlens.readers.volume import VolumeCase


def open_cut(case: Case, preprocessing: Preprocessing, options: CutOptions) -> Cut:
    """Raises `CaseError` for a case that cannot be read, or that a model with this preprocessing cannot judge."""
    if isinstance(case, BrokenCase):
        raise CaseError(case.message)
    if isinstance(case, VolumeCase):
        return VolumeCut(case, preprocessing, options)
    cut = ImageCut(case, preprocessing) if isinstance(case, ImageCase) else SlideCut(case, preprocessing, options)
    if options.masks is not None:
        cut.notes += ("--masks is for scans, so no mask was used.",)
    return cut
