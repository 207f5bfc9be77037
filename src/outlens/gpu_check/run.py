"""The parts of the check in order, and the JSON file of what they found."""

import json
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from outlens.errors import UsageError
from outlens.files import write_json
from outlens.gans.registry import FAMILIES
from outlens.gpu_check import agreement, timings
from outlens.gpu_check.agreement import Figures
from outlens.gpu_check.workload import FULL, TINY, Scale
from outlens.hardware import pick_device
from outlens.presets import find_preset
from outlens.settings import Settings

LAST_START_SECONDS = 300
"""No part starts later than this, which leaves the last one five of the ten minutes."""

Part = Callable[[torch.device, Scale], Figures]

SCORED_PRESET = "pathology"

log = logging.getLogger("outlens")


def check_device(name: str, output: Path, *, preset: str = SCORED_PRESET, overwrite: bool = False) -> bool:
    """Whether every part ran and passed. `output` is rewritten after each, so a run that is cut short loses nothing.

    On `cpu` this rehearses the command at a tiny size, and its timings mean nothing.
    """
    started, device, settings = time.monotonic(), pick_device(name), find_preset(preset).settings
    if output.is_dir():
        raise UsageError(f"{output} is a folder: name a JSON file to write.")
    if output.exists() and not overwrite:
        raise UsageError(f"{output} exists: name another file, or give --overwrite.")
    on_gpu = device.type == "cuda"
    scale, hardware = (FULL, torch.cuda.get_device_name(device)) if on_gpu else (TINY, "cpu")
    parts = _parts(settings, scale, compiled=on_gpu)
    found: dict[str, Figures] = {title: {"passed": False, "error": "Not run."} for title in parts}

    def save() -> bool:
        passed = all(figures["passed"] for figures in found.values())
        facts = {"device": hardware, "torch": torch.__version__, "cuda": torch.version.cuda, "scale": scale.name}
        write_json(output, {"passed": passed, **facts, "seconds": time.monotonic() - started, "parts": found})
        return passed

    for title, part in parts.items():
        save()
        if time.monotonic() - started > LAST_START_SECONDS:
            log.warning("Out of time before: %s.", title)
            break
        log.info("%s...", title)
        found[title] = _run(part, device, scale)
        log.info("  %s", json.dumps(found[title]))
    passed = save()
    log.info("%s Wrote %s.", "Every part passed." if passed else "Not every part passed.", output)
    return passed


def _parts(settings: Settings, scale: Scale, *, compiled: bool) -> dict[str, Part]:
    """Compiling comes last, as its time is the least certain."""
    parts: dict[str, Part] = {
        **{f"Agreement of {family}": partial(agreement.networks, family) for family in FAMILIES},
        "Agreement in bf16": agreement.mixed_precision,
        "Agreement of gradients": agreement.gradients,
        "Agreement of projectors": agreement.projectors,
        "Agreement of scores": agreement.scores,
        "Agreement of the scoring path": partial(agreement.scoring_path, settings),
        "Speed of scoring": partial(timings.scoring, settings),
        **{f"Speed of projection at {gan.resolution}": partial(timings.projection, gan) for gan in scale.projected},
        "Speed of training": partial(timings.training, compiled=False),
    }
    if compiled:
        parts["Speed of compiled training"] = partial(timings.training, compiled=True)
    return parts


def _run(part: Part, device: torch.device, scale: Scale) -> Figures:
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            return part(device, scale)
    except Exception as error:  # Finding such faults is the purpose, and one must not hide the next.
        return {"passed": False, "error": f"{type(error).__name__}: {error}"}
    finally:
        torch.cuda.empty_cache()
