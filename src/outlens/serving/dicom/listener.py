"""The storage SCP. It answers Success only for an image that is on disk."""

import logging
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu import A_RELEASE_RP, A_RELEASE_RQ

from outlens.errors import UsageError
from outlens.files import is_disk_full
from outlens.outputs.dicom.identity import is_own
from outlens.serving.dicom.inbox import Inbox, NoRoomError, image_name, series_key
from outlens.serving.options import DicomOptions

log = logging.getLogger("outlens")

MAX_ASSOCIATIONS = 16
MAX_BYTES_IN_FLIGHT = 2 * 2**30
"""An image is in memory until it is whole. This bounds those of all associations together."""
IDLE_SECONDS = 60

VERIFICATION = "1.2.840.10008.1.1"
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_PDU_BYTES = 2**17
_CALLER_UNKNOWN = (1, 1, 3)
_HEADER_BYTES = 2**24
_LAST_GROUP = 0x0020
# The first of these that a sender offers is taken, so none is asked to compress with loss.
_PREFERRED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.JPEGLossless)
_LOSSLESS = (*_PREFERRED, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless, uid.ExplicitVRBigEndian)
_SYNTAXES = list(dict.fromkeys([*_LOSSLESS, uid.DeflatedExplicitVRLittleEndian, *ALL_TRANSFER_SYNTAXES]))


@dataclass
class _Transfer:
    """One association.

    Attributes:
        key: The series that it is sending.
        refused: The series that may lack an image because it was refused.
        stray: Whether the latest image had no readable header, and so may belong to the series that comes next.
        size: Its unstored bytes.
    """

    key: str | None = None
    refused: set[str | None] = field(default_factory=set)
    stray: bool = False
    size: int = 0


@contextmanager
def listen(inbox: Inbox, address: str, options: DicomOptions) -> Iterator[int]:
    """Yield the port."""
    entity = AE(options.title)
    entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, _PDU_BYTES
    entity.network_timeout = IDLE_SECONDS
    entity.add_supported_context(VERIFICATION)
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(str(context.abstract_syntax), _SYNTAXES)
    handlers = _Handlers(inbox, options)
    try:
        server = entity.start_server(
            (address, options.port),
            block=False,
            evt_handlers=[
                (evt.EVT_REQUESTED, handlers.admit),
                (evt.EVT_DATA_RECV, handlers.count),
                (evt.EVT_C_STORE, handlers.store),
                (evt.EVT_PDU_RECV, handlers.end_if_released),
                (evt.EVT_ABORTED, handlers.end),
                (evt.EVT_CONN_CLOSE, handlers.end),
            ],
        )
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Cannot listen on {address} at --dicom-port {options.port} ({cause}).") from error
    try:
        yield server.server_address[1]  # type: ignore[union-attr]
    finally:
        entity.shutdown()


class _Handlers:
    def __init__(self, inbox: Inbox, options: DicomOptions) -> None:
        self._inbox, self._callers = inbox, options.callers
        self._transfers: dict[Association, _Transfer] = {}
        self._lock = threading.Lock()

    def admit(self, event: Event) -> None:
        peer = event.assoc.requestor
        title = getattr(peer.primitive, "calling_ae_title", "")
        if self._callers and not any(caller.matches(title, peer.address) for caller in self._callers):
            event.assoc.acse.send_reject(*_CALLER_UNKNOWN)
            event.assoc.kill()
            log.warning(f"Refused the DICOM caller {title!r} at {peer.address}: it is not in --allow-caller.")
            return
        # A sender that is merely idle answers, and so ends in order. One that has died does not.
        event.assoc.network_timeout_response = "A-RELEASE"
        with self._lock:
            self._transfers[event.assoc] = _Transfer()

    def count(self, event: Event) -> None:
        with self._lock:
            if (transfer := self._transfers.get(event.assoc)) is None:
                return
            transfer.size += len(event.data)
            sizes = [other.size for other in self._transfers.values()]
        if sum(sizes) > MAX_BYTES_IN_FLIGHT and transfer.size == max(sizes):
            log.warning(f"Broke off a DICOM transfer: images in flight passed {MAX_BYTES_IN_FLIGHT >> 20:,} MiB.")
            self.end(event)
            event.assoc.abort()

    def store(self, event: Event) -> Dataset | int:
        if (transfer := self._transfers.get(event.assoc)) is None:
            return OUT_OF_RESOURCES
        transfer.size = 0
        try:
            header = _read_header(event)
            if is_own(header):
                return SUCCESS
            key, name = series_key(header), image_name(header, event.file_meta.MediaStorageSOPInstanceUID)
            readable = "SOPClassUID" in header
        except Exception:  # pydicom raises many kinds, and their messages can quote identifying values.
            readable = False
        if not readable:
            transfer.stray = True
            return _refuse(transfer, transfer.key, CANNOT_UNDERSTAND, "The header is damaged.")
        if transfer.stray:
            transfer.stray = False
            transfer.refused.add(key)
        try:
            self._turn_to(key, event.assoc, transfer)
            self._inbox.store(key, name, event.encoded_dataset())
        except NoRoomError as error:
            return _refuse(transfer, key, OUT_OF_RESOURCES, str(error))
        except OSError as error:
            cause = "The disk is full." if is_disk_full(error) else f"It cannot be stored ({error.strerror})."
            return _refuse(transfer, key, OUT_OF_RESOURCES, cause)
        return SUCCESS

    def end_if_released(self, event: Event) -> None:
        """EVT_RELEASED comes only after the answer, and a kill between them would leave a whole series broken off."""
        if isinstance(event.pdu, A_RELEASE_RQ | A_RELEASE_RP):
            self.end(event, in_order=True)

    def end(self, event: Event, *, in_order: bool = False) -> None:
        with self._lock:
            if transfer := self._transfers.pop(event.assoc, None):
                self._leave(event.assoc, transfer, in_order=in_order)

    def _turn_to(self, key: str, association: Association, transfer: _Transfer) -> None:
        """An association holds back only its latest series, as some senders keep one open all day."""
        with self._lock:
            if association not in self._transfers:
                raise NoRoomError("The transfer was broken off.")
            if transfer.key != key:
                self._leave(association, transfer, in_order=True)
                self._inbox.begin(key, association)
                transfer.key = key

    def _leave(self, association: Association, transfer: _Transfer, *, in_order: bool) -> None:
        key, transfer.key = transfer.key, None
        if key is not None:
            self._inbox.end(key, association, in_order=in_order and key not in transfer.refused)


def _read_header(event: Event) -> Dataset:
    """The groups that say whose image it is. `dcmread` would inflate a deflated image whole, to any size."""
    syntax, content = event.context.transfer_syntax, event.encoded_dataset(include_meta=False)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, _HEADER_BYTES)
    return read_dataset(
        BytesIO(content),
        is_implicit_VR=syntax == uid.ImplicitVRLittleEndian,
        is_little_endian=syntax != uid.ExplicitVRBigEndian,
        stop_when=lambda tag, vr, length: tag.group > _LAST_GROUP,
    )


def _refuse(transfer: _Transfer, key: str | None, code: int, cause: str) -> Dataset:
    transfer.refused.add(key)
    log.warning(f"Refused a DICOM image: {cause}")
    status = Dataset()
    status.Status, status.ErrorComment = code, cause[:64]
    return status
