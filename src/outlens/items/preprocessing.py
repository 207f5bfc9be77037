"""How a case becomes items. Fixed at fit and stored in the model, so that scoring cannot disagree with training."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """
    Attributes:
        size: The side of an item, in pixels.
        channels: 1 for grey, 3 for colour.
        window: Level and width in Hounsfield units. 8-bit images are taken as already windowed.
        mpp: Microns per pixel of the training patches, at their own size.
        tile: The side of those patches, so that a slide's tile spans `tile * mpp` microns. None means `size`.
        value_range: The values that become 0 and 255 in input that is neither 8-bit nor in Hounsfield units.
            None leaves it to each case, as `levels.deep_range` decides.
        modality: The DICOM modality of the training scans, where they or the preset stated one.
        framing: `field` keeps the whole field of view. `body` keeps the box around the body and blanks the couch.
    """

    size: int
    channels: Literal[1, 3]
    window: tuple[float, float] | None = None
    mpp: float | None = None
    tile: int | None = None
    value_range: tuple[float, float] | None = None
    modality: str | None = None
    framing: Literal["field", "body"] = "field"

    @property
    def expected_modality(self) -> str | None:
        return "CT" if self.window else self.modality

    @property
    def fitted_on(self) -> str:
        """The kind of training input, in words."""
        if self.mpp is not None:
            return "slide patches"
        return "colour images" if self.channels == 3 else f"{self.expected_modality or 'grey'} images"
