"""What a training run leaves to look at. Never imports torch."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean


@dataclass(kw_only=True)
class History:
    """
    Attributes:
        seconds: The time spent, over all resumes.
        images: The real images that each stage has seen.
        curves: For each stage, rows of `images`, `seconds`, and each number's mean since the row before.
        samples: Grids of generated images, oldest first, as paths within the training folder.
        ratings: Rows of `images` and `rating`, one for each snapshot that the judge rated.
        chosen_images: How many images the snapshot that was kept had seen, where there was a judge.
    """

    seconds: float = 0.0
    images: dict[str, int] = field(default_factory=dict)
    curves: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    samples: list[str] = field(default_factory=list)
    ratings: list[dict[str, float]] = field(default_factory=list)
    chosen_images: int | None = None

    def add_row(self, stage: str, steps: list[dict[str, float]]) -> None:
        """Add the means of some steps' finite numbers to a stage's curve."""
        columns = defaultdict(list)
        for numbers in steps:
            for name, value in numbers.items():
                if math.isfinite(value):
                    columns[name].append(value)
        means = {name: fmean(values) for name, values in columns.items()}
        self.curves.setdefault(stage, []).append({"images": self.images[stage], "seconds": self.seconds, **means})
