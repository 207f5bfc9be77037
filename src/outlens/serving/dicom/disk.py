"""Making a file's name, as well as its content, outlive a power cut."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder as a file.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
