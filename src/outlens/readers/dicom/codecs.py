"""Decoding compressed frames. imagecodecs serves pydicom as a plugin for JPEG, JPEG-LS and JPEG 2000.

Of pydicom's own plugins, only one under the GPL reads 12-bit JPEG, and GDCM can end the process on a damaged frame.
"""

from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder

from outlens.errors import CaseError

_PLUGIN = "imagecodecs"
_END_OF_IMAGE = b"\xff\xd9"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), "jpeg2k_decode"),
    **dict.fromkeys((uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k_decode"),
}

# pydicom looks for these two names in a plugin's module.
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(dataset: Dataset, frame: int) -> NDArray:
    """One frame's stored values."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise CaseError(f"is compressed in a way that is not read ({syntax.name})") from error
    return decoder.as_array(dataset, index=frame, decoding_plugin=_PLUGIN if syntax in _CODECS else "")[0]


def _decode(encoded: bytes, runner: Any) -> bytes:
    # libjpeg fills in the rest of a frame that stops early.
    if _END_OF_IMAGE not in encoded[-16:] and not encoded.rstrip(b"\0").endswith(_END_OF_IMAGE):
        raise ValueError("The frame has no end.")
    values = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(encoded)
    return values.astype(f"<{values.dtype.kind}{runner.bits_allocated // 8}", copy=False).tobytes()


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "_decode"))
