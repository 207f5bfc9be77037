"""Results on their way to the destination. Each stays on disk until it has been accepted there."""

import logging
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from pydicom import uid
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from outlens.files import atomic
from outlens.serving.dicom.disk import sync_folder
from outlens.serving.dicom.records import Records
from outlens.serving.dicom.retries import Retries
from outlens.serving.options import Destination

log = logging.getLogger("outlens")

TIMEOUT_SECONDS = 30
_DESTINATION = "destination"


class Outbox:
    """A file is named `<series key>-<revision>-<number>.dcm`, and is sent only once that revision is on record."""

    def __init__(self, folder: Path, records: Records, title: str, destination: Destination) -> None:
        self._folder, self._records, self._destination = folder, records, destination
        self._retries = Retries()
        self._entity = entity = AE(title)
        entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_SECONDS
        for kind in (uid.SegmentationStorage, uid.ComprehensiveSRStorage):
            entity.add_requested_context(kind, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        folder.mkdir(exist_ok=True)

    def __len__(self) -> int:
        return len(self._files())

    def add(self, key: str, revision: int, files: Sequence[Path]) -> None:
        stem = f"{key}-{revision:06}"
        for left_by_a_kill in self._folder.glob(f"{stem}-*"):
            left_by_a_kill.unlink()
        for number, file in enumerate(files):
            with atomic(self._folder / f"{stem}-{number:06}.dcm") as partial:
                shutil.copyfile(file, partial)
        sync_folder(self._folder)

    def send(self, stopping: threading.Event) -> None:
        """Try what is due. A result that the destination refuses holds up no other."""
        if not self._retries.is_due(_DESTINATION):
            return
        due = [file for file in self._files() if self._retries.is_due(file.name) and self._is_on_record(file)]
        if not due or (association := self._associate()) is None:
            return
        try:
            for file in due:
                if stopping.is_set() or not association.is_established:
                    return
                if cause := _store(association, file):
                    wait = self._retries.fail(file.name)
                    log.warning(f"{self._destination} did not take {file.stem} ({cause}). Next try in {wait:g} s.")
                else:
                    file.unlink()
                    self._retries.succeed(file.name)
                    log.info(f"Sent {file.stem} to {self._destination}.")
        finally:
            association.release()

    def _associate(self) -> Association | None:
        node = self._destination
        try:
            association = self._entity.associate(node.host, node.port, ae_title=node.title)
        except OSError:
            cause = "cannot be found"
        else:
            if association.is_established:
                self._retries.succeed(_DESTINATION)
                return association
            cause = "refuses this node's AE title or address" if association.is_rejected else "does not answer"
            cause = "accepts neither SR nor SEG" if association.rejected_contexts else cause
        log.warning(f"{node} {cause}. Next try in {self._retries.fail(_DESTINATION):g} s.")
        return None

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[!.]*-*-*.dcm"))

    def _is_on_record(self, file: Path) -> bool:
        key, revision, _ = file.stem.split("-")
        return self._records[key].revision >= int(revision)


def _store(association: Association, file: Path) -> str:
    """Why the file was not stored, if it was not."""
    try:
        status = association.send_c_store(file).get("Status")
    except ValueError:
        return "it accepts no such object"
    except RuntimeError:
        return "it broke off"
    if status is None:
        return "no answer"
    return "" if code_to_category(status) in ("Success", "Warning") else f"status 0x{status:04X}"
