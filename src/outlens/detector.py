"""The Python interface: fit on normal images, score new ones, save and load."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from outlens.errors import UsageError
from outlens.inputs import Inputs
from outlens.items.base import CutOptions
from outlens.model import Model
from outlens.presets import find_preset
from outlens.progress import Progress, silent
from outlens.projection.base import ProjectorName
from outlens.scoring.options import ScoreOptions
from outlens.scoring.result import Result
from outlens.scoring.run import score
from outlens.settings import DEFAULT_RATE, FitOptions
from outlens.storage.model_folder import load_model
from outlens.training.budget import Budget


class Detector:
    """Learns what normal images look like, then says of new ones whether and where they differ.

    The arguments are those of `outlens fit`, and `FitOptions` explains them. Nothing is learned until `fit`.

    Example:
        >>> detector = Detector("stylegan2-ct", budget="10m").fit("normal/", output="model/")
        >>> detector.score("new/").flagged
    """

    def __init__(
        self,
        preset: str | None = None,
        *,
        budget: str | Budget | None = None,
        false_alarm_rate: float = DEFAULT_RATE,
        seed: int = 0,
        window: tuple[float, float] | None = None,
        mpp: float | None = None,
        size: int | None = None,
        projector: ProjectorName | None = None,
        backbone: str | None = None,
        start_from: str | Path | None = None,
        calibrate_only: bool = False,
        inception: str | Path | None = None,
        keep_images: bool = False,
        device: str = "auto",
        fast: bool = False,
        micro_batch: int | None = None,
    ) -> None:
        if preset is not None:
            find_preset(preset)
        if not isinstance(budget, str | Budget | None):
            raise UsageError(f"The budget must be text such as '10m' or '500kimg', not {budget!r}.")
        self.options = FitOptions(
            preset=preset,
            budget=Budget.parse(budget) if isinstance(budget, str) else budget,
            false_alarm_rate=_plain("false_alarm_rate", false_alarm_rate, float, "a number"),
            seed=_plain("seed", seed, int, "a whole number"),
            window=_plain("window", window, tuple[float, float] | None, "a level and a width"),
            mpp=_plain("mpp", mpp, float | None, "a number"),
            size=_plain("size", size, int | None, "a whole number"),
            projector=projector,
            backbone=backbone,
            start_from=_path(start_from),
            calibrate_only=calibrate_only,
            inception=_path(inception),
            keep_images=keep_images,
            device=device,
            fast=fast,
            micro_batch=_plain("micro_batch", micro_batch, int | None, "a whole number"),
        )
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        """The networks, the preprocessing, the calibrations and the facts of the fit."""
        if self._model is None:
            raise UsageError("This detector is not fitted: call fit() first, or open a model with outlens.load().")
        return self._model

    def fit(
        self,
        normals: Inputs,
        *,
        output: str | Path | None = None,
        masks: str | Path | None = None,
        label: str | None = None,
        annotations: str | Path | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        slide_mpp: float | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """Learn from normal input alone. With an `output` folder the model is saved, and a stopped fit resumes."""
        from outlens.fitting.run import fit

        cut = _cut(masks, label, slide_mpp or self.options.mpp, annotations, include, exclude)
        options = replace(self.options, cut=cut)
        if output is not None:
            self._model = fit(normals, output, options, progress, overwrite=overwrite)
            return self
        with tempfile.TemporaryDirectory(prefix="outlens-") as scratch:
            self._model = fit(normals, scratch, options, progress)
        self._model.folder = None
        return self

    def score(
        self,
        inputs: Inputs,
        *,
        output: str | Path | None = None,
        projector: ProjectorName | None = None,
        masks: str | Path | None = None,
        label: str | None = None,
        mpp: float | None = None,
        annotations: str | Path | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        maps: bool | None = None,
        report: bool = True,
        anonymous: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> Result:
        """Judge new input, as `outlens score` does. By default, maps are made only for an `output`."""
        options = ScoreOptions(
            cut=_cut(masks, label, mpp, annotations, include, exclude),
            projector=projector,
            maps=output is not None if maps is None else maps,
            report=report,
            anonymous=anonymous,
            workers=workers,
            scheduler=scheduler,
        )
        return score(self.model, inputs, output=output, options=options, progress=progress, overwrite=overwrite)

    def calibrate(
        self,
        normals: Inputs | None = None,
        *,
        false_alarm_rate: float | None = None,
        projector: ProjectorName | None = None,
        masks: str | Path | None = None,
        label: str | None = None,
        mpp: float | None = None,
        annotations: str | Path | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        progress: Progress = silent,
    ) -> Self:
        """Reset the thresholds, on normals that the fit never saw or for a new rate. `save` keeps the change."""
        from outlens.fitting.recalibrating import recalibrate

        cut = _cut(masks, label, mpp, annotations, include, exclude)
        rate = _plain("false_alarm_rate", false_alarm_rate, float | None, "a number")
        recalibrate(self.model, normals, rate=rate, projector=projector, cut=cut, progress=progress)
        return self

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Self:
        from outlens.storage.publishing import publish

        publish(self.model, Path(folder), overwrite=overwrite)
        return self

    def __repr__(self) -> str:
        if self._model is None:
            return f"Detector(preset={self.options.preset!r}, not fitted)"
        return f"Detector(preset={self._model.settings.preset!r}, projector={self._model.projector!r})"


def load(folder: str | Path, *, device: str = "auto") -> Detector:
    """Open a model that `outlens fit` or `Detector.save` wrote. It runs no code from there, and needs no network."""
    detector = Detector(device=device)
    detector._model = model = load_model(folder, device)
    window, mpp = model.preprocessing.window, model.preprocessing.mpp
    detector.options = replace(detector.options, preset=model.settings.preset, window=window, mpp=mpp)
    return detector


def _plain(name: str, value: object, kind: Any, rule: str) -> Any:
    """As Python's own type, since NumPy's numbers cannot be saved as JSON."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError:
        raise UsageError(f"{name} must be {rule}, not {value!r}.") from None


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _cut(
    masks: str | Path | None,
    label: str | None,
    mpp: float | None,
    annotations: str | Path | None,
    include: Sequence[str],
    exclude: Sequence[str],
) -> CutOptions:
    def names(classes: Sequence[str]) -> tuple[str, ...]:
        return (classes,) if isinstance(classes, str) else tuple(classes)

    return CutOptions(
        masks=_path(masks),
        label=label,
        mpp=mpp,
        annotations=_path(annotations),
        include=names(include),
        exclude=names(exclude),
    )
