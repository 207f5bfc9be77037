"""From a preset, the user's options and a look at the data, to what will be trained."""

from dataclasses import dataclass, replace

import torch

from outlens.errors import UsageError
from outlens.fitting.departures import find_departures
from outlens.fitting.sizing import SOUND_SAMPLES, narrow, snapshot_samples
from outlens.fitting.timing import TRAINING_SHARE
from outlens.gans.base import GanConfig
from outlens.gans.restorer.networks import STRIDE
from outlens.items.preprocessing import Preprocessing
from outlens.items.survey import Survey
from outlens.presets import Preset
from outlens.settings import FitOptions, Settings
from outlens.training.budget import Budget

_SMALLEST_ITEM, _TILE = 64, 128


@dataclass(frozen=True, kw_only=True)
class Plan:
    """
    Attributes:
        budget: None where nothing is trained.
        departures: How it differs from the preset's paper, a sentence each.
    """

    settings: Settings
    preprocessing: Preprocessing
    budget: Budget | None
    snapshots: bool
    departures: tuple[str, ...]

    def describe(self) -> str:
        gan, preprocessing = self.settings.gan, self.preprocessing
        colour = "grey" if preprocessing.channels == 1 else "colour"
        facts = [f"{gan.family} up to {gan.width(4)} channels wide", f"{colour} items of {preprocessing.size} pixels"]
        if preprocessing.framing == "body":
            facts.append("judging nothing outside the body's outline")
        if preprocessing.window:
            facts.append("window {:g} {:g}".format(*preprocessing.window))
        if preprocessing.mpp:
            facts.append(f"{preprocessing.mpp:g} microns a pixel")
        return f"Preset {self.settings.preset}: {', '.join(facts)}, projector {self.settings.projector}."


def make_plan(
    preset: Preset, options: FitOptions, survey: Survey, device: torch.device, start: GanConfig | None
) -> Plan:
    """`start` is the shape of the starting weights, which replaces the preset's."""
    if preset.size is None:
        settings = _paper_networks(preset.settings, options, device, start)
        size = settings.gan.resolution
    else:
        size = options.size or _item_size(survey, preset.size)
        settings = _own_networks(preset.settings, options, size, preset.channels_for(survey), start)
    recipe = replace(settings.recipe, micro_batch=options.micro_batch)
    if options.fast:
        recipe = replace(recipe, precision="auto", compile=device.type == "cuda")
    settings = replace(settings, recipe=recipe)
    budget: Budget | None = options.budget or preset.length
    if options.calibrate_only:
        lacks_encoder = options.start_from is not None and options.start_from.is_file()
        if not lacks_encoder or settings.projector == "paper":
            budget = None
        elif options.budget is None:
            budget = Budget(images=round(preset.length.amount * preset.settings.recipe.encoder_share))
    preprocessing = _preprocessing(preset, options, survey, size)
    snapshots = preset.snapshots and not options.calibrate_only and _can_rate_snapshots(settings, options, device)
    return Plan(
        settings=settings,
        preprocessing=preprocessing,
        budget=budget,
        snapshots=snapshots,
        departures=() if preset.size else find_departures(preset, settings, preprocessing, options, snapshots),
    )


def _can_rate_snapshots(settings: Settings, options: FitOptions, device: torch.device) -> bool:
    """A rating on few samples is mostly noise, and can throw away most of a short run."""
    if options.budget is None or options.inception is not None:
        return True
    return snapshot_samples(settings, options.budget, device) >= SOUND_SAMPLES


def _item_size(survey: Survey, largest: int) -> int:
    """The data's own side, as near as the restorer can draw it. Slides have none."""
    side = round((survey.side or _TILE) / STRIDE) * STRIDE
    return min(max(side, _SMALLEST_ITEM), largest)


def _own_networks(full: Settings, options: FitOptions, size: int, channels: int, start: GanConfig | None) -> Settings:
    if size % STRIDE:
        raise UsageError(f"--size must be a multiple of {STRIDE} for the preset {full.preset}, not {size}.")
    gan = replace(
        full.gan,
        resolution=min(size, full.gan.resolution),
        channels=channels,
        latent_dim=full.gan.latent_dim * (1 if channels == 1 else 2),
    )
    if start is not None:
        _check_start(start, full, options.size and gan.resolution)
    return replace(
        full,
        gan=start or gan,
        backbone=options.backbone or full.backbone,
        projector=options.projector or full.projector,
    )


def _paper_networks(full: Settings, options: FitOptions, device: torch.device, start: GanConfig | None) -> Settings:
    if options.backbone is not None:
        raise UsageError(f"--backbone does not apply to the preset {full.preset}, which follows a paper.")
    if options.size is not None and options.size.bit_count() != 1:
        raise UsageError(f"--size must be a power of 2 for the preset {full.preset}, not {options.size}.")
    gan, recipe, budget = replace(full.gan, resolution=options.size or full.gan.resolution), full.recipe, options.budget
    # Starting weights at the paper's width keep the paper's recipe, however short the run.
    if budget is not None and (start is None or start.width(4) < full.gan.width(4)):
        training = budget if budget.seconds is None else Budget(seconds=budget.seconds * TRAINING_SHARE)
        gan, recipe = narrow(
            full.gan, recipe, training, device, resolution=options.size, adversarial=options.experiment
        )
    if start is not None:
        _check_start(start, full, options.size)
        gan, recipe = start, recipe.for_encoder_only() if options.calibrate_only else recipe.for_transfer()
    fast = budget is not None or options.experiment
    return replace(full, gan=gan, recipe=recipe, projector=options.projector or ("encoder" if fast else full.projector))


def _check_start(start: GanConfig, full: Settings, resolution: int | None) -> None:
    if start.family != full.gan.family:
        raise UsageError(
            f"--start-from holds a {start.family}, and the preset {full.preset} trains a {full.gan.family}."
        )
    if resolution not in (None, start.resolution):
        raise UsageError(
            f"--size needs a GAN of {resolution} pixels, and that of --start-from draws {start.resolution}."
        )


def _preprocessing(preset: Preset, options: FitOptions, survey: Survey, size: int) -> Preprocessing:
    # Images that are already windowed do not say how, and a guess would misjudge every raw CT later.
    window = options.window or (preset.window if survey.hounsfield else None)
    if survey.hounsfield and window is None:
        raise UsageError("The normal input is in Hounsfield units: choose its window with --window LEVEL WIDTH.")
    only_slides = set(survey.kinds) == {"slide"}
    mpp = options.mpp or (survey.mpp if only_slides else None)
    if "slide" in survey.kinds and mpp is None:
        raise UsageError("Give --mpp, the microns per pixel at which to cut the slides into tiles.")
    return Preprocessing(
        size=size,
        channels=preset.channels_for(survey),
        window=window,
        mpp=mpp,
        tile=survey.side if mpp else None,
        value_range=survey.value_range,
        modality=survey.modality or preset.modality,
        framing=preset.framing,
    )
