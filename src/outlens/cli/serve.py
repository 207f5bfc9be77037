"""`outlens serve`."""

import os
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from outlens.cli import options as shared
from outlens.cli.console import note, say
from outlens.errors import OutlensError, UsageError, require
from outlens.serving import options as serving


def command(
    model: shared.ModelFolder,
    port: Annotated[int, typer.Option(metavar="N", help="The HTTP port. 0 takes any free one.")] = serving.PORT,
    dicom_port: Annotated[
        int | None, typer.Option(metavar="N", help="Also receive DICOM on this port, and write its results to OUT.")
    ] = None,
    output: shared.OptionalOutput = None,
    host: Annotated[
        str, typer.Option(metavar="IP", help="Where to listen. Beyond loopback, it needs a token and --allow-caller.")
    ] = serving.HOST,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token for HTTP. Or set OUTLENS_TOKEN.")
    ] = None,
    max_upload_mib: Annotated[int, typer.Option(metavar="N", help="The largest request.")] = serving.MAX_UPLOAD_MIB,
    max_queue: Annotated[
        int, typer.Option(metavar="N", help="The most requests in hand. More are told that the server is busy.")
    ] = serving.MAX_QUEUE,
    ae_title: Annotated[str, typer.Option(metavar="TITLE", help="This node's DICOM name.")] = serving.AE_TITLE,
    allow_caller: Annotated[
        list[str] | None, typer.Option(metavar="TITLE[@IP]", help="A DICOM node that may send. May be repeated.")
    ] = None,
    send_to: Annotated[
        str | None, typer.Option(metavar="TITLE@HOST:PORT", help="Send each SR and SEG on to this DICOM node.")
    ] = None,
    quiet_seconds: Annotated[
        float, typer.Option(metavar="S", help="A series is complete once nothing has come for this long.")
    ] = serving.QUIET_SECONDS,
    keep_hours: Annotated[
        float, typer.Option(metavar="H", help="Keep received images this long, in case late slices come.")
    ] = serving.KEEP_HOURS,
    mpp: shared.Mpp = None,
    projector: shared.Projector = None,
    device: shared.Device = "auto",
) -> None:
    """Score what is sent over HTTP or DICOM, until stopped.

    Offers GET /health, POST /score (multipart field `file`), /openapi.json, and a page to drop a file on.
    With --dicom-port, each series gets a folder under OUT with the usual outputs, a DICOM SR and a SEG.
    """
    from outlens.scoring.options import ScoreOptions

    dicom = None
    if dicom_port is not None:
        if output is None:
            raise UsageError("--dicom-port needs a folder for what it receives and its results: pass -o OUT.")
        dicom = serving.DicomOptions(
            port=dicom_port,
            output=output,
            title=ae_title,
            callers=tuple(map(serving.Caller.parse, allow_caller or ())),
            destination=None if send_to is None else serving.Destination.parse(send_to),
            quiet_seconds=quiet_seconds,
            keep_hours=keep_hours,
        )
    elif allow_caller or send_to:
        raise UsageError("--allow-caller and --send-to are for the DICOM listener: pass --dicom-port.")
    elif output:
        note(f"Without --dicom-port nothing is written to {output}: uploads are answered and not kept.")
    options = serving.ServeOptions(
        host=host, port=port, token=_token(token_file), max_upload_mib=max_upload_mib, max_queue=max_queue, dicom=dicom
    )
    scoring = ScoreOptions(cut=shared.cut_options(mpp=mpp), projector=projector)
    for package in ("fastapi", "uvicorn", "python_multipart", *(("pynetdicom", "highdicom") if dicom else ())):
        require(package, extra="serve")
    from outlens.serving.server import serve
    from outlens.storage.model_folder import load_model

    loaded, terminated = load_model(model, device), threading.Event()
    signal.signal(signal.SIGTERM, lambda number, frame: terminated.set())
    with serve(loaded, options, scoring) as server:
        if dicom:
            say(f"Receiving DICOM as {ae_title} on port {server.dicom_port}. The results go to {output}")
        say(f"Serving on {server.url}")
        while not terminated.wait(1):
            if not server.alive:
                raise OutlensError("A part of the server has failed: repeat the command to go on.")


def _token(file: Path | None) -> str | None:
    """Never an argument, which other users of the machine could read."""
    if file is None:
        return os.environ.get("OUTLENS_TOKEN")
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UsageError(f"--token-file names {file}, which cannot be read ({error.strerror}).") from error
