"""Where an image differs from the GAN's drawing of it by more than normal images do there."""

from torch import Tensor
from torch.nn import functional

from outlens.scores.base import Comparison
from outlens.scores.learned.base import LearnedScore, smooth

STRIDE = 4


class Residual(LearnedScore):
    def __init__(self, size: int) -> None:
        super().__init__(size // STRIDE, top=0.0)

    def differences(self, comparison: Comparison) -> Tensor:
        # Averaged before the absolute value, so that noise and slightly displaced edges cancel.
        signed = smooth(functional.adaptive_avg_pool2d(comparison.real - comparison.fake.clamp(-1, 1), self.side))
        return signed.abs().mean(1)
