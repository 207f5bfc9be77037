"""Starting the HTTP server and the DICOM listener together, and stopping them in order."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import uvicorn

from outlens.errors import UsageError
from outlens.scoring.options import ScoreOptions
from outlens.serving.engine import Engine
from outlens.serving.http import Backlog, create_app
from outlens.serving.options import ServeOptions
from outlens.serving.scratch import private_temporary_files

if TYPE_CHECKING:
    from outlens.model import Model

log = logging.getLogger("outlens")

SECONDS_TO_STOP = 10


@dataclass(frozen=True)
class Server:
    url: str
    dicom_port: int | None
    threads: tuple[threading.Thread, ...]

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self.threads)


@contextmanager
def serve(model: "Model", options: ServeOptions, scoring: ScoreOptions | None = None) -> Iterator[Server]:
    """Serve in background threads until the block ends."""
    with ExitStack() as stack:
        listening = stack.enter_context(_bind(options.address, options.port))
        stack.enter_context(private_temporary_files())
        engine = stack.enter_context(closing(Engine(model, scoring or ScoreOptions())))
        if engine.calibration is None:
            log.warning(f"The model is not calibrated for the projector {engine.projector}, so cases get no verdict.")
        node = None
        if options.dicom:
            from outlens.serving.dicom.node import dicom_node

            node = stack.enter_context(dicom_node(engine, options.address, options.dicom))
        app = create_app(engine, options, (lambda: Backlog(**node.backlog())) if node else None)
        http = uvicorn.Server(
            uvicorn.Config(
                app,
                log_config=None,
                log_level="error",
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=SECONDS_TO_STOP,
            )
        )
        thread = threading.Thread(target=http.run, args=([listening],), name="outlens-http")
        host = f"[{options.address}]" if listening.family == socket.AF_INET6 else options.address
        url = f"http://{host}:{listening.getsockname()[1]}"
        thread.start()
        try:
            yield Server(url, node.port if node else None, (thread, *(node.threads if node else ())))
        finally:
            engine.stopping.set()
            http.should_exit = True
            thread.join()


def _bind(address: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on {address} at --port {port} ({os.strerror(error.errno or 0)}).") from error
    # Otherwise an answer's body waits some 40 ms for the client to acknowledge its headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
