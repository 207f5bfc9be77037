"""The DICOM node's parts, put together over one output folder."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from outlens.outputs.folder import locked
from outlens.serving.dicom.inbox import Inbox
from outlens.serving.dicom.listener import listen
from outlens.serving.dicom.outbox import Outbox
from outlens.serving.dicom.records import Records
from outlens.serving.dicom.worker import Worker
from outlens.serving.engine import Engine
from outlens.serving.options import DicomOptions

log = logging.getLogger("outlens")

SPOOL = ".spool"
SECONDS_BETWEEN = {"score": 0.1, "send": 0.5, "expire": 60.0}


@dataclass(frozen=True)
class Node:
    port: int
    threads: tuple[threading.Thread, ...]
    inbox: Inbox
    outbox: Outbox | None

    def backlog(self) -> dict[str, int]:
        return {"series_waiting": len(self.inbox), "results_unsent": len(self.outbox or ())}


@contextmanager
def dicom_node(engine: Engine, address: str, options: DicomOptions) -> Iterator[Node]:
    """Listen, score and send until the block ends, beginning with whatever an earlier run left undone."""
    with locked(options.output):
        spool = options.output / SPOOL
        spool.mkdir(mode=0o700, exist_ok=True)
        records = Records(spool / "records")
        inbox = Inbox(spool, records, options.quiet_seconds)
        outbox = Outbox(spool / "outbox", records, options.title, options.destination) if options.destination else None
        tasks: dict[str, Callable[[], None]] = {
            "score": Worker(engine, inbox, records, outbox, options.output).work,
            "expire": lambda: inbox.expire(3600 * options.keep_hours),
        }
        if outbox is not None:
            tasks["send"] = lambda: outbox.send(engine.stopping)
        if len(inbox):
            log.info(f"Going on with {len(inbox):,} series from an earlier run.")
        with listen(inbox, address, options) as port:
            threads = tuple(
                threading.Thread(target=_repeat, args=(name, task, engine.stopping), name=f"outlens-dicom-{name}")
                for name, task in tasks.items()
            )
            for thread in threads:
                thread.start()
            try:
                yield Node(port, threads, inbox, outbox)
            finally:
                engine.stopping.set()
                for thread in threads:
                    thread.join()


def _repeat(name: str, task: Callable[[], None], stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            task()
        except Exception as error:  # Its text may quote a tag.
            log.warning(f"The DICOM node failed to {name} ({type(error).__name__}), and will try again.")
            stopping.wait(SECONDS_BETWEEN["expire"])
        stopping.wait(SECONDS_BETWEEN[name])
