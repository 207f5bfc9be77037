"""One thing to train, such as a GAN or its encoder. The loop owns the budget, the data and the checkpoints."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

from outlens.training.recipe import Recipe


@dataclass(frozen=True)
class Position:
    """Where a stage stands: steps taken, real images seen, and the part of its budget that is spent."""

    step: int
    images: int
    fraction: float


class Stage(nn.Module, ABC):
    """All that a resume needs is in `state_dict()` and `optimizers`. The loop seeds torch before each step.

    Attributes:
        name: Shown in progress and in the curves.
        share: Its part of a budget in time. A budget in images counts those of the first stage, and later stages
            take theirs in proportion.
        portion: The stretch of the images, in one seeded order, that it trains on.
    """

    name: str
    share: float
    recipe: Recipe
    portion: tuple[float, float] = (0.0, 1.0)
    optimizers: dict[str, Optimizer]

    def batch_size(self, position: Position) -> int:
        """How many real images the next step takes, over all processes."""
        return self.recipe.batch

    @abstractmethod
    def step(self, real: Tensor, position: Position) -> dict[str, Tensor]:
        """Take one step on this process's images, in [-1, 1], and return the numbers to plot.

        Make every update with a `Descent`, which keeps the processes' weights equal.
        """

    def finish(self) -> None:
        """Leave the `Gan` ready to score."""
