"""The HTTP interface: `/score`, `/report`, `/health`, the OpenAPI spec, and the page to drop a file on."""

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from outlens.files import is_disk_full
from outlens.serving.access import check_local, check_token
from outlens.serving.answers import Refusal, Scores, Unjudged, answer
from outlens.serving.engine import Engine, StoppedError
from outlens.serving.options import ServeOptions
from outlens.serving.uploads import FIELD, Upload, receive

log = logging.getLogger("outlens")

_RETRY = {"Retry-After": "5"}
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# The report's frame inherits this policy and has inline code, which the report's own policy then narrows to its hash.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-src blob:; base-uri 'none'; form-action 'none'"
)
_PAGE_HEADERS = {**_PRIVATE, "Content-Security-Policy": _PAGE_POLICY, "X-Frame-Options": "DENY"}
_PAGE_FILES = {
    "/": ("serving/page/drop.html", "text/html"),
    "/drop.js": ("serving/page/drop.js", "text/javascript"),
    "/drop.css": ("serving/page/drop.css", "text/css"),
    "/style.css": ("outputs/pages/style.css", "text/css"),
}

_FILE = {
    "type": "string",
    "format": "binary",
    "description": "An image, a volume, a slide or a zip. Repeat the field to send the slices of a series.",
}
_FORM = {"type": "object", "required": [FIELD], "properties": {FIELD: _FILE}}
_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}
_HTML: dict[str, Any] = {"content": {"text/html": {}}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Unjudged if status == 422 else Refusal, "description": meaning}
    for status, meaning in {
        400: "The request is malformed or cut off.",
        401: "The token is missing or wrong.",
        403: "The request came from another web page.",
        408: "The upload stalled.",
        413: "The upload is past a limit.",
        415: "The request is not multipart/form-data.",
        422: "Nothing in the upload could be read and judged.",
        503: "The server is busy or stopping. Try again after Retry-After seconds.",
        507: "The server's disk is full.",
    }.items()
}


class Backlog(BaseModel):
    series_waiting: int = Field(description="Series that are arriving, waiting or being scored.")
    results_unsent: int = Field(description="Results that the destination has not yet accepted.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
    calibrated: bool = Field(description="Without a calibration, cases have a score but no verdict.")
    needs_token: bool
    queue: int = Field(description="Requests that are uploading, waiting or being scored.")
    max_queue: int
    max_upload_mib: int
    dicom: Backlog | None


def create_app(engine: Engine, options: ServeOptions, backlog: Callable[[], Backlog] | None = None) -> FastAPI:
    app = FastAPI(
        title="outlens",
        version=version("outlens"),
        description="Says whether medical images are unlike a model's normal ones. Not a medical device.",
        dependencies=[] if options.token else [Depends(check_local)],
        # FastAPI's pages for the spec load their code from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    queue = _Queue(engine, options)

    async def authorise(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        check_token(given.credentials if given else None, options.token or "")

    post = partial(
        app.post, dependencies=[Depends(authorise)] if options.token else [], responses=_REFUSALS, openapi_extra=_BODY
    )

    @app.get("/health", operation_id="health")
    def health() -> Health:
        """The model is loaded and the server is listening."""
        return Health(
            version=app.version,
            calibrated=engine.calibration is not None,
            needs_token=options.token is not None,
            queue=queue.length,
            max_queue=options.max_queue,
            max_upload_mib=options.max_upload_mib,
            dicom=backlog() if backlog else None,
        )

    @post("/score", operation_id="score", response_model=Scores)
    async def score(request: Request) -> Response:
        """Judge each case in the upload. Where only some cannot be judged, those have the status `error`."""
        return await queue.respond(request, report=False)

    # A bare Response keeps the refusals JSON in the spec, and the success from being JSON too.
    @post("/report", operation_id="report", response_class=Response, responses={200: _HTML, **_REFUSALS})
    async def report(request: Request) -> Response:
        """Judge the upload, and return its report as one self-contained page."""
        return await queue.respond(request, report=True)

    for path, (name, kind) in _PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_page_file(name, kind))
    return app


def _page_file(name: str, kind: str) -> Callable[[], Response]:
    content = files("outlens").joinpath(name).read_bytes()
    return lambda: Response(content, media_type=kind, headers=_PAGE_HEADERS)


class _Queue:
    """A request takes its place before its first byte is stored, so the places also bound the disk that is used."""

    def __init__(self, engine: Engine, options: ServeOptions) -> None:
        self.length = 0
        self._engine, self._options = engine, options

    async def respond(self, request: Request, *, report: bool) -> Response:
        if self.length >= self._options.max_queue:
            raise HTTPException(503, f"The server is busy: its queue of {self.length} is full. Try again.", _RETRY)
        self.length += 1
        began = time.monotonic()
        try:
            outcome = await self._answer(request, report)
        except (StoppedError, ClientDisconnect):
            raise HTTPException(503, "The server is stopping, and nothing was judged. Try again.", _RETRY) from None
        except HTTPException:
            raise
        except Exception as error:
            # The error's own text may quote the upload.
            cause = (
                "The server's disk is full" if is_disk_full(error) else f"An unexpected {type(error).__name__} arose"
            )
            log.warning(f"{cause}, so an upload was not judged.")
            raise HTTPException(507 if is_disk_full(error) else 500, f"{cause}, so nothing was judged.") from None
        finally:
            self.length -= 1
        status = 422 if isinstance(outcome, Unjudged) else 200
        log.info(f"POST {request.url.path}: {status} in {time.monotonic() - began:.2f} s.")
        if isinstance(outcome, bytes):
            return HTMLResponse(outcome, headers=_PRIVATE)
        return JSONResponse(outcome.model_dump(mode="json"), status, _PRIVATE)

    async def _answer(self, request: Request, report: bool) -> Scores | Unjudged | bytes:
        with tempfile.TemporaryDirectory(prefix="upload-") as folder:
            upload, abandoned = Upload(Path(folder)), threading.Event()
            await receive(request, upload, self._options.max_upload_mib)
            work = self._engine.submit(partial(answer, self._engine, upload, report=report), abandoned)
            # Once the body is read, all that can still come is the news that the client has gone.
            gone = asyncio.ensure_future(request.receive())
            gone.add_done_callback(lambda _: abandoned.set())
            try:
                return await asyncio.wrap_future(work)
            finally:
                gone.cancel()
