"""A look at a sample of the normal cases, from which a fit chooses its preprocessing."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

import numpy as np

from outlens.errors import CaseError
from outlens.items.cache import unusable
from outlens.items.images import exact_eight_bits
from outlens.items.levels import BIT_DEPTHS
from outlens.items.outline import is_cross_section
from outlens.items.volumes.values import is_hounsfield, sample_values
from outlens.readers.cases import BrokenCase, Case, Kind
from outlens.readers.images import ImageCase, read_image
from outlens.readers.slides import Slide
from outlens.readers.volume import VolumeCase

_SAMPLE_SIZES: dict[Kind, int] = {"image": 200, "volume": 4, "slide": 16}
_AIR_HU = -500
_COLOUR_SHARE, _CROSS_SECTION_SHARE = 0.05, 0.8


@dataclass(frozen=True, kw_only=True)
class Survey:
    """
    Attributes:
        kinds: How many cases there are of each kind.
        side: The typical longer side of an image or slice; None if there are only slides.
        modality: The commonest DICOM modality, where there is one.
        hounsfield: Whether some of the input is in Hounsfield units, and so needs a window.
        value_range: Black and white for input that is neither 8-bit nor in Hounsfield units, if there is any.
        mpp: The slides' typical microns per pixel at level 0, where they state it.
        cross_sections: Whether most of the input is 8-bit images that look like windowed CT.
    """

    kinds: dict[Kind, int]
    side: int | None
    channels: Literal[1, 3]
    modality: str | None
    hounsfield: bool
    value_range: tuple[float, float] | None
    mpp: float | None
    cross_sections: bool = False


@dataclass(frozen=True, kw_only=True)
class _Glance:
    side: int | None = None
    colour: bool = False
    modality: str | None = None
    hounsfield: bool = False
    extremes: tuple[float, float] | None = None
    mpp: float | None = None
    cross_section: bool = False


def survey(cases: Sequence[Case], *, strict: bool = True) -> Survey:
    """Look at evenly spaced cases of each kind. If `strict`, one that cannot be read raises `UsageError`, naming it."""
    for case in cases:
        if strict and isinstance(case, BrokenCase):
            raise unusable(case, case.message)
    glances = []
    for kind, most in _SAMPLE_SIZES.items():
        alike = [case for case in cases if case.kind == kind]
        for case in alike[:: math.ceil(len(alike) / most) or 1]:
            try:
                glances.append(_glance(case))
            except CaseError as error:
                if strict:
                    raise unusable(case, error) from error
    sides = [glance.side for glance in glances if glance.side]
    mpps = [glance.mpp for glance in glances if glance.mpp]
    modalities = Counter(glance.modality for glance in glances if glance.modality)
    extremes = [glance.extremes for glance in glances if glance.extremes]
    return Survey(
        kinds=dict(Counter(case.kind for case in cases)),
        side=median_low(sides) if sides else None,
        channels=3 if sum(glance.colour for glance in glances) > _COLOUR_SHARE * len(glances) else 1,
        modality=modalities.most_common(1)[0][0] if modalities else None,
        hounsfield=any(glance.hounsfield for glance in glances),
        value_range=_covering_range(float(np.min(extremes)), float(np.max(extremes))) if extremes else None,
        mpp=median_low(mpps) if mpps else None,
        cross_sections=sum(glance.cross_section for glance in glances) > _CROSS_SECTION_SHARE * len(glances),
    )


def _glance(case: Case) -> _Glance:
    if isinstance(case, ImageCase):
        return _glance_at_image(case)
    if isinstance(case, VolumeCase):
        return _glance_at_volume(case)
    with Slide(case.files[0]) as slide:
        return _Glance(colour=True, mpp=slide.mpp)


def _glance_at_volume(case: VolumeCase) -> _Glance:
    sample = sample_values(case)
    hounsfield = is_hounsfield(case, sample)
    deep = not hounsfield and case.full_range is None and sample.size > 0
    return _Glance(
        side=max(case.grid.shape[1:]),
        modality=case.modality,
        hounsfield=hounsfield,
        extremes=(float(sample.min()), float(sample.max())) if deep else None,
    )


def _glance_at_image(case: ImageCase) -> _Glance:
    raster = read_image(case)
    values, grey = raster.values, raster.is_grey
    low, high = values.min().item(), values.max().item()
    hounsfield = grey and low <= _AIR_HU
    shallow = exact_eight_bits(values)
    return _Glance(
        side=max(values.shape[:2]),
        colour=not grey,
        hounsfield=hounsfield,
        extremes=(low, high) if shallow is None and not hounsfield else None,
        cross_section=grey and shallow is not None and is_cross_section(np.atleast_3d(shallow)[..., 0].copy()),
    )


def _covering_range(low: float, high: float) -> tuple[float, float]:
    """The usual range that the values fill a good part of, else their own with room for those not sampled."""
    usual = [(0, 1), (-1, 1), *((0, 2**bits - 1) for bits in BIT_DEPTHS)]
    for bottom, top in usual:
        if bottom <= low and high <= top and high - low >= (top - bottom) / 5:
            return float(bottom), float(top)
    margin = (high - low) / 10 or 1.0
    return max(low - margin, 0.0) if low >= 0 else low - margin, high + margin
