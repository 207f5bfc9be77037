"""A multipart request streamed to disk within limits. The client's file names are shown, and never used as paths."""

import asyncio
import re
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from fastapi import HTTPException, Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool

from outlens.readers.base import split_suffix
from outlens.readers.walk import CLUTTER

FIELD = "file"
MAX_FILES = 10_000
STALL_SECONDS = 60.0
_LONGEST_NAME = 255


class Upload:
    """The files of one request. They share a folder, so that the slices of a series make one scan."""

    def __init__(self, parent: Path) -> None:
        self._mark = secrets.token_hex(8)
        self.folder = parent / self._mark
        self.folder.mkdir()
        self.stems: list[str] = []

    def new_file(self, name: str) -> Path:
        name = re.split(r"[/\\]", name)[-1][-_LONGEST_NAME:]
        stem, suffix = split_suffix(name)
        self.stems.append(stem or "upload")
        hidden = "." if name.startswith(".") or name.lower() in CLUTTER else ""
        return self.folder / f"{hidden}{self._mark}-{len(self.stems) - 1:05}{suffix}"

    def shown(self, text: str) -> str:
        """`text` with the client's names in place of the server's."""
        text = re.sub(re.escape(str(self.folder)) + r"[/\\](?=.)", "", text).replace(str(self.folder), self._mark)
        ours = rf"\.?{self._mark}(?:-(\d{{5}}))?"
        return re.sub(ours, lambda found: self.stems[int(found[1])] if found[1] else "upload", text)


async def receive(request: Request, upload: Upload, max_mib: int) -> None:
    too_large = HTTPException(413, f"The upload is larger than this server's limit of {max_mib:,} MiB.")
    room = max_mib * 2**20
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise HTTPException(415, f"Send multipart/form-data, with the file in the field {FIELD!r}.")
    chunks = request.stream()
    try:
        with ExitStack() as open_file:
            parts = _Parts(upload, parameters[b"boundary"], open_file)
            while chunk := await asyncio.wait_for(anext(chunks), STALL_SECONDS):
                if (room := room - len(chunk)) < 0:
                    raise too_large
                await run_in_threadpool(parts.parser.write, chunk)
    except TimeoutError:
        raise HTTPException(408, f"The upload stalled for {STALL_SECONDS:g} seconds.") from None
    except FormParserError:
        raise HTTPException(400, "The request is not valid multipart/form-data.") from None
    if not parts.ended:
        raise HTTPException(400, "The upload was cut off before its end.")
    if not upload.stems:
        raise HTTPException(422, f"The request has no field {FIELD!r}.")


class _Parts:
    """Writes each part straight to its file. Starlette's forms would keep parts in memory, and need a second copy."""

    def __init__(self, upload: Upload, boundary: bytes, open_file: ExitStack) -> None:
        self.ended = False
        self._upload, self._open_file = upload, open_file
        self._header, self._value, self._disposition = bytearray(), bytearray(), b""
        self._file: BinaryIO
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._write,
                "on_part_end": open_file.close,
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._header.clear()
        self._value.clear()

    def _begin_part(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        # To pass over another field would leave its sender thinking that it had been judged, or used as a mask.
        if parameters.get(b"name") != FIELD.encode():
            raise HTTPException(422, f"The request may have only the field {FIELD!r}.")
        if len(self._upload.stems) >= MAX_FILES:
            raise HTTPException(413, f"The upload has more than the limit of {MAX_FILES:,} files: send a zip.")
        name = parameters.get(b"filename", b"").decode(errors="replace")
        self._file = self._open_file.enter_context(self._upload.new_file(name).open("wb"))

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._file.write(data[start:end])

    def _end(self) -> None:
        self.ended = True
