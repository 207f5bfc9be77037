"""Sharing a budget in wall time among reading, training, calibrating and saving."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import nn

from outlens.fitting.split import in_turns
from outlens.items.cache import MAX_TILES
from outlens.items.fingerprint import number_groups
from outlens.readers.cases import Case
from outlens.training.budget import Budget

READING_SHARE = 0.25
CALIBRATION_SHARE = 0.15
TRAINING_SHARE = 0.8
"""What training usually gets, and so what its networks are sized for."""

_LEAST_TRAINING_SHARE = 0.1
_SAFETY = 1.25
_FINISHING_SECONDS = 3.0
_SAVED_BYTES_A_SECOND = 50e6

# Reading is reckoned, not measured, so that the same command always learns from the same cases.
_SECONDS_A_FILE = 0.001
_READ_BYTES_A_SECOND = 30e6
_SECONDS_A_TILE = 0.005
_FEWEST_TILES = 50
_FEWEST_CASES = {"image": 500, "volume": 5, "slide": 5, "unknown": 0}

log = logging.getLogger("outlens")


def readable_in_time(cases: Sequence[Case], budget: Budget | None, seed: int) -> tuple[list[Case], int]:
    """The cases that a quarter of a time budget can read, from as many patients as may be, and the tiles a slide."""
    if budget is None or budget.seconds is None:
        return list(cases), MAX_TILES
    allowed = budget.seconds * READING_SHARE
    slides = sum(case.kind == "slide" for case in cases)
    tiles = int(np.clip(allowed / _SECONDS_A_TILE / max(slides, 1), _FEWEST_TILES, MAX_TILES))
    kept: list[int] = []
    for index in in_turns(np.array(number_groups(case.patient for case in cases)), seed).tolist():
        allowed -= _reading_seconds(cases[index], tiles)
        if allowed < 0 and len(kept) >= _FEWEST_CASES[cases[index].kind]:
            break
        kept.append(index)
    return [cases[index] for index in sorted(kept)], tiles


def _reading_seconds(case: Case, tiles: int) -> float:
    if case.kind == "slide":
        return tiles * _SECONDS_A_TILE
    return sum(_SECONDS_A_FILE + Path(file).stat().st_size / _READ_BYTES_A_SECOND for file in case.files)


def seconds_until_saving(model: nn.Module, budget: Budget | None) -> float:
    """How long after the fit's start calibration must end, for the model and its card to be written in time."""
    if budget is None or budget.seconds is None:
        return math.inf
    size = sum(tensor.nbytes for tensor in model.state_dict().values())
    return budget.seconds - _FINISHING_SECONDS * _slowdown() - size / _SAVED_BYTES_A_SECOND


def training_budget(seconds: float, deadline: float, calibration_seconds: float) -> Budget:
    """What is left of a budget of `seconds` once calibration is provided for."""
    left = deadline - time.monotonic() - min(_SAFETY * calibration_seconds, CALIBRATION_SHARE * seconds)
    if left < _LEAST_TRAINING_SHARE * seconds:
        log.warning("The budget leaves hardly any time to train, and will be overrun: give a longer one.")
    return Budget(seconds=max(left, _LEAST_TRAINING_SHARE * seconds))


def _slowdown() -> float:
    """How many seconds pass for each that this thread is given: above 1 on a busy machine."""
    wall, own = time.monotonic(), time.thread_time()
    while time.thread_time() - own < 0.05:
        pass
    return max(1.0, (time.monotonic() - wall) / (time.thread_time() - own))
