"""`outlens gpu-check`: does a GPU give the CPU's results, and how fast?"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The JSON file to write.")] = Path(
        "gpu-check.json"
    ),
    device: Annotated[str, typer.Option(metavar="NAME", help="cuda or cuda:N; cpu rehearses at a tiny size.")] = "cuda",
    preset: Annotated[str, typer.Option(metavar="NAME", help="The detector whose scoring is timed.")] = "pathology",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the JSON file.")] = False,
) -> None:
    """Check a GPU's results against the CPU's and time it, on generated data and with no network."""
    from outlens.gpu_check.run import check_device

    if not check_device(device, output, preset=preset, overwrite=overwrite):
        raise typer.Exit(1)
