"""Decoding compressed frames. imagecodecs serves pydicom as a plugin for JPEG, JPEG-LS and JPEG 2000.

Of pydicom's own plugins, only one under the GPL reads 12-bit JPEG, and GDCM can end the process on a damaged frame.
"""

import os
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder

from outlens.errors import CaseError

_PLUGIN = "imagecodecs"
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_IMAGE, _START_OF_CODESTREAM = b"\xff\xd8", b"\xff\x4f\xff\x51"
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_2000 = partial(imagecodecs.jpeg2k_decode, numthreads=min(4, os.cpu_count() or 1))
_CODECS: dict[uid.UID, Callable[[bytes], NDArray]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), _JPEG_2000),
    **dict.fromkeys((uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), _JPEG_2000),
}

# pydicom looks for these two names in a plugin's module.
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(dataset: Dataset, frame: int) -> NDArray:
    """One frame's stored values."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if dataset.BitsAllocated == 1 and not syntax.is_compressed:
        return _unpack_frame(dataset, frame)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise CaseError(f"is compressed in a way that is not read ({syntax.name})") from error
    return decoder.as_array(dataset, index=frame, decoding_plugin=_PLUGIN if syntax in _CODECS else "")[0]


def _unpack_frame(dataset: Dataset, frame: int) -> NDArray:
    """pydicom 3.0 fails on one frame of single bits that does not start on a whole byte."""
    count = dataset.Rows * dataset.Columns
    start, skip = divmod(frame * count, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, count=(skip + count + 7) // 8, offset=start)
    return np.unpackbits(packed, bitorder="little")[skip : skip + count].reshape(dataset.Rows, dataset.Columns)


def _decode(encoded: bytes, runner: Any) -> bytes:
    # libjpeg fills in the rest of a frame that stops early.
    if _END_OF_IMAGE not in encoded.rstrip(b"\0")[-16:]:
        raise ValueError("The frame has no end.")
    # A codec allocates what the frame declares, and the limits were checked on the header.
    if _declared_shape(encoded) != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError("The frame's size is not its header's.")
    values = _CODECS[runner.transfer_syntax](encoded)
    return values.astype(f"<{values.dtype.kind}{runner.bits_allocated // 8}", copy=False).tobytes()


def _declared_shape(encoded: bytes) -> tuple[int, ...]:
    """Rows, columns and components, from the SOF segment of JPEG and JPEG-LS or the SIZ segment of JPEG 2000."""
    if not encoded.startswith(_START_OF_IMAGE):
        start = encoded.index(_START_OF_CODESTREAM)
        right, bottom, left, top, components = struct.unpack_from(">8x4I16xH", encoded, start)
        return bottom - top, right - left, components
    at = len(_START_OF_IMAGE)
    while (marker := encoded[at + 1]) not in _FRAME_MARKERS:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(encoded[at + 2 : at + 4])
    return struct.unpack_from(">5xHHB", encoded, at)


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "_decode"))
