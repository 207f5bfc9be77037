"""The readings that the papers leave open. Stored with a model, as its calibrations depend on them."""

import math
from dataclasses import dataclass
from typing import Literal

from outlens.errors import check


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    """
    Attributes:
        mse: `patch` is the pathology paper's: the whole image, on [-1, 1]. `body` is the CT paper's: inside the
            body mask, on 0 to 255.
        canny_kernel: The side of the Gaussian blur before Canny's detector. 1 means no blur.
        canny_sigma: That blur's standard deviation, in pixels.
        canny_low: The gradient above which a pixel continues an edge.
        canny_high: The gradient above which a pixel starts one.
    """

    mse: Literal["patch", "body"] = "patch"
    canny_kernel: int = 5
    canny_sigma: float = 3.0
    canny_low: float = 100.0
    canny_high: float = 200.0

    def __post_init__(self) -> None:
        rules = {
            "mse": (self.mse in ("patch", "body"), "'patch' or 'body'"),
            "canny_kernel": (self.canny_kernel in range(1, 100, 2), "an odd number from 1 to 99"),
            "canny_sigma": (0 < self.canny_sigma < math.inf, "above 0"),
            "canny_low": (0 <= self.canny_low < math.inf, "0 or more"),
            "canny_high": (self.canny_low <= self.canny_high < math.inf, "at least canny_low"),
        }
        for name, (holds, rule) in rules.items():
            check(f"The score setting {name}", getattr(self, name), holds, rule)
