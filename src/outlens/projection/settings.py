"""How the projectors that take gradient steps work. Stored with a model, as its calibrations depend on them."""

import math
from dataclasses import dataclass
from typing import Literal

from outlens.errors import check


@dataclass(frozen=True, kw_only=True)
class ProjectorSettings:
    """The defaults are the pathology paper's; the CT paper has `final_noise="stored"` and `quantize=True`.

    Attributes:
        steps: How many steps `paper` takes.
        final_noise: Whether `paper` draws its result with the noise maps that it optimised, or the generator's own.
        quantize: Whether reconstructions are clipped and truncated to 8 bits.
        seed: Of the random draws of `paper`.
        refine_steps: How many steps `refine` takes from the encoder's guess.
        refine_rate: Its peak learning rate, in units of the spread of one coordinate of the latents.
        refine_taps: How many of LPIPS's five layers it compares.
    """

    steps: int = 1000
    final_noise: Literal["optimised", "stored"] = "optimised"
    quantize: bool = False
    seed: int = 303
    refine_steps: int = 20
    refine_rate: float = 0.2
    refine_taps: int = 5

    def __post_init__(self) -> None:
        rules = {
            "steps": (self.steps >= 1, "at least 1"),
            "final_noise": (self.final_noise in ("optimised", "stored"), "'optimised' or 'stored'"),
            "seed": (0 <= self.seed < 2**63, "from 0 to 2^63 - 1"),
            "refine_steps": (self.refine_steps >= 1, "at least 1"),
            "refine_rate": (0 < self.refine_rate < math.inf, "above 0"),
            "refine_taps": (1 <= self.refine_taps <= 5, "from 1 to 5"),
        }
        for name, (holds, rule) in rules.items():
            check(f"The projector's {name}", getattr(self, name), holds, rule)
