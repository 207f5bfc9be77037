"""Decoding a TIFF image of any colour model."""

import io
import logging
import math

import numpy as np
from numpy.typing import NDArray

from outlens.errors import CaseError
from outlens.readers.rasters import Raster, check_one_page, check_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# A damaged file gets one sentence from here, so tifffile's lines about it need not reach the terminal too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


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
