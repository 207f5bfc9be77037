"""The same work on the CPU and on the device, compared by ‖device − CPU‖ / ‖CPU‖."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from outlens.gpu_check.workload import Scale, blobs, random_gan, random_model
from outlens.hardware import autocast, without_tf32
from outlens.model import to_pixels
from outlens.projection.objective import Objective
from outlens.projection.registry import build_projector
from outlens.projection.settings import ProjectorSettings
from outlens.scores.base import Comparison
from outlens.scores.lpips import Lpips
from outlens.scores.registry import SCORES
from outlens.settings import Settings

FORWARD = 1e-3
# Rounding switches a few ReLUs and poolings, which moves a gradient far more than a value.
GRADIENT = 5e-2
REDUCED_PRECISION = 1e-1
IMAGES = 4

Outputs = dict[str, Tensor]
Figures = dict[str, object]


def networks(family: str, device: torch.device, scale: Scale) -> Figures:
    config = replace(scale.compared, family=family)
    gan, images = random_gan(config), blobs(IMAGES, config)
    latents = gan.sample_latents(IMAGES)

    def work(place: torch.device) -> Outputs:
        real = images.to(place)
        drawn = gan.to(place).synthesize(latents.to(place))
        return {"generator": drawn, "encoder": gan.encode(real), "discriminator": gan.features(real)}

    return _compare(work, device, FORWARD)


def mixed_precision(device: torch.device, scale: Scale) -> Figures:
    """bf16 on the device against fp32 on the CPU."""
    gan = random_gan(scale.compared)
    latents = gan.sample_latents(IMAGES)
    drawn = gan.synthesize(latents)
    expected = {"generator": drawn, "discriminator": gan.features(drawn)}
    with autocast(device, "bf16"):
        found = {
            "generator": gan.to(device).synthesize(latents.to(device)),
            "discriminator": gan.features(drawn.to(device)),
        }
    return judge(expected, found, REDUCED_PRECISION)


def gradients(device: torch.device, scale: Scale) -> Figures:
    """LPIPS back to the latents, as in projection, and a second derivative of the discriminator, as in R1."""
    gan, lpips, images = random_gan(scale.compared), Lpips.random(scale.lpips), blobs(IMAGES, scale.compared)
    start = gan.sample_latents(IMAGES)

    def work(place: torch.device) -> Outputs:
        latents, real = (tensor.to(place, copy=True).requires_grad_() for tensor in (start, images))
        distance = Objective(lpips.to(place)).towards(real.detach())(gan.to(place).synthesize(latents))
        (slope,) = torch.autograd.grad(gan.features(real).square().mean(), real, create_graph=True)
        return {
            "projection": torch.autograd.grad(distance.sum(), latents)[0],
            "second derivative": torch.autograd.grad(slope.square().sum(), real)[0],
        }

    return _compare(work, device, GRADIENT)


def projectors(device: torch.device, scale: Scale) -> Figures:
    """Descent magnifies rounding, so this compares how close each gets in a few steps, and not its pixels."""
    gan, lpips, images = random_gan(scale.compared), Lpips.random(scale.lpips), blobs(IMAGES, scale.compared)
    settings = ProjectorSettings(steps=scale.steps // 2, refine_steps=scale.steps // 2)

    def work(place: torch.device) -> Outputs:
        real, _, _ = images.to(place), gan.to(place), lpips.to(place)
        built = {name: build_projector(name, gan, settings, lpips) for name in ("encoder", "refine", "paper")}
        return {name: lpips(project(real).images, real) for name, project in built.items()}

    return _compare(work, device, GRADIENT)


def scores(device: torch.device, scale: Scale) -> Figures:
    gan, lpips, images = random_gan(scale.compared), Lpips.random(scale.lpips), blobs(2 * IMAGES, scale.compared)
    latents = gan.sample_latents(IMAGES)

    def work(place: torch.device) -> Outputs:
        real, fake = images.to(place).chunk(2)
        pair = Comparison(real=real, fake=fake, latents=latents.to(place), gan=gan.to(place), lpips=lpips.to(place))
        return {name: score(pair).values for name, score in SCORES.items()}

    return _compare(work, device, FORWARD)


def scoring_path(settings: Settings, device: torch.device, scale: Scale) -> Figures:
    """`Model.measure` as users run it."""
    model = random_model(settings, scale)
    pixels = to_pixels(blobs(IMAGES, model.settings.gan))

    def work(place: torch.device) -> Outputs:
        measured = model.to(place).measure(pixels, maps=True)
        return {name: torch.tensor(values) for name, values in {**measured.components, "maps": measured.maps}.items()}

    return judge(work(torch.device("cpu")), work(device), REDUCED_PRECISION)


def judge(expected: Outputs, found: Outputs, tolerance: float) -> Figures:
    """An error that is not a number is written as None, and fails."""
    errors: dict[str, float | None] = {}
    for name, values in expected.items():
        ours, theirs = found[name].detach().cpu().double(), values.detach().double()
        error = (ours - theirs).norm() / theirs.norm().clamp(min=1e-30)
        errors[name] = error.item() if error.isfinite() else None
    passed = all(error is not None and error <= tolerance for error in errors.values())
    return {"passed": passed, "tolerance": tolerance, "relative_errors": errors}


def _compare(work: Callable[[torch.device], Outputs], device: torch.device, tolerance: float) -> Figures:
    expected = work(torch.device("cpu"))
    with without_tf32(device):
        return judge(expected, work(device), tolerance)
