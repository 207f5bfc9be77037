"""A fitted detector, and the one numerical path from items to component scores, maps and reconstructions."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.errors import UsageError
from outlens.gans.base import Gan
from outlens.gans.registry import build_gan
from outlens.gans.resampling import resize
from outlens.hardware import BatchLimit, full_precision, keep_freed_memory, without_tf32
from outlens.items.base import Maps, Pixels
from outlens.items.preprocessing import Preprocessing
from outlens.progress import Progress, silent
from outlens.projection.base import Projector, ProjectorName
from outlens.projection.descent import cpu_group
from outlens.projection.registry import build_projector
from outlens.results import Measurements, Values
from outlens.scores.backbone import Backbone
from outlens.scores.base import Comparison, Measure
from outlens.scores.learned.registry import build_learned
from outlens.scores.lpips import Lpips
from outlens.scores.registry import build_scores
from outlens.settings import Settings, check_projector

PIXELS_A_BATCH = {"cpu": 2**19, "cuda": 2**23}

T = TypeVar("T")
Columns = dict[str, Values]


class Model(nn.Module):
    """The networks, and what the normals taught about their scores.

    Attributes:
        info: Facts of the fit, as JSON values.
        curves: For each stage of training, rows of its numbers.
        calibrations: One for each projector that has been run on held-out normals.
        map_scales: For each component that makes the map, the height that normal items' maps just reach.
        folder: Where this very model is saved, if it is.
    """

    fusion: Fusion

    def __init__(
        self,
        settings: Settings,
        preprocessing: Preprocessing,
        *,
        gan: Gan,
        lpips: Lpips | None,
        backbone: Backbone | None,
    ) -> None:
        super().__init__()
        keep_freed_memory()
        self.settings, self.preprocessing = settings, preprocessing
        self.gan, self.lpips, self.backbone = gan, lpips, backbone
        self.learned = build_learned(settings.columns, preprocessing, backbone, normals=settings.remembered)
        self.memory = nn.ModuleDict(self.learned)
        self.info: dict[str, Any] = {}
        self.curves: dict[str, list[dict[str, float]]] = {}
        self.calibrations: dict[ProjectorName, Calibration] = {}
        self.map_scales = dict.fromkeys(settings.maps, 1.0)
        self.folder: Path | None = None
        fixed = build_scores((name for name in settings.columns if name not in self.learned), settings.scoring)
        self._scores = {name: fixed.get(name) or self.learned[name] for name in settings.columns}
        self._projectors: dict[tuple[ProjectorName, torch.device], Projector] = {}
        self._limits: dict[torch.device, BatchLimit] = {}

    @classmethod
    def empty(cls, settings: Settings, preprocessing: Preprocessing, backbone: Backbone | None = None) -> Self:
        """Networks of the right shape, for `load_state_dict` to fill. The backbone may be built beforehand."""
        lpips = None if settings.lpips is None else Lpips(settings.lpips)
        if backbone is None and settings.backbone is not None:
            backbone = Backbone(settings.backbone, preprocessing.size)
        return cls(settings, preprocessing, gan=build_gan(settings.gan), lpips=lpips, backbone=backbone)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.settings.columns

    @property
    def projector(self) -> ProjectorName:
        return self.settings.projector

    @property
    def device(self) -> torch.device:
        return self.gan.latent_mean.device

    @property
    def batch_size(self) -> int:
        """How many items `measure` takes at once."""
        return self._limit.size

    @property
    def fingerprint(self) -> str:
        """Differs between two models that could give different results."""
        learned = (self.settings, self.preprocessing, self.fusion, sorted(self.calibrations.items()), self.map_scales)
        return hashlib.sha256((digest(self.state_dict()) + repr(learned)).encode()).hexdigest()

    def measure(
        self,
        pixels: Pixels,
        *,
        projector: ProjectorName | None = None,
        maps: bool = False,
        reconstructions: bool = False,
        progress: Progress = silent,
    ) -> Measurements:
        """Measure any number of items, each as if it were alone. One that the GAN cannot draw is NaN throughout."""

        def measure(batch: Pixels, progress: Progress) -> Measurements:
            fake, measures = self._measure(batch, projector or self.projector, progress, maps=maps)
            return Measurements(
                components=_columns(measures),
                maps=self._map(measures) if maps else None,
                reconstructions=to_pixels(fake) if reconstructions else None,
            )

        chunks = self._in_batches(pixels, measure, progress)
        return _join(chunks or [self._nothing(pixels, maps, reconstructions)])

    def measure_normals(
        self, pixels: Pixels, projector: ProjectorName, progress: Progress = silent
    ) -> tuple[Columns, Columns]:
        """The components of some items, and the peaks of their unscaled maps: what a calibration is made from."""

        def measure(batch: Pixels, progress: Progress) -> tuple[Columns, Columns]:
            _, measures = self._measure(batch, projector, progress, maps=True)
            return _columns(measures), {name: self.map_peaks(name, measures[name]) for name in self.settings.maps}

        components, peaks = zip(*self._in_batches(pixels, measure, progress), strict=True)
        return join_columns(components), join_columns(peaks)

    def compare(
        self, pixels: Pixels, projector: ProjectorName, progress: Progress = silent, *, maps: bool = False
    ) -> Comparison:
        """One batch beside its reconstructions. The latents of an item that the GAN cannot draw are NaN."""
        real = to_images(pixels, self.device)
        projection = self._projector(projector)(resize(real, self.gan.config.resolution), progress)
        drawn = projection.images.flatten(1).sum(1, keepdim=True).isfinite()
        return Comparison(
            real=real,
            fake=resize(projection.images.float().nan_to_num(0.0, 0.0, 0.0), self.preprocessing.size),
            latents=projection.latents.where(drawn, torch.nan),
            gan=self.gan,
            lpips=self.lpips,
            backbone=self.backbone,
            maps=maps,
        )

    def map_peaks(self, name: str, measure: Measure) -> Values:
        """The highest point of each item's unscaled map."""
        return to_values(_plane(name, measure).amax((1, 2)))

    @property
    def _limit(self) -> BatchLimit:
        """A power of 2, and no less than a group of the projectors that descend, which would fill it with copies."""
        group = cpu_group(self.gan.config.resolution)
        size = max(group, PIXELS_A_BATCH[self.device.type] // self.preprocessing.size**2)
        return self._limits.setdefault(self.device, BatchLimit(1 << (size.bit_length() - 1)))

    @torch.no_grad()
    def _in_batches(self, pixels: Pixels, work: Callable[[Pixels, Progress], T], progress: Progress) -> list[T]:
        shape = (self.preprocessing.channels, self.preprocessing.size, self.preprocessing.size)
        if pixels.dtype != np.uint8 or pixels.shape[1:] != shape:
            raise UsageError(f"Items must be uint8 of shape {shape}, not {pixels.dtype} of shape {pixels.shape[1:]}.")
        results: list[T] = []
        done = 0

        def take(size: int) -> int:
            results.append(
                work(pixels[done : done + size], lambda task, part, _: progress(task, done + part, len(pixels)))
            )
            return size

        with full_precision(self.device):  # A caller's autocast would move the scores off their calibration.
            while done < len(pixels):
                done += self._limit.run(take)
        return results

    def _map(self, measures: Mapping[str, Measure]) -> Maps:
        planes = {name: _plane(name, measures[name]).to(self.device)[:, None] for name in self.settings.maps}
        scaled = [
            resize(plane / self.map_scales[name], self.preprocessing.size)[:, 0] for name, plane in planes.items()
        ]
        return torch.stack(scaled).amax(0).nan_to_num(0.0).cpu().numpy()

    def _measure(
        self, pixels: Pixels, projector: ProjectorName, progress: Progress, *, maps: bool
    ) -> tuple[Tensor, dict[str, Measure]]:
        # Descent varies with rounding in any case, so it keeps TF32.
        with without_tf32(self.device) if projector == "encoder" else nullcontext():
            comparison = self.compare(pixels, projector, progress, maps=maps)
            found = {name: score(comparison) for name, score in self._scores.items()}
        drawn = comparison.latents.isfinite().all(1)
        measures = {}
        for name, measure in found.items():
            # A count of edges, say, would turn a failed reconstruction into a finite score, which might pass.
            values = measure.values.to(drawn.device, torch.float64)
            measures[name] = Measure(values.where(drawn & values.isfinite(), torch.nan), measure.maps)
        return comparison.fake, measures

    def _projector(self, name: ProjectorName) -> Projector:
        check_projector(name)
        if (key := (name, self.device)) not in self._projectors:
            self._projectors[key] = build_projector(
                name, self.gan, self.settings.projection, self.lpips or self.backbone
            )
        return self._projectors[key]

    def _nothing(self, pixels: Pixels, maps: bool, reconstructions: bool) -> Measurements:
        return Measurements(
            components={name: np.empty(0) for name in self.columns},
            maps=np.empty((0, *pixels.shape[2:]), np.float32) if maps else None,
            reconstructions=pixels if reconstructions else None,
        )


def to_images(pixels: Pixels, device: torch.device) -> Tensor:
    """8 bits to [-1, 1]."""
    return torch.tensor(np.asarray(pixels), device=device) / 127.5 - 1


def to_pixels(images: Tensor) -> Pixels:
    """[-1, 1] to 8 bits."""
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).byte().cpu().numpy()


def join_columns(chunks: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def digest(tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the tensors' names and values."""
    summed = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        summed.update(name.encode())
        summed.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return summed.hexdigest()


def _columns(measures: Mapping[str, Measure]) -> Columns:
    return {name: to_values(measure.values) for name, measure in measures.items()}


def _plane(name: str, measure: Measure) -> Tensor:
    if measure.maps is None:
        raise UsageError(f"The score {name} has no map, so it cannot make the model's.")
    return measure.maps.float()


def to_values(values: Tensor) -> Values:
    return values.double().cpu().numpy()


def _join(chunks: list[Measurements]) -> Measurements:
    return Measurements(
        components=join_columns([chunk.components for chunk in chunks]),
        maps=_stacked([chunk.maps for chunk in chunks]),
        reconstructions=_stacked([chunk.reconstructions for chunk in chunks]),
    )


def _stacked(arrays: list[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)
