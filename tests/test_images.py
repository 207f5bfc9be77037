import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from outlens.errors import CaseError, UsageError
from outlens.items.base import CutOptions
from outlens.items.cutting import open_cut
from outlens.items.preprocessing import Preprocessing
from outlens.readers import rasters
from outlens.readers.discover import discover

GREY = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (32, 32, 3), np.uint8)
OPAQUE = np.full((32, 32), 255, np.uint8)


def cut(source, channels=1, **preprocessing):
    with discover([source]) as found:
        (case,) = found.cases
        return open_cut(case, Preprocessing(size=32, channels=channels, **preprocessing), CutOptions())


def plane(source, channels=1, **preprocessing):
    (item,) = cut(source, channels, **preprocessing).items()
    return item.pixels.transpose(1, 2, 0).squeeze()


def deep(pixels):
    return pixels.astype(np.uint16) * 257


def pillow(pixels, mode=None, **options):
    image = Image.fromarray(pixels)
    return lambda path: (image.convert(mode) if mode else image).save(path, **options)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def png(pixels):
    return lambda path: path.write_bytes(imagecodecs.png_encode(pixels))


def with_thumbnail(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(GREY[::4, ::4], subfiletype=1)
        writer.write(GREY)


COPIES = {
    "upper.PNG": (GREY, pillow(GREY)),
    "really-a-png.jpg": (GREY, pillow(GREY, format="PNG")),
    "as-rgb.png": (GREY, pillow(GREY, "RGB")),
    "palette.png": (GREY, pillow(GREY, "P")),
    "palette.tif": (GREY, pillow(GREY, "P")),
    "palette16.tif": (GREY, tiff(255 - GREY, colormap=np.tile(deep(np.arange(255, -1, -1)), (3, 1)))),
    "alpha.png": (GREY, pillow(GREY, "LA")),
    "alpha.tif": (GREY, pillow(GREY, "LA")),
    "16.png": (GREY, png(deep(GREY))),
    "16-big-endian.tiff": (GREY, tiff(deep(GREY), byteorder=">")),
    "12.tif": (GREY, tiff(np.rint(GREY * (4095 / 255)).astype(np.uint16), bitspersample=12)),
    "white.tif": (GREY, tiff(255 - GREY, photometric="miniswhite")),
    "white16.tif": (GREY, tiff(deep(255 - GREY), photometric="miniswhite")),
    "float.tif": (GREY, tiff(GREY / np.float32(255))),
    "thumbnail.tif": (GREY, with_thumbnail),
    "bit.png": ((GREY > 127) * 255, pillow(GREY > 127)),
    "bit.tif": ((GREY > 127) * 255, tiff(GREY <= 127, photometric="miniswhite")),
    "colour.bmp": (COLOUR, pillow(COLOUR)),
    "colour.webp": (COLOUR, pillow(COLOUR, lossless=True)),
    "rgba.png": (COLOUR, pillow(COLOUR, "RGBA")),
    "rgb16.png": (COLOUR, png(deep(COLOUR))),
    "rgba16.tif": (COLOUR, tiff(deep(np.dstack([COLOUR, OPAQUE])))),
    "planar.tif": (COLOUR, tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")),
    "cmyk.tif": (COLOUR, pillow(COLOUR, "CMYK", compression="tiff_lzw")),
    "tiled.tif": (COLOUR, tiff(COLOUR, tile=(16, 16), resolution=(72, 72))),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_file_as_people_save_it_gives_the_clean_item(tmp_path, name):
    expected, write = COPIES[name]
    write(tmp_path / name)
    np.testing.assert_array_equal(plane(tmp_path / name, 3 if expected.ndim == 3 else 1), expected)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpeg", "CMYK"), ("a.tif", "RGB"), ("b.tif", "YCbCr")])
def test_jpeg_colours_survive(tmp_path, name, mode):
    pillow(np.full((40, 50, 3), (200, 90, 30), np.uint8), mode, compression="jpeg")(tmp_path / name)
    np.testing.assert_allclose(plane(tmp_path / name, 3).mean((0, 1)), (200, 90, 30), atol=3)


@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_twelve_bits_in_sixteen_take_the_models_range_or_a_note(tmp_path, pixels):
    png(np.rint(pixels * (4095 / 255)).astype(np.uint16))(tmp_path / "a.png")
    channels = 3 if pixels.ndim == 3 else 1
    np.testing.assert_array_equal(plane(tmp_path / "a.png", channels, value_range=(0, 4095)), pixels)
    np.testing.assert_array_equal(plane(deep(pixels), channels, value_range=(0, 4095)), pixels)
    np.testing.assert_array_equal(plane(pixels / 255, channels, value_range=(0, 4095)), pixels)
    np.testing.assert_array_equal(plane(tmp_path / "a.png", channels), pixels)
    assert "as 12-bit" in cut(tmp_path / "a.png", channels).notes[0]
    with pytest.raises(CaseError, match="shifted"):
        cut(tmp_path / "a.png", channels, window=(50, 350))


def test_an_image_of_many_patches_is_noted():
    assert not cut(GREY, mpp=1.0, tile=32).notes
    assert "tiled" in cut(np.tile(GREY, (3, 3)), mpp=1.0, tile=32).notes[0]


def test_values_beyond_the_models_range_are_noted_or_refused():
    assert "outside" in cut(GREY * np.uint16(20), value_range=(0, 4095)).notes[0]
    with pytest.raises(CaseError, match="mostly outside"):
        cut(GREY * np.uint16(200), value_range=(0, 4095))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_hounsfield_units_take_the_window(tmp_path, dtype):
    tiff(np.resize([-1000, -125, 120, 225, 3000], (32, 32)).astype(dtype))(tmp_path / "ct.tif")
    assert plane(tmp_path / "ct.tif", window=(50, 350))[0, :5].tolist() == pytest.approx(
        [0, 0, 178.5, 255, 255], abs=0.5
    )
    np.testing.assert_array_equal(plane(GREY, window=(50, 350)), GREY)
    with pytest.raises(CaseError, match="--window"):
        plane(tmp_path / "ct.tif")


def test_transparent_is_background(tmp_path):
    alpha = OPAQUE.copy()
    alpha[:8] = 0
    for pixels, channels, background in ((GREY, 1, 0), (COLOUR, 3, 255)):
        pillow(np.dstack([pixels, alpha]))(tmp_path / "a.png")
        result = plane(tmp_path / "a.png", channels)
        assert (result[:8] == background).all()
        np.testing.assert_array_equal(result[8:], pixels[8:])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_item_and_the_map_returns_to_the_files_grid(tmp_path, orientation, suffix):
    stored = np.zeros((64, 96), np.uint8)
    stored[8:16, 72:84] = 255
    image = Image.fromarray(stored)
    image.getexif()[274] = orientation
    image.save(tmp_path / f"a{suffix}", exif=image.getexif())
    opened = cut(tmp_path / f"a{suffix}")
    (item,) = opened.items()
    np.testing.assert_allclose(item.pixels[0], plane(np.asarray(ImageOps.exif_transpose(image))), atol=20)
    canvas = opened.canvas()
    canvas.paint(0, item.pixels[0].astype(np.float32))
    (path,) = canvas.save(tmp_path / "map.v1", np.array([True]), np.array([1.0]))
    assert path.name == "map.v1.npy"
    assert np.load(path).shape == stored.shape
    assert stored.flat[np.load(path).argmax()] == 255


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (200, 70)])
def test_a_blank_image_of_any_size_is_one_item(shape):
    assert plane(np.zeros(shape, np.uint16), 3).shape == (32, 32, 3)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_truncated_file_is_an_error(tmp_path, suffix, share):
    path = tmp_path / f"a{suffix}"
    pillow(COLOUR)(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(CaseError):
        cut(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (tiff(np.stack([GREY] * 5)), "5 pages"),
        (tiff(np.stack([GREY] * 5), imagej=True, truncate=True), "5 pages"),
        (tiff(np.stack([COLOUR] * 2), tile=(16, 16), resolution=(2e4, 2e4), resolutionunit=3), "2 pages"),
        (pillow(GREY, format="PNG", save_all=True, append_images=[Image.fromarray(~GREY)]), "2 pages"),
        (tiff(np.dstack([GREY] * 5), photometric="minisblack", planarconfig="contig"), "5 channels"),
        (tiff(np.full((8, 8), np.nan, np.float32)), "NaN"),
        (tiff(GREY / np.float32(10)), "black and white are unknown"),
        (lambda path: path.write_text("no image"), "not a PNG"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_its_cause(tmp_path, write, cause):
    write(tmp_path / "a.tif")
    with pytest.raises(CaseError, match=cause):
        cut(tmp_path / "a.tif")


def test_a_stack_that_is_cut_after_its_first_page_is_not_one_image(tmp_path):
    tiff(np.stack([GREY] * 5))(tmp_path / "a.tif")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:3000])
    with pytest.raises(CaseError, match="truncated"):
        cut(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_the_limit_on_pixels_is_read_from_the_header(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(rasters, "MAX_PIXELS", 1000)
    pillow(GREY)(tmp_path / f"a{suffix}")
    with pytest.raises(CaseError, match="32 x 32 pixels"):
        cut(tmp_path / f"a{suffix}")


@given(st.sampled_from(sorted(COPIES)), st.lists(st.tuples(st.integers(8, 250), st.integers(0, 255))))
def test_a_corrupted_file_gives_an_item_or_a_case_error(tmp_path_factory, name, changes):
    path = tmp_path_factory.mktemp("fuzz") / name
    COPIES[name][1](path)
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[place % len(content)] = value
    path.write_bytes(content)
    try:
        assert plane(path).shape == (32, 32)
    except CaseError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(
    "convert", [np.asarray, deep, lambda a: a / 255, np.float32, np.int64, np.uint16, lambda a: a * 0.999]
)
def test_arrays_of_each_type_agree(convert):
    np.testing.assert_array_equal(plane(convert(GREY)), GREY)
    np.testing.assert_array_equal(plane(convert(COLOUR), 3), COLOUR)


@pytest.mark.parametrize(
    ("shape", "count"), [((9, 8), 1), ((9, 8, 3), 1), ((5, 9, 8), 5), ((5, 9, 8, 1), 5), ((2, 3, 9, 8), 2)]
)
def test_arrays_are_counted_by_their_shape(shape, count):
    with discover([np.zeros(shape, np.uint8)]) as found:
        assert [case.describe()["shape"] for case in found.cases] == [[9, 8]] * count


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((0, 9, 9)), np.zeros((9, 9, 2)), np.zeros((2, 9, 9, 9))])
def test_an_array_of_no_known_shape_is_a_wrong_call(array):
    with pytest.raises(UsageError, match="has shape"):
        cut(array)
