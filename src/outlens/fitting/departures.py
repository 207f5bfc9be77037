"""How a fit differs from its preset's paper, in sentences that the model keeps."""

from collections.abc import Iterator
from dataclasses import asdict

from outlens.items.preprocessing import Preprocessing
from outlens.presets import Preset
from outlens.settings import FitOptions, Settings
from outlens.training.budget import Budget

_NAMES = {
    "resolution": "The resolution",
    "channel_base": "The channel base",
    "max_channels": "The greatest width",
    "latent_dim": "The latent's length",
    "mapping_layers": "The number of mapping layers",
    "batch": "The batch",
    "micro_batch": "The limit on images at once",
    "precision": "The precision",
    "compile": "Compiling",
    "lr": "The learning rate",
    "betas": "Adam's pair of betas",
    "gamma": "R1's weight",
    "path_length_weight": "The path-length weight",
    "mixing": "The probability of style mixing",
    "ema_kimg": "The average's half-life in kimg",
    "ema_rampup": "The average's ramp-up",
    "mirror": "Mirroring",
    "ada": "ADA's filter",
    "ada_kimg": "ADA's horizon in kimg",
    "reuse_fakes": "Reuse of the generator's images by the discriminator",
    "encoder_share": "The encoder's share of the budget",
    "encoder_lr": "The encoder's learning rate",
}


def find_departures(
    preset: Preset, settings: Settings, preprocessing: Preprocessing, options: FitOptions, snapshots: bool
) -> tuple[str, ...]:
    """All that is known before training. `length_departure` adds the rest."""
    paper = preset.settings
    recipe = paper.recipe.for_transfer() if options.start_from else paper.recipe
    before, after = asdict(paper.gan) | asdict(recipe), asdict(settings.gan) | asdict(settings.recipe)
    after["gamma"] = settings.recipe.r1_weight(settings.gan.resolution)
    found = [
        f"{_NAMES.get(name, f'The setting {name}')} is {_words(after[name])}, not {_words(value)}."
        for name, value in before.items()
        if after[name] != value and name != "reconstruct"
    ]
    return (*found, *_of_procedure(preset, settings, preprocessing, options, snapshots))


def length_departure(preset: Preset, images_seen: int) -> list[str]:
    if preset.size is not None or preset.length.images is None or not 0 < images_seen < preset.length.images:
        return []
    return [f"Training saw {Budget(images=images_seen)}, not {preset.length}."]


def _of_procedure(
    preset: Preset, settings: Settings, preprocessing: Preprocessing, options: FitOptions, snapshots: bool
) -> Iterator[str]:
    if settings.projector != preset.settings.projector:
        yield f"The projector is {settings.projector}, not {preset.settings.projector}."
    if preset.window and preprocessing.window not in (None, preset.window):
        yield f"The window is {_words(preprocessing.window)}, not {_words(preset.window)}."
    if options.calibrate_only:
        yield "The generator was imported as it is, and not trained on these images."
        return
    if settings.recipe.reconstruct:
        yield (
            "The budget is too short for the adversarial loss alone: the generator learns with the encoder to redraw "
            "the normal images, by LPIPS, pixel error and a small adversarial term, and has no running average."
        )
    if preset.start and not options.start_from:
        yield f"Training starts from random weights, not from {preset.start}."
    if options.start_from and not preset.start:
        yield "Training starts from other weights, not from random ones."
    if preset.snapshots and not snapshots:
        yield "The last snapshot is kept, not the one with the lowest FID: the budget is too short to rate them."
    if snapshots and not options.inception:
        yield "The snapshot is chosen by a Fréchet distance on VGG16 features, not by FID."
    if snapshots and options.budget:
        yield "Snapshots are rated on fewer samples than 50,000, as the budget allows."


def _words(value: object) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_words, value))
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
