"""Generated slides and annotations."""

import json
import zlib

import numpy as np
import tifffile

GLASS = 243
INK = (10, 160, 30)


def tissue(height, width, *, seed=0):
    """A pink and purple texture."""
    blobs = np.random.default_rng(seed).random((height // 4 + 1, width // 4 + 1, 1)).repeat(4, 0).repeat(4, 1)
    return (np.array([225, 160, 205]) - blobs[:height, :width] * [110, 90, 50]).astype(np.uint8)


def glass(height, width, *, tissue_at=(), seed=0):
    """Glass with tissue in each box (x, y, width, height)."""
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    for x, y, across, down in tissue_at:
        pixels[y : y + down, x : x + across] = tissue(down, across, seed=seed)
    return pixels


def _tags(mpp, tile):
    tags = {"tile": (tile, tile), "photometric": "rgb", "compression": "zlib", "metadata": None}
    return tags | ({"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"} if mpp else {})


def write_slide(path, pixels, *, mpp=1.0, downsamples=(), tile=128, **tags):
    """A lossless tiled TIFF, with a level for each downsample."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, **_tags(mpp, tile) | tags)
        for step in downsamples:
            height, width = pixels.shape[0] // step, pixels.shape[1] // step
            blocks = pixels[: height * step, : width * step].reshape(height, step, width, step, -1)
            tiff.write(blocks.mean((1, 3)).round().astype(np.uint8), subfiletype=1, **_tags(mpp, tile))
    return path


def write_sparse_slide(path, side, islands, *, mpp=0.25, downsamples=(), tile=512, missing=False):
    """A huge slide with tissue in the stored tiles at each (row, column). The rest are glass, or not stored at all."""
    blank = b"" if missing else zlib.compress(glass(tile, tile).tobytes(), 9)

    def tiles(step):
        filled, part = {}, tile // step
        for row, column in islands:
            pixels = filled.setdefault((row // step, column // step), glass(tile, tile))
            top, left = row % step * part, column % step * part
            pixels[top : top + part, left : left + part] = tissue(tile, tile)[::step, ::step]
        count = -(-(side // step) // tile)
        for place in np.ndindex(count, count):
            yield zlib.compress(filled[place].tobytes()) if place in filled else blank

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, *downsamples):
            shape = (side // step, side // step, 3)
            tiff.write(tiles(step), shape=shape, dtype=np.uint8, subfiletype=int(step > 1), **_tags(mpp, tile))
    return path


def write_mrxs(path, pixels, *, mpp=1.0, tile=128):
    """A one-level MIRAX slide. Tiles that are all glass are not stored, as a scanner leaves them out."""
    import imagecodecs

    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    path.write_bytes(imagecodecs.jpeg_encode(glass(16, 16)))
    down, across = pixels.shape[0] // tile, pixels.shape[1] // tile
    data, records = b"", []
    for row, column in np.ndindex(down, across):
        block = np.ascontiguousarray(pixels[row * tile : (row + 1) * tile, column * tile : (column + 1) * tile])
        if (block != GLASS).any():
            encoded = imagecodecs.png_encode(block)
            records += [row * across + column, len(data), len(encoded), 0]
            data += encoded
    (folder / "Data0000.dat").write_bytes(data)
    header = b"01.02" + b"0" * 32
    table, first, page = len(header) + 8, len(header) + 12, len(header) + 20
    words = [table, table, first, 0, page, len(records) // 4, 0, *records]
    (folder / "Index.dat").write_bytes(header + np.array(words, "<i4").tobytes())
    sections = {
        "GENERAL": {
            "SLIDE_ID": "0" * 32,
            "IMAGENUMBER_X": across,
            "IMAGENUMBER_Y": down,
            "OBJECTIVE_MAGNIFICATION": 20,
        },
        "HIERARCHICAL": {
            "HIER_COUNT": 1,
            "NONHIER_COUNT": 0,
            "HIER_0_NAME": "Slide zoom level",
            "HIER_0_COUNT": 1,
            "HIER_0_VAL_0_SECTION": "LEVEL_0",
            "INDEXFILE": "Index.dat",
        },
        "DATAFILE": {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"},
        "LEVEL_0": {
            "OVERLAP_X": 0,
            "OVERLAP_Y": 0,
            "MICROMETER_PER_PIXEL_X": mpp,
            "MICROMETER_PER_PIXEL_Y": mpp,
            "IMAGE_FORMAT": "PNG",
            "IMAGE_FILL_COLOR_BGR": 16777215,
            "DIGITIZER_WIDTH": tile,
            "DIGITIZER_HEIGHT": tile,
            "IMAGE_CONCAT_FACTOR": 0,
        },
    }
    lines = (line for name, keys in sections.items() for line in (f"[{name}]", *(f"{k}={v}" for k, v in keys.items())))
    (folder / "Slidedat.ini").write_text("\n".join(lines) + "\n")
    return path


def damage_tile(path, index):
    """Overwrite one stored tile of level 0."""
    with tifffile.TiffFile(path) as tiff:
        offset, size = tiff.pages.first.dataoffsets[index], tiff.pages.first.databytecounts[index]
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xff" * size)


def ring(x, y, width, height):
    return [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]


def write_asap(path, regions):
    """Each region is a group's name and a ring."""
    annotations = "".join(
        f'<Annotation Name="Annotation {number}" Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for number, (group, points) in enumerate(regions)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<ASAP_Annotations><Annotations>{annotations}</Annotations></ASAP_Annotations>")
    return path


def feature(coordinates, *, kind="Polygon", **properties):
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def write_geojson(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
