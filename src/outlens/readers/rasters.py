"""A decoded image in one form, whatever the file's colour model, and the decoding of TIFF into it."""

import io
import logging
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError

MAX_PIXELS = 100_000_000

# A damaged file gets one sentence from here, so tifffile's lines about it need not reach the terminal too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

# What each EXIF orientation asks for, in this order: swap the axes, flip the rows, flip the columns.
_ORIENTATIONS: dict[object, tuple[bool, int, int]] = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Orientation:
    """How the stored grid is turned for viewing."""

    swap: bool = False
    rows: int = 1
    columns: int = 1

    def upright(self, stored: NDArray) -> NDArray:
        return (stored.swapaxes(0, 1) if self.swap else stored)[:: self.rows, :: self.columns]

    def stored(self, upright: NDArray) -> NDArray:
        flipped = upright[:: self.rows, :: self.columns]
        return flipped.swapaxes(0, 1) if self.swap else flipped


@dataclass(frozen=True)
class Raster:
    """Finite values on the stored grid, [height, width] or [height, width, 3], where higher is brighter.

    Attributes:
        opacity: From 0 to 1 for each pixel, or None if all are opaque.
    """

    values: NDArray
    opacity: NDArray[np.float32] | None
    orientation: Orientation

    @classmethod
    def of(cls, samples: NDArray, *, orientation: object = None) -> Self:
        """From grey or RGB samples, with or without a last channel of alpha, and an EXIF orientation."""
        if samples.dtype.kind == "b":
            samples = samples.astype(np.uint8) * np.uint8(255)
        if samples.dtype.kind not in "uif":
            raise CaseError(f"The image holds values of type {samples.dtype}, which are not real numbers.")
        if samples.dtype.kind == "f" and not np.isfinite(samples).all():
            raise CaseError("The image holds NaN or infinite values.")
        samples = np.atleast_3d(samples.astype(samples.dtype.newbyteorder("="), copy=False))
        opacity = None
        if samples.shape[2] in (2, 4):
            samples, alpha = samples[..., :-1], samples[..., -1]
            opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind == "u" else 1 if alpha.max() <= 1 else 255
            if alpha.min() < opaque:
                opacity = np.clip(alpha / opaque, 0, 1).astype(np.float32)
        values = samples[..., 0] if samples.shape[2] == 1 else samples
        return cls(values, opacity, Orientation(*_ORIENTATIONS.get(orientation, ())))

    @property
    def is_grey(self) -> bool:
        """True also of grey that was saved as three equal channels."""
        return self.values.ndim == 2 or bool((self.values[..., 1:] == self.values[..., :1]).all())


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise CaseError(f"The image is {width} x {height} pixels, and an image may have 1 to {MAX_PIXELS:,}.")


def check_one_page(pages: int) -> None:
    if pages > 1:
        raise CaseError(f"The file holds {pages} pages or frames: save each as an image, or the stack as NIfTI.")


def read_tiff(content: bytes) -> Raster:
    import tifffile

    kind = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        pages = [each.aspage() for each in tiff.pages]
        if not pages:
            raise CaseError("The TIFF file is truncated or holds no image.")
        page, *others = [each for each in pages if not (each.is_reduced or each.is_mask)] or pages
        # ImageJ gives a long stack one page, and the number of its images in the description.
        check_one_page(max(1 + len(others), page.imagedepth, (tiff.imagej_metadata or {}).get("images", 1)))
        check_size(page.imagelength, page.imagewidth)
        # tifffile only logs a lost page, and fills a lost strip with zeros.
        next_page = content[tiff.pages.next_page_offset :][: tiff.tiff.offsetsize]
        strips = zip(page.dataoffsets, page.databytecounts, strict=True)
        whole = sum(0 < start < start + size <= len(content) for start, size in strips)
        if any(next_page) or whole < math.prod(page.chunked):
            raise CaseError("The TIFF file is truncated.")
        if page.dtype is None:
            raise CaseError(f"The TIFF file's {page.bitspersample}-bit samples are of no known type.")
        as_rgb = page.photometric == kind.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        photometric = kind.RGB if as_rgb else page.photometric
        colours: dict[int, int] = {
            kind.MINISBLACK: 1,
            kind.MINISWHITE: 1,
            kind.PALETTE: 1,
            kind.RGB: 3,
            kind.SEPARATED: 4,
        }
        count = colours.get(photometric)
        alphas = [sample for sample in page.extrasamples if sample != tifffile.EXTRASAMPLE.UNSPECIFIED]
        if count is None or not count <= page.samplesperpixel <= count + (1 if alphas or count == 3 else 0):
            raise CaseError(
                f"The TIFF file has {page.samplesperpixel} channels as {getattr(photometric, 'name', photometric)}, "
                "which is none of grey, RGB, palette and CMYK."
            )
        samples = page.asarray(maxworkers=1)
        samples = np.moveaxis(samples, page.axes.index("S"), 2) if "S" in page.axes else samples[..., None]
        colour, alpha = samples[..., :count], samples[..., count:]
        if photometric == kind.PALETTE and page.colormap is not None:
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            colour = palette.astype(np.uint8)[colour[..., 0].astype(np.intp)]
        elif samples.dtype.kind in "bu":
            colour = _unsigned_to_light(colour, page.bitspersample, photometric in (kind.MINISWHITE, kind.SEPARATED))
        elif photometric in (kind.MINISWHITE, kind.SEPARATED):
            raise CaseError("The TIFF file has signed or float values with 0 as white, so its black is unknown.")
        samples = np.concatenate([colour, alpha], axis=2) if alpha.size else colour
        return Raster.of(samples, orientation=page.tags.valueof("Orientation"))


def _unsigned_to_light(samples: NDArray, bits: int, inked: bool) -> NDArray:
    """Stretch 1, 4 or 12 bits over their type, and turn amounts of ink (min-is-white or CMYK) into light."""
    dtype = np.dtype(np.uint8) if samples.dtype.kind == "b" else samples.dtype
    top = np.iinfo(dtype).max
    if bits < 8 * dtype.itemsize:
        samples = np.rint(samples * (top / (2**bits - 1))).astype(dtype)
    if inked:
        samples = top - samples
    if samples.shape[2] == 4:
        samples = np.rint(samples[..., :3] * (samples[..., 3:] / np.float32(top))).astype(dtype)
    return samples
