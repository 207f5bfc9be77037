"""Generated slices that look a little like an abdominal CT, and faults to draw into them. Never imports torch."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.uint8]

_CANVAS = 256
# Centre x and y, half-width and half-height, as parts of the side; the turn in degrees; the grey level.
_ORGANS = np.array(
    [
        (0.50, 0.50, 0.43, 0.33, 0, 45),  # fat
        (0.50, 0.50, 0.39, 0.29, 0, 95),  # muscle
        (0.34, 0.45, 0.19, 0.18, -30, 160),  # liver
        (0.74, 0.58, 0.07, 0.11, 30, 140),  # spleen
        (0.64, 0.38, 0.09, 0.07, 20, 25),  # stomach
        (0.55, 0.56, 0.03, 0.03, 0, 205),  # aorta
        (0.50, 0.68, 0.06, 0.06, 0, 240),  # spine
    ]
)
_BETWEEN_PATIENTS = np.array([0.006, 0.006, 0.008, 0.008, 3, 3])
_BETWEEN_SLICES = np.array([0.004, 0.004, 0.006, 0.006, 2, 1])
_NOISE = 3.0
# How far the body may be turned in degrees, scaled, and moved across and down as parts of the side.
_POSES = np.array([5, 0.07, 0.025, 0.05])


def patient_slices(patient: int, count: int, side: int) -> Plane:
    """[count, side, side]. The slices of one patient are more alike than those of two, as real ones are."""
    rng = np.random.default_rng(patient)
    organs = rng.normal(_ORGANS, _BETWEEN_PATIENTS)
    return np.stack([_draw(rng.normal(organs, _BETWEEN_SLICES), side, rng) for _ in range(count)])


def posed_slices(patient: int, count: int, side: int) -> Plane:
    """The same, of a patient who has a size and a way of lying, so that no one image stands for them all."""
    rng = np.random.default_rng([patient, 1])
    turn, growth, across, down = rng.uniform(-_POSES, _POSES).tolist()
    pose = cv2.getRotationMatrix2D((_CANVAS / 2, _CANVAS / 2), turn, 1 + growth)
    pose[:, 2] += across * _CANVAS, down * _CANVAS
    posed = (cv2.warpAffine(plane, pose, plane.shape) for plane in patient_slices(patient, count, _CANVAS))
    return np.stack([_scanned(plane.astype(np.float32), side, rng) for plane in posed])


def _draw(organs: NDArray[np.float64], side: int, rng: np.random.Generator) -> Plane:
    canvas = np.zeros((_CANVAS, _CANVAS), np.float32)
    for x, y, across, down, turn, level in organs.tolist():
        size = (2 * max(across, 0.01) * _CANVAS, 2 * max(down, 0.01) * _CANVAS)
        cv2.ellipse(canvas, ((x * _CANVAS, y * _CANVAS), size, turn), (level,), -1)
    return _scanned(canvas, side, rng)


def _scanned(canvas: NDArray[np.float32], side: int, rng: np.random.Generator) -> Plane:
    plane = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)
    return (plane + (plane > 0) * rng.normal(0, _NOISE, plane.shape)).clip(0, 255).astype(np.uint8)


def _at(plane: Plane, x: float, y: float) -> tuple[int, int]:
    return round(x * len(plane)), round(y * len(plane))


def _needle(plane: Plane) -> NDArray:
    thickness = max(1, len(plane) // 48)
    return cv2.line(plane.copy(), _at(plane, 0.06, 0.24), _at(plane, 0.38, 0.48), (255,), thickness, cv2.LINE_AA)


def _lesion(plane: Plane) -> NDArray:
    return cv2.circle(plane.copy(), _at(plane, 0.32, 0.45), round(0.08 * len(plane)), (35,), -1, cv2.LINE_AA)


def _cut_off(plane: Plane) -> NDArray:
    return plane * (np.arange(len(plane)) < 0.7 * len(plane))


FAULTS: dict[str, Callable[[Plane], NDArray]] = {
    "needle": _needle,
    "lesion": _lesion,
    "cut-off": _cut_off,
    "blurred": lambda plane: cv2.GaussianBlur(plane, (0, 0), len(plane) / 20),
    "upside-down": np.flipud,
    "wrong-window": lambda plane: (1.7 * plane).clip(0, 255),
}


def write_patients(
    folder: Path, patients: range, *, slices: int, side: int, draw: Callable[[int, int, int], Plane] = patient_slices
) -> Path:
    """A sub-folder of PNG files for each patient."""
    for patient in patients:
        for index, plane in enumerate(draw(patient, slices, side)):
            write_plane(folder / f"patient-{patient:02d}" / f"slice-{index:02d}.png", plane)
    return folder


def write_plane(path: Path, plane: NDArray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(plane.astype(np.uint8)).save(path)
