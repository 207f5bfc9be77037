import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from outlens.errors import CaseError
from outlens.items.base import CutOptions
from outlens.items.cutting import open_cut
from outlens.items.preprocessing import Preprocessing
from outlens.readers.discover import discover
from tests.support.slides import (
    INK,
    damage_tile,
    glass,
    ring,
    tissue,
    write_asap,
    write_mrxs,
    write_slide,
    write_sparse_slide,
)

MODEL = Preprocessing(size=32, channels=3, mpp=2.0)


def only_case(path):
    with discover([path]) as found:
        (case,) = found.cases
    return case


def cut(path, model=MODEL, **options):
    return open_cut(only_case(path), model, CutOptions(**options))


def covered(opened):
    mask = np.zeros(opened.shape, bool)
    for x, y in opened.corners:
        mask[y : y + opened.side, x : x + opened.side] = True
    return mask


def test_tiles_span_the_models_microns_and_show_the_slides_pixels(tmp_path):
    pixels = glass(600, 700, tissue_at=[(130, 70, 180, 110)])
    path = write_slide(tmp_path / "a.tif", pixels, mpp=0.5)
    opened = cut(path, Preprocessing(size=64, channels=3, mpp=0.5))
    for item in opened.items():
        x, y, side = item.place
        np.testing.assert_array_equal(item.pixels.transpose(1, 2, 0), pixels[y : y + side, x : x + side])
    assert covered(opened)[70:180, 130:310].all()
    assert len(opened) <= 12
    assert cut(path, Preprocessing(size=32, channels=1, mpp=1.0, tile=96)).side == 192


@given(st.integers(0, 695), st.integers(0, 595), st.sampled_from([(), (4,), (3,)]))
def test_a_speck_anywhere_is_in_some_tile(tmp_path_factory, x, y, downsamples):
    pixels = glass(601, 701)
    pixels[y : y + 6, x : x + 6] = INK
    opened = cut(write_slide(tmp_path_factory.mktemp("s") / "a.tif", pixels, downsamples=downsamples))
    assert covered(opened)[y : y + 6, x : x + 6].all()
    assert len(opened) <= 9


