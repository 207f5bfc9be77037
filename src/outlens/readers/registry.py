"""The formats that are read, and which reader a file goes to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import dirname

from outlens.progress import Progress
from outlens.readers import dicom, images, nifti, nrrd, slides
from outlens.readers.base import Reader, Source
from outlens.readers.cases import Case, Skipped

# DICOM comes first because its preamble may be a TIFF header, and slides before images because many are TIFF.
READERS: tuple[Reader, ...] = (dicom, nifti, nrrd, slides, images)

UNSUPPORTED_SUFFIXES = frozenset(
    ".avi .avif .czi .dng .exr .gif .gipl .h5 .hdf5 .hdr .heic .heif .ims .isyntax .j2k .jp2 .jxl .lif .mgh .mgz "  # noqa: SIM905
    ".mha .mhd .mnc .mov .mp4 .nd2 .npy .npz .oir .par .pbm .pgm .ppm .psd .tga .vms .vmu .vsi .vtk".split()
)
UNSUPPORTED_ARCHIVES = (".7z", ".bz2", ".gz", ".iso", ".rar", ".tar", ".tgz", ".xz", ".zst")
# `.raw.gz` is the data of an NRRD header, and is read with it.
_PACKED_CLUTTER = frozenset({".csv.gz", ".json.gz", ".log.gz", ".raw.gz", ".tsv.gz", ".txt.gz", ".xml.gz"})


class _Watched(list[Source]):
    """Reports progress as a reader goes through it, so that no reader has to."""

    def __init__(self, sources: list[Source], progress: Progress) -> None:
        super().__init__(sources)
        self._progress = progress

    def __iter__(self) -> Iterator[Source]:
        for done, source in enumerate(super().__iter__(), 1):
            yield source
            self._progress("Reading headers", done, len(self))


def read_sources(sources: Sequence[Source], progress: Progress) -> Iterator[Case | Skipped]:
    """Account for every file: as a case, as part of one, or as skipped."""
    chosen = [_reader_of(source) for source in sources]
    # A damaged slice with no known suffix shows nothing of what it was, but for its name among its neighbours.
    neighbours = {_likeness(source): reader for source, reader in zip(sources, chosen, strict=True) if reader}
    shares: dict[Reader, list[Source]] = defaultdict(list)
    for source, reader in zip(sources, chosen, strict=True):
        reader = reader or (neighbours.get(_likeness(source)) if source.numbered else None)
        if reader is None:
            yield _unclaimed(source)
        elif source.error and reader is not dicom:  # An unreadable DICOM slice also spoils its series.
            yield source.broken(source.error)
        else:
            shares[reader].append(source)
    for reader, share in shares.items():
        yield from reader.read(_Watched(share, progress))


def _reader_of(source: Source) -> Reader | None:
    by_content = (reader for reader in READERS if not source.error and reader.claims(source))
    by_suffix = (reader for reader in READERS if source.suffix in reader.SUFFIXES)
    return next(by_content, None) or next(by_suffix, None)


def _likeness(source: Source) -> tuple[str, str]:
    return dirname(source.file), source.suffix  # noqa: PTH120


def _unclaimed(source: Source) -> Case | Skipped:
    if source.suffix in UNSUPPORTED_SUFFIXES:
        return source.broken(f"{source.suffix} files are not read: convert it to PNG, TIFF, NIfTI, NRRD or DICOM.")
    if source.suffix.endswith(UNSUPPORTED_ARCHIVES) and source.suffix not in _PACKED_CLUTTER:
        return source.broken(f"{source.suffix} archives are not read: unpack it, or use a zip.")
    if source.error and source.suffix in ("", ".zip"):
        return source.broken(source.error)
    return Skipped(source.path, "not an image")
