"""Plainly wrong input, made from normal test images. It is only ever scored, never fitted on."""

import cv2
import numpy as np
from skimage import color, data

INKS = ((20, 90, 60), (20, 40, 140), (25, 25, 25))


def _crop(picture, like, rng):
    side = int(min(picture.shape[:2]) * rng.uniform(0.4, 1))
    top, left = (rng.integers(0, length - side + 1) for length in picture.shape[:2])
    crop = cv2.resize(picture[top : top + side, left : left + side], like.shape[1::-1], interpolation=cv2.INTER_AREA)
    return crop if crop.ndim == like.ndim else cv2.cvtColor(crop, _conversion(crop))


def _conversion(image):
    return cv2.COLOR_RGB2GRAY if image.ndim == 3 else cv2.COLOR_GRAY2RGB


def _bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def _ink(image, rng):
    side = image.shape[0]
    stroke = np.zeros(image.shape[:2], np.float32)
    (x, y), angle = rng.uniform(0.3, 0.7, 2) * side, rng.uniform(0, np.pi)
    ends = [(int(x + sign * side * np.cos(angle)), int(y + sign * side * np.sin(angle))) for sign in (-1, 1)]
    cover = 0.85 * cv2.GaussianBlur(cv2.line(stroke, *ends, 1.0, side // 3), (0, 0), side / 60)[..., None]
    return _bytes(image * (1 - cover) + cover * np.array(INKS[rng.integers(len(INKS))]))


def _brown_stain(image, rng):
    haematoxylin, eosin, _ = np.moveaxis(color.rgb2hed(image), -1, 0)
    return _bytes(255 * color.hed2rgb(np.stack([haematoxylin, 0 * eosin, 0.05 + 2 * eosin], -1)))


def _half_missing(image, rng):
    return np.where((np.arange(len(image)) < len(image) // 2).reshape(-1, *[1] * (image.ndim - 1)), 0, image)


_ANY = {
    "photograph": lambda image, rng: _crop((data.astronaut, data.coffee)[rng.integers(2)](), image, rng),
    "immunostain": lambda image, rng: _crop(data.immunohistochemistry(), image, rng),
    "printed page": lambda image, rng: _crop(data.page(), image, rng),
    "heavy blur": lambda image, rng: cv2.GaussianBlur(image, (0, 0), len(image) / 30),
    "pure noise": lambda image, rng: rng.integers(0, 256, image.shape, np.uint8),
    "added noise": lambda image, rng: _bytes(image + rng.normal(0, 50, image.shape)),
    "inverted": lambda image, rng: 255 - image,
    "black": lambda image, rng: np.zeros_like(image),
    "flat grey": lambda image, rng: np.full_like(image, rng.integers(60, 190)),
    "half missing": _half_missing,
}
FOR_TISSUE = _ANY | {
    "pen ink": _ink,
    "brown stain": _brown_stain,
    "swapped colours": lambda image, rng: image[..., [1, 0, 2]].copy(),
    "no colour": lambda image, rng: cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
}
FOR_CT = _ANY | {
    "upside down": lambda image, rng: image[::-1].copy(),
    "quarter turn": lambda image, rng: np.rot90(image).copy(),
    "bone window": lambda image, rng: _bytes(60 + image * 0.15) * (cv2.blur(image, (9, 9)) > 0),
    "white": lambda image, rng: np.full_like(image, 255),
}


def wrong_inputs(normals):
    """Each kind, as many images as `normals`."""
    rng = np.random.default_rng(0)
    kinds = FOR_TISSUE if normals[0].ndim == 3 else FOR_CT
    return {name: [spoil(image, rng) for image in normals] for name, spoil in kinds.items()}
