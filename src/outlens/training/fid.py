"""The Fréchet distance between the features of real and generated images, by which snapshots are chosen."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from outlens.errors import UsageError
from outlens.gans.base import Gan
from outlens.gans.resampling import resize
from outlens.items.base import Pixels
from outlens.scores.lpips import Lpips
from outlens.training.inception import FidInception

STANDARD_SAMPLES = 50_000
_BATCH = 32
_VGG_SIDE = 64
_VGG_TAPS = 3


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    covariance: Tensor

    @classmethod
    def fit(cls, batches: Iterable[Tensor]) -> "Gaussian":
        """From batches [rows, features], summed in float64."""
        count, total, products = 0, torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
        for batch in batches:
            rows = batch.cpu().double()
            count, total, products = count + len(rows), total + rows.sum(0), products + rows.T @ rows
        mean = total / count
        return cls(mean, (products - count * torch.outer(mean, mean)) / max(count - 1, 1))


def frechet_distance(first: Gaussian, second: Gaussian) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2·(Σ₁Σ₂)^½). Infinite where the features are not finite."""
    if not (first.covariance.isfinite().all() and second.covariance.isfinite().all()):
        return float("inf")
    # Σ₁Σ₂ has the eigenvalues of the symmetric AᵀΣ₂A, where Σ₁ = AAᵀ. That holds for singular covariances too.
    values, vectors = torch.linalg.eigh(first.covariance)
    root = vectors * values.clamp(min=0).sqrt()
    cross = torch.linalg.eigvalsh(root.T @ second.covariance @ root).clamp(min=0).sqrt().sum()
    spread = first.covariance.trace() + second.covariance.trace() - 2 * cross
    return max(0.0, float((first.mean - second.mean).square().sum() + spread))


class VggFeatures(nn.Module):
    """The mean unit-length feature of LPIPS's first three layers, at no more than 64 pixels a side."""

    def __init__(self, lpips: Lpips) -> None:
        super().__init__()
        self.lpips = lpips

    def forward(self, images: Tensor) -> Tensor:
        small = F.adaptive_avg_pool2d(images, min(images.shape[-1], _VGG_SIDE))
        return torch.cat([layer.mean((2, 3)) for layer in self.lpips.embed(small, taps=_VGG_TAPS)], 1)


class FrechetJudge:
    """Rates a `Gan`: lower is better. Every snapshot is drawn from the same latents and noise.

    Values compare only under one `name` and one number of `samples`. From the standard 50,000 samples up, the
    whole training set is the reference; below that, as many real images as samples.
    """

    def __init__(self, name: str, features: nn.Module, images: Pixels, *, samples: int, seed: int = 0) -> None:
        if samples < 2:
            raise UsageError(f"A Fréchet distance needs at least 2 samples, not {samples}.")
        self.name, self.samples = name, samples
        self._features, self._images, self._seed = features, images, seed
        self._real: Gaussian | None = None

    @torch.no_grad()
    def __call__(self, gan: Gan) -> float:
        features: Callable[[Tensor], Tensor] = self._features.to(gan.latent_mean.device)
        if self._real is None:
            self._real = Gaussian.fit(map(features, self._real_batches(gan)))
        return frechet_distance(self._real, Gaussian.fit(map(features, self._fake_batches(gan))))

    def _real_batches(self, gan: Gan) -> Iterator[Tensor]:
        chosen = np.random.default_rng(self._seed).permutation(len(self._images))
        chosen = np.sort(chosen if self.samples >= STANDARD_SAMPLES else chosen[: self.samples])
        for start in range(0, len(chosen), _BATCH):
            pixels = torch.from_numpy(self._images[chosen[start : start + _BATCH]]).to(gan.latent_mean)
            yield resize(pixels / 127.5 - 1, gan.config.resolution)

    def _fake_batches(self, gan: Gan) -> Iterator[Tensor]:
        rng = torch.Generator().manual_seed(self._seed)
        for start in range(0, self.samples, _BATCH):
            latents = gan.sample_latents(min(_BATCH, self.samples - start), rng)
            noise = [torch.randn(len(latents), 1, side, side, generator=rng).to(latents) for side in gan.noise_sides]
            yield ((gan.synthesize(latents, noise or None) + 1) * 127.5).round().clamp(0, 255) / 127.5 - 1


def snapshot_judge(
    images: Pixels, *, inception: Path | None, lpips: Lpips, samples: int = STANDARD_SAMPLES, seed: int = 0
) -> FrechetJudge:
    """`fid` with the standard Inception weights. Without them `vgg_frechet`, which compares with no published value."""
    if inception is None:
        return FrechetJudge("vgg_frechet", VggFeatures(lpips), images, samples=samples, seed=seed)
    return FrechetJudge("fid", FidInception(inception), images, samples=samples, seed=seed)
