"""What has been done for each series. Writing its record is the one step that makes a result count."""

import logging
from pathlib import Path

from pydantic import BaseModel, ValidationError

from outlens.files import write_json
from outlens.serving.dicom.disk import sync_folder

log = logging.getLogger("outlens")


class Record(BaseModel):
    """
    Attributes:
        signature: Of the images that were last dealt with.
        images: The files of all images that any result has covered.
        revision: How many results there have been.
        report: The UIDs of the latest SR, by keyword.
        attempts: How often scoring has begun since then, and the process has not lived to end it.
    """

    signature: str = ""
    images: list[str] = []
    revision: int = 0
    report: dict[str, str] = {}
    attempts: int = 0


class Records:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, key: str) -> Record:
        try:
            return Record.model_validate_json((self._folder / f"{key}.json").read_bytes())
        except FileNotFoundError:
            return Record()
        except ValidationError:
            log.warning(f"The record of series {key} is damaged, so the series is taken as new.")
            return Record()

    def __setitem__(self, key: str, record: Record) -> None:
        write_json(self._folder / f"{key}.json", record.model_dump())
        sync_folder(self._folder)
