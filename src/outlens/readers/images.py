"""Loose images and arrays as cases, and their pixels as the file holds them."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from outlens.errors import CaseError, UsageError
from outlens.readers.base import Source
from outlens.readers.cases import Case
from outlens.readers.rasters import Raster, check_one_page, check_size
from outlens.readers.tiff import TIFF_SIGNATURES, read_tiff

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp"})
MAX_FILE_BYTES = 2**30

_PNG_DEPTH_OFFSET = 24


@dataclass(frozen=True, kw_only=True)
class ImageCase(Case):
    """One image: the first of `files`, or `array` as [height, width] or [height, width, channels]."""

    kind = "image"
    array: NDArray | None = field(default=None, repr=False, compare=False)

    def describe(self) -> dict[str, object]:
        values = read_image(self).values
        return {
            "shape": list(values.shape[:2]),
            "channels": 1 if values.ndim == 2 else 3,
            "dtype": values.dtype.name,
            "min": values.min().item(),
            "max": values.max().item(),
            "mean": round(float(values.mean(dtype=np.float64)), 3),
        }


def claims(source: Source) -> bool:
    return source.head.startswith(TIFF_SIGNATURES) or _pillow_format(source.head) is not None


def read(sources: Sequence[Source]) -> Iterable[Case]:
    return (source.case(ImageCase) for source in sources)


def array_cases(array: NDArray, name: str) -> list[ImageCase]:
    """The images in an array. A last axis of up to 4 is the channels; otherwise the first of three counts images."""
    if array.dtype.kind not in "buif":
        raise UsageError(f"{name} holds values of type {array.dtype}, but an image needs real numbers.")
    if array.ndim == 4 and array.shape[3] > 4 and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    stack = array[None] if single else array
    if stack.ndim not in (3, 4) or stack.size == 0 or (stack.ndim == 4 and stack.shape[3] not in (1, 3, 4)):
        raise UsageError(
            f"{name} has shape {array.shape}, which is none of (H, W), (H, W, C), (N, H, W) and (N, H, W, C) "
            "with 1, 3 or 4 channels."
        )
    names = [name] if single else [f"{name}-{index}" for index in range(len(stack))]
    return [
        ImageCase(name=each, path=each, patient=each, array=image) for each, image in zip(names, stack, strict=True)
    ]


def read_image(case: ImageCase) -> Raster:
    if case.array is not None:
        check_size(*case.array.shape[:2])
        return Raster.of(case.array)
    try:
        return _read_file(Path(case.files[0]))
    except CaseError:
        raise
    except Exception as error:  # Decoders raise nearly every kind of error on a damaged file.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        raise CaseError(f"The image is truncated, damaged or unreadable ({cause or type(error).__name__}).") from error


def _pillow_format(head: bytes) -> type[ImageFile.ImageFile] | None:
    if head.startswith(b"\xff\xd8\xff"):
        return JpegImagePlugin.JpegImageFile
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return PngImagePlugin.PngImageFile
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return WebPImagePlugin.WebPImageFile
    if head.startswith(b"BM") and head[6:10] == bytes(4):
        return BmpImagePlugin.BmpImageFile
    return None


def _read_file(file: Path) -> Raster:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise CaseError(f"The file is over {MAX_FILE_BYTES >> 30} GiB, the limit for an image that is not a slide.")
    content = file.read_bytes()
    if content.startswith(TIFF_SIGNATURES):
        return read_tiff(content)
    opener = _pillow_format(content[:16])
    if opener is None:
        raise CaseError("The file is not a PNG, JPEG, TIFF, BMP or WebP image." if content else "The file is empty.")
    image = opener(io.BytesIO(content))
    check_size(image.height, image.width)
    check_one_page(getattr(image, "n_frames", 1))
    if image.format == "PNG" and content[_PNG_DEPTH_OFFSET] == 16:
        import imagecodecs

        values = imagecodecs.png_decode(content)  # Pillow would cut 16-bit colour to 8 bits.
    elif image.has_transparency_data:
        values = np.asarray(image.convert("RGBA"))
    else:
        values = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    orientation = image.getexif().get(ExifTags.Base.Orientation) if "exif" in image.info else None
    return Raster.of(values, orientation=orientation)
