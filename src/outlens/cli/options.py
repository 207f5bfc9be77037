"""The arguments and options that several commands share. Each command gives its own default."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from outlens.items.base import CutOptions


def _option(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, help=text)


ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `outlens fit` wrote.")]
Inputs = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="Images, DICOM, NIfTI, NRRD or slides: files, folders or zips.")
]
_OUTPUT = typer.Option("--output", "-o", metavar="OUT", help="The folder to write to.")
Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in the way in the output folder.")]

Masks = Annotated[Path | None, _option("--masks", "PATH", "Organ masks: NIfTI, NRRD, DICOM SEG or RTSTRUCT.")]
Label = Annotated[str | None, _option("--label", "LABEL", "The organ's value or name in the masks.")]
Mpp = Annotated[float | None, _option("--mpp", "X", "Microns per pixel of slides that do not state their own.")]
Annotations = Annotated[Path | None, _option("--annotations", "PATH", "Slides' regions: ASAP XML or QuPath GeoJSON.")]
Include = Annotated[list[str] | None, _option("--include", "CLASS", "An annotation class to keep. May be repeated.")]
Exclude = Annotated[list[str] | None, _option("--exclude", "CLASS", "An annotation class to omit. May be repeated.")]

Device = Annotated[str, _option("--device", "NAME", "auto, cpu, cuda or cuda:N.")]
Budget = Annotated[str | None, _option("--budget", "BUDGET", "Wall time (10m, 1h30m) or a count of images (500kimg).")]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The seed of every random choice.")]
Projector = Annotated[
    Literal["encoder", "refine", "paper"] | None,
    typer.Option("--projector", help="How to find an image's normal version. By default, the model's own way."),
]


def cut_options(
    *,
    masks: Path | None = None,
    label: str | None = None,
    mpp: float | None = None,
    annotations: Path | None = None,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
) -> "CutOptions":
    """Gather the options about the input."""
    from outlens.items.base import CutOptions

    return CutOptions(
        masks=masks,
        label=label,
        mpp=mpp,
        annotations=annotations,
        include=tuple(include or ()),
        exclude=tuple(exclude or ()),
    )
