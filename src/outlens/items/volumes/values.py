"""Whether a volume's values can be what the model expects, and which of them become black and white."""

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.items.levels import deep_range, to_levels, window_range
from outlens.items.preprocessing import Preprocessing
from outlens.readers.volume import RADIOGRAPHS, Plane, VolumeCase

SAMPLE_VOXELS = 2**18

Sample = NDArray[np.float32]


def _sample_plane(plane: Plane, case: VolumeCase) -> Sample:
    """A plane's share of the case's sample, without padding."""
    stride = int(np.sqrt(np.prod(case.grid.shape) / SAMPLE_VOXELS)) + 1
    values = plane[::stride, ::stride]
    return values[np.isfinite(values)]


def sample_values(case: VolumeCase) -> Sample:
    """Values from all over the volume, as they would be displayed, without padding."""
    return np.concatenate([_sample_plane(plane, case) for plane in case.planes(display=True)])


def is_hounsfield(case: VolumeCase, sample: Sample) -> bool:
    """Whether this is a raw CT. Where no tag says so, it must also show air, as other signed images do not."""
    if case.modality not in (None, "CT") or not sample.size or _not_hounsfield(case, sample):
        return False
    return case.modality == "CT" or _share(sample, -1100, -900) > 0.05


def check_kind(case: VolumeCase, preprocessing: Preprocessing) -> None:
    """Refuse a scan of another kind than the model's, as far as its header shows."""
    expected, fitted = preprocessing.expected_modality, f"the model was fitted on {preprocessing.fitted_on}"
    if preprocessing.channels != 1 or preprocessing.mpp is not None:
        raise CaseError(f"This is a grey scan, and {fitted}.")
    if case.modality and expected and case.modality != expected and not {case.modality, expected} <= RADIOGRAPHS:
        raise CaseError(f"The scan's modality is {case.modality}, and {fitted}.")


def read_levels(case: VolumeCase, preprocessing: Preprocessing) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    """The scan in 256 levels on its own grid, and any notes. Refuses values that the model cannot take."""
    notes: tuple[str, ...] = ()
    span = case.full_range or (preprocessing.window and window_range(preprocessing.window))
    if span is None:
        sample = _not_empty(sample_values(case))
        if is_hounsfield(case, sample):
            raise CaseError(
                f"This is a CT in Hounsfield units, and the model was fitted on {preprocessing.fitted_on} with no "
                "window: if those are CT slices, fit it with --window LEVEL WIDTH."
            )
        span, notes = deep_range(sample, preprocessing.value_range)
    try:
        levels, samples = np.empty(case.grid.shape, np.uint8), []
    except MemoryError:
        raise CaseError(f"There is not enough memory for the scan's {np.prod(case.grid.shape):,} voxels.") from None
    for index, plane in enumerate(case.planes(display=True)):
        samples.append(_sample_plane(plane, case))
        levels[index] = to_levels(plane, *span)
    sample = _not_empty(np.concatenate(samples))
    # A windowed CT has something bright, which a mask's labels seldom are.
    if preprocessing.window and case.eight_bit and sample.max() > 127:
        notes = ("The scan is 8-bit, so it is taken as already windowed.",)
    elif preprocessing.window and (cause := _not_hounsfield(case, sample)):
        raise CaseError(f"The model needs a CT in Hounsfield units, and {cause}.")
    return levels, notes


def _not_empty(sample: Sample) -> Sample:
    if not sample.size:
        raise CaseError("The scan holds nothing but padding.")
    return sample


def _not_hounsfield(case: VolumeCase, sample: Sample) -> str:
    """Why these cannot be Hounsfield units, or "". Nothing here asks for air, which a cropped field may lack."""
    low, high = float(sample.min()), float(sample.max())
    span = f"its values run from {low:.4g} to {high:.4g}"
    tagged = case.modality == "CT" and not case.eight_bit
    if low >= -1.01 and high <= 1.01:
        return f"{span}, as if scaled to 0..1"
    if -20 < low < 0 and high < 50 and sample.std() < 5:
        return f"{span}, as if normalised to z-scores"
    if low >= 0 and high <= 255 and (not tagged or _share(sample, 0, 0) > 0.05):
        return f"{span}, as if already windowed or a mask"
    # The lowest value is left out, since it may be padding that no tag declares.
    inner = sample[sample > low]
    # Soft tissue lies near 0. Bone can be near 1,000, but does not fill much of a field with no air in it.
    if _share(inner, -1050, -500) < 0.005 and _share(inner, 850, 1250) > (0.2 if low < -500 or tagged else 0.1):
        return f"{span} with much near 1,000, as if shifted by 1024 or not CT at all"
    if _share(inner, -2100, -1900) > 0.1 and _share(sample, -100, 200) < 0.02:
        return f"{span} with air near -2,000, as if shifted by -1024"
    too_bright = np.median(sample) > 400 or _share(inner, 850, 1250) > 0.05
    like_mr = not tagged and (low >= 0 or _share(sample, 200, np.inf) > 0.2)
    if _share(sample, -np.inf, -30) < 0.002 and (too_bright or like_mr):
        return f"{span} with neither air nor fat, as in MR or a CT shifted by 1024"
    return ""


def _share(values: Sample, low: float, high: float) -> float:
    return np.count_nonzero((values >= low) & (values <= high)) / max(values.size, 1)