@pytest.mark.parametrize(("x", "y"), [(128, 128), (186, 186), (0, 0), (694, 594), (694, 0)])
def test_a_fault_in_a_corner_or_at_the_edge_reaches_the_map(tmp_path, x, y):
    pixels = tissue(600, 700)
    pixels[y : y + 6, x : x + 6] = INK
    opened = cut(write_slide(tmp_path / "a.tif", pixels, downsamples=(2,)))
    canvas, scores = opened.canvas(), []
    for item in opened.items():
        greenness = (item.pixels[0] < 40).astype(np.float32) * 2
        canvas.paint(item.index, greenness)
        scores.append(greenness.max())
    picture, raw, regions = canvas.save(tmp_path / "map", np.array(scores) > 1, np.array(scores, float))
    rows, columns = np.nonzero(np.load(raw))
    assert (rows.min() * 2, columns.min() * 2, len(rows)) == (y, x, 9)
    with Image.open(picture) as heat:
        assert heat.text == {"downsample": "2"}
        assert min(heat.getpixel((x // 2, y // 2))) > 150 > max(heat.getpixel((200, 200))[:3])
    (region,) = json.loads(regions.read_text())["features"]
    assert shapely.geometry.shape(region["geometry"]).covers(shapely.box(x, y, x + 6, y + 6))
    assert region["properties"]["measurements"]["Score"] == 2


@pytest.mark.parametrize("colour", [(0, 0, 0), (20, 30, 140), (128, 128, 128), (238, 226, 236), (222, 222, 222)])
def test_ink_and_dark_or_pale_tissue_are_kept(tmp_path, colour):
    pixels = glass(640, 640, tissue_at=[(0, 0, 100, 100)])
    pixels[256:, 128:] = colour
    mask = covered(cut(write_slide(tmp_path / "a.tif", pixels)))
    assert mask[256:, 128:].all()
    assert not mask[:128, 256:].any()


@pytest.mark.parametrize("level", [190, 215, 235, 243, 255])
def test_a_blank_inside_a_slide_with_no_glass_is_judged(tmp_path, level):
    pixels = tissue(640, 640)
    pixels[128:448, 128:448] = level
    assert covered(cut(write_slide(tmp_path / "a.tif", pixels))).all()


@pytest.mark.parametrize(("gaps", "judged"), [(243, True), (215, False)])
def test_a_grey_edge_is_glass_only_if_the_tissue_has_no_brighter_gaps(tmp_path, gaps, judged):
    pixels = tissue(640, 640)
    pixels[np.ix_(*[np.arange(640) % 32 < 8] * 2)] = gaps
    pixels[:256, :256] = 215
    opened = cut(write_slide(tmp_path / "a.tif", pixels))
    assert covered(opened).all() == judged
    assert opened.notes == (() if judged else (f"Taken for glass and not judged: {100 - len(opened)} of 100 tiles.",))


def test_glass_is_left_out_inside_tissue_and_inside_a_dark_frame(tmp_path):
    pixels = glass(1280, 1280, tissue_at=[(128, 128, 448, 448)])
    pixels[256:448, 256:448] = 243
    pixels[[0, -1]] = pixels[:, [0, -1]] = 0
    mask = covered(cut(write_slide(tmp_path / "a.tif", pixels)))
    assert not mask[320:384, 320:384].any() and not mask[768:1152, 768:1152].any()


@pytest.mark.parametrize(
    ("fitted", "cause"),
    [
        ({"window": (50, 350)}, r"fitted on CT images\.$"),
        ({"modality": "CT"}, r"fitted on CT images\.$"),
        ({"modality": "MR"}, r"fitted on MR images\.$"),
        ({}, "fitted on grey images without --mpp"),
        ({"channels": 3}, "fitted on colour images without --mpp"),
    ],
)
def test_a_model_that_cannot_judge_a_slide_says_why(tmp_path, fitted, cause):
    with pytest.raises(CaseError, match=cause):
        cut(write_slide(tmp_path / "a.tif", tissue(64, 64)), Preprocessing(**{"size": 32, "channels": 1} | fitted))


@pytest.mark.parametrize("level", [255, 243, 215])
def test_a_slide_of_noisy_glass_is_an_error(tmp_path, level):
    noise = np.random.default_rng(0).normal(level, 3, (600, 600, 3)).clip(0, 255).astype(np.uint8)
    with pytest.raises(CaseError, match="No tissue"):
        cut(write_slide(tmp_path / "a.tif", noise))


def test_transparent_is_background(tmp_path):
    pixels = np.zeros((640, 640, 4), np.uint8)
    pixels[:40, :40] = np.dstack([tissue(40, 40), np.full((40, 40), 255)])
    (item,) = cut(write_slide(tmp_path / "a.tif", pixels, extrasamples=["unassalpha"])).items()
    assert (item.pixels[:, 20:] == 255).all()


@pytest.mark.parametrize("tags", [{}, {"resolution": (72, 72), "resolutionunit": "inch"}])
def test_a_missing_or_bogus_resolution_is_asked_for(tmp_path, tags):
    path = write_slide(tmp_path / "a.tif", tissue(600, 600), mpp=None, **tags)
    with pytest.raises(CaseError, match="with --mpp"):
        cut(path)
    assert cut(path, mpp=0.5).side == 128


def test_the_slides_own_resolution_wins(tmp_path):
    path = write_slide(tmp_path / "a.tif", tissue(200, 200), resolution=(25400, 25400), resolutionunit="inch")
    opened = cut(path, mpp=0.25)
    assert opened.side == 64
    assert "own 1 microns" in opened.notes[0]
    with pytest.raises(CaseError, match="outside the limits"):
        cut(path, Preprocessing(size=32, channels=3, mpp=970))


def test_a_slide_smaller_than_a_tile_is_padded(tmp_path):
    opened = cut(write_slide(tmp_path / "a.tif", tissue(40, 50)))
    (item,) = opened.items()
    canvas = opened.canvas()
    canvas.paint(0, np.ones((7, 7), np.float32))
    assert (item.pixels[:, 20:] == 255).all()
    np.testing.assert_array_equal(
        np.load(canvas.save(tmp_path / "m", np.ones(1, bool), np.ones(1))[1]), np.ones((20, 25))
    )


@pytest.mark.parametrize("shape", [(512, 768), (515, 771)])
def test_any_range_of_tiles_reads_the_same(tmp_path, shape):
    path = write_slide(tmp_path / "a.tif", tissue(*shape), mpp=0.43, downsamples=(4,))
    whole = list(cut(path).items())
    apart = [item for start in range(0, len(whole), 4) for item in cut(path).items(start, start + 4)]
    assert [(item.index, item.place) for item in apart] == [(item.index, item.place) for item in whole]
    np.testing.assert_array_equal([item.pixels for item in apart], [item.pixels for item in whole])


def test_an_unreadable_tile_does_not_end_the_slide(tmp_path, monkeypatch):
    path = write_slide(tmp_path / "a.tif", tissue(512, 512))
    damage_tile(path, 5)
    with monkeypatch.context() as patch, pytest.raises(CaseError, match="damaged in more than"):
        patch.setattr("outlens.items.slides.tissue.MAX_UNREADABLE_BLOCKS", 0)
        cut(path)
    opened = cut(path)
    items = list(opened.items())
    assert len(items) == 64
    assert [item.place[:2] for item in items if item.pixels is None] == [(128, 128), (192, 128), (128, 192), (192, 192)]
    assert all(bool(item.error) == (item.pixels is None) for item in items)
    scores = np.array([np.nan if item.error else 0 for item in items])
    (region,) = json.loads(opened.canvas().save(tmp_path / "m", scores > 1, scores)[2].read_text())["features"]
    assert region["properties"]["classification"]["name"] == "Unreadable"
    assert shapely.geometry.shape(region["geometry"]).bounds == (128, 128, 256, 256)


@pytest.mark.parametrize("size", [0, 100])
def test_a_truncated_slide_is_an_error(tmp_path, size):
    path = write_slide(tmp_path / "a.svs", tissue(200, 200))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(CaseError, match="damaged"):
        cut(path)


def test_an_mrxs_slide_is_one_case_cut_within_its_bounds(tmp_path):
    pixels = glass(1024, 1024, tissue_at=[(384, 256, 256, 128)])
    write_mrxs(tmp_path / "a.mrxs", pixels)
    opened = cut(tmp_path, Preprocessing(size=100, channels=3, mpp=1.0))
    assert opened.corners.tolist() == [[x, y] for y in (256, 284) for x in (384, 484, 540)]
    np.testing.assert_array_equal(next(opened.items()).pixels.transpose(1, 2, 0), pixels[256:356, 384:484])
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(CaseError, match="data folder"):
        cut(tmp_path / "a.mrxs")


def test_annotations_include_and_exclude(tmp_path):
    path = write_slide(tmp_path / "Slide.1.tif", tissue(256, 256))
    notes = tmp_path / "notes"
    write_asap(notes / "slide.1.xml", [("Tumor", ring(0, 0, 128, 64)), ("Pen", ring(100, 10, 5, 5))])

    def corners(**options):
        return cut(path, annotations=notes, **options).corners.tolist()

    assert corners() == corners(include=("TUMOR",)) == [[0, 0], [64, 0]]
    assert corners(include=("Tumor",), exclude=("Pen",)) == [[0, 0]]
    assert len(corners(exclude=("Pen",))) == 15
    assert len(corners(exclude=("*",))) == 14
    with pytest.raises(CaseError, match=r"'tumour' .*pen, tumor"):
        corners(exclude=("Tumour",))
    with pytest.raises(CaseError, match="leave no tissue"):
        corners(include=("Pen",), exclude=("Tumor",))
    whole = len(cut(path))
    assert (
        cut(path, annotations=notes).notes[-1] == f"Left out by the annotations: {whole - 2} of {whole} tissue tiles."
    )
    (notes / "slide.1.xml").rename(notes / "other.xml")
    assert len(corners(exclude=("Pen",))) == 16
    with pytest.raises(CaseError, match="named after the slide"):
        corners()
    with pytest.raises(CaseError, match="outside the slide"):
        cut(path, annotations=write_asap(notes / "far.xml", [("Pen", ring(900, 900, 9, 9))]), exclude=("Pen",))


STREAM = """
import json, pathlib, sys
import numpy as np
from outlens.items.base import CutOptions
from outlens.items.cutting import open_cut
from outlens.items.preprocessing import Preprocessing
from outlens.readers.discover import discover
with discover([sys.argv[1]]) as found:
    cut = open_cut(found.cases[0], Preprocessing(size=96, channels=3, mpp=1.0), CutOptions())
canvas = cut.canvas()
for item in cut.items():
    canvas.paint(item.index, item.pixels[1] / np.float32(255))
canvas.save(pathlib.Path(sys.argv[1]), np.ones(len(cut), bool), np.ones(len(cut)))
peak = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
print(json.dumps({"peak_mib": peak >> 10, "tiles": len(cut), "torch": "torch" in sys.modules}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize("layout", [{}, {"missing": True, "downsamples": (4, 16)}])
def test_a_huge_sparse_slide_streams_in_little_memory(tmp_path, layout):
    islands = [(0, 0), (100, 37), (195, 195)]
    path = write_sparse_slide(tmp_path / "a.tif", 100_000, islands, **layout)
    run = json.loads(subprocess.run([sys.executable, "-c", STREAM, path], capture_output=True, check=True).stdout)
    assert run["peak_mib"] < 700
    assert run["tiles"] < 30
    assert not run["torch"]
    features = json.loads((tmp_path / "a.tif.geojson").read_text())["features"]
    judged = shapely.union_all([shapely.geometry.shape(each["geometry"]) for each in features])
    for row, column in islands:
        assert judged.covers(
            shapely.box(column * 512, row * 512, *np.minimum([column * 512 + 512, row * 512 + 512], 1e5))
        )


def test_the_real_slides_are_read_right(shared_data):
    expected = json.loads((shared_data / "formats" / "expected.json").read_text())
    slides = {entry["path"]: entry["cases"][0] for entry in expected if entry["path"].startswith("slides/")}
    assert len(slides) == 3
    for path, facts in slides.items():
        described = only_case(shared_data / "formats" / path).describe()
        assert (described["shape"], described["mpp"]) == (facts["shape"], facts["mpp"])


def test_all_of_the_aperio_slides_tissue_is_tiled(shared_data):
    import openslide

    path = shared_data / "formats" / "slides" / "CMU-1-Small-Region.svs"
    mask = covered(cut(path, Preprocessing(size=96, channels=3, mpp=0.97)))
    whole = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, mask.shape[::-1]))[..., :3]
    stained = ndimage.binary_opening(whole.min(axis=2) < 190, np.ones((4, 4)))  # Specks under 2 µm are dust.
    assert mask[stained].all()
    assert mask.mean() < 0.7


def test_a_slide_of_one_pale_tile_is_judged(tmp_path):
    opened = cut(write_slide(tmp_path / "a.tif", glass(50, 50)), masks=tmp_path)
    assert len(opened) == 1 and "smaller than one tile" in opened.notes[0] and "--masks" in opened.notes[1]


@pytest.mark.parametrize("unit", ["", ' PhysicalSizeXUnit="&#181;m"', ' PhysicalSizeXUnit="mm"'])
def test_the_resolution_may_be_stated_in_ome_xml(tmp_path, unit):
    description = f'<OME><Image><Pixels PhysicalSizeX="0.5"{unit} PhysicalSizeY="0.5"/></Image></OME>'
    path = write_slide(tmp_path / "a.ome.tif", tissue(600, 600), mpp=None, description=description)
    assert only_case(path).describe()["mpp"] == (None if "mm" in unit else 0.5)


def test_a_slide_never_gets_the_regions_of_its_namesake(tmp_path):
    first, second = (write_slide(tmp_path / f"slides/{name}/he.tif", tissue(128, 128)) for name in ("p1", "p2"))
    write_asap(tmp_path / "regions/p1/he.xml", [("Pen", ring(0, 0, 9, 9))])
    options = {"annotations": tmp_path / "regions", "exclude": ("Pen",)}
    assert [len(cut(slide, **options)) for slide in (first, second)] == [3, 4]
