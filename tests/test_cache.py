import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from outlens.errors import UsageError
from outlens.items import cache, journal
from outlens.items.base import CutOptions
from outlens.items.cache import ItemStore, unusable
from outlens.items.fingerprint import Fingerprint
from outlens.items.preprocessing import Preprocessing
from outlens.readers.discover import discover
from tests.support.slides import tissue, write_slide
from tests.support.volumes import found, phantom, write_nifti, write_series

MODEL = Preprocessing(size=16, channels=1, mpp=2.0)


@pytest.fixture
def normals(tmp_path):
    for level, name in enumerate(["a/0", "a/1", "b/0", "b/1", "loose"]):
        path = tmp_path / "normals" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (20, 20), level).save(path)
    return tmp_path / "normals"


def build(source, folder, model=MODEL, masks=None, **arguments):
    with discover([source]) as found:
        return ItemStore.build(found.cases, model, CutOptions(masks=masks), folder, **arguments)


def watch_cuts(monkeypatch, stop_at=None):
    opened, open_cut = [], cache.open_cut

    def watched(case, *arguments):
        opened.append(case.name)
        if len(opened) == stop_at:
            raise KeyboardInterrupt
        return open_cut(case, *arguments)

    monkeypatch.setattr(cache, "open_cut", watched)
    return opened


def test_items_lie_on_disk_with_their_patients_and_scans(normals, tmp_path):
    store = build(normals, tmp_path / "cache")
    assert isinstance(store.pixels, np.memmap)
    assert store.pixels.shape == (5, 1, 16, 16)
    order = store.pixels[:, 0, 0, 0].argsort()
    assert store.scan[order].tolist() == [0, 0, 1, 1, -1]
    assert store.patient[order[0]] == store.patient[order[1]]
    assert len(set(store.patient)) == 3
    assert not store.identified


def test_a_store_is_reused_until_its_settings_change(normals, tmp_path, monkeypatch):
    build(normals, tmp_path / "cache")
    opened = watch_cuts(monkeypatch)
    assert len(build(normals, tmp_path / "cache")) == 5
    assert not opened
    assert build(normals, tmp_path / "cache", Preprocessing(size=8, channels=3)).pixels.shape == (5, 3, 8, 8)


def test_an_interrupted_build_goes_on(normals, tmp_path, monkeypatch):
    unbroken = build(normals, tmp_path / "unbroken")
    monkeypatch.setattr(journal, "UNSAVED_SECONDS", (0, 0))
    opened = watch_cuts(monkeypatch, stop_at=4)
    with pytest.raises(KeyboardInterrupt):
        build(normals, tmp_path / "cache")
    with (tmp_path / "cache" / "pixels.u8").open("ab") as stream:
        stream.write(b"half an item")
    np.testing.assert_array_equal(build(normals, tmp_path / "cache").pixels, unbroken.pixels)
    assert len(opened) == 4 + 2


@pytest.mark.parametrize("stop_at", [7, 45])
def test_a_stop_within_one_long_case_loses_under_a_tenth_of_a_short_build(tmp_path, monkeypatch, stop_at):
    path = write_slide(tmp_path / "a.tif", tissue(256, 256))
    unbroken = build(path, tmp_path / "unbroken", max_tiles=50)
    taken, append = [], journal.Journal.append

    def slow_append(self, item):
        taken.append(item.index)
        if len(taken) == stop_at:
            raise KeyboardInterrupt
        append(self, item)

    monkeypatch.setattr(journal.Journal, "append", slow_append)
    monkeypatch.setattr(journal, "time", SimpleNamespace(monotonic=lambda: 0.08 * len(taken)))
    with pytest.raises(KeyboardInterrupt):
        build(path, tmp_path / "cache", max_tiles=50)
    resumed = build(path, tmp_path / "cache", max_tiles=50)
    np.testing.assert_array_equal(resumed.pixels, unbroken.pixels)
    assert resumed.item.tolist() == unbroken.item.tolist()
    assert len(taken) < 55


def test_a_broken_file_stops_the_build_and_is_named(normals, tmp_path):
    (normals / "b" / "1.png").write_bytes((normals / "b" / "1.png").read_bytes()[:45])
    with pytest.raises(UsageError, match=r"b/1\.png: The image is truncated"):
        build(normals, tmp_path / "cache")


def test_only_slices_in_the_mask_are_kept(tmp_path):
    mask = np.zeros((6, 64, 64), np.int16)
    mask[2:4, 20:40, 20:40] = 1
    write_nifti(tmp_path / "ct.nii.gz", phantom())
    write_nifti(tmp_path / "liver.nii.gz", mask)
    store = build(
        tmp_path / "ct.nii.gz",
        tmp_path / "cache",
        Preprocessing(size=16, channels=1, window=(50, 350)),
        masks=tmp_path / "liver.nii.gz",
    )
    assert store.item.tolist() == [2, 3]
    assert store.identified


def test_a_slides_tiles_are_capped_by_seed(tmp_path):
    path = write_slide(tmp_path / "a.tif", tissue(256, 256))
    every = build(path, tmp_path / "every")
    first, again, other = (build(path, tmp_path / str(n), max_tiles=9, seed=n // 2) for n in range(3))
    assert (len(every), len(first)) == (64, 9)
    assert first.item.tolist() == again.item.tolist() != other.item.tolist()
    np.testing.assert_array_equal(first.pixels, every.pixels[first.item])


def test_the_fingerprint_ignores_place_and_names_what_changed(normals, tmp_path):
    def fingerprint(source):
        with discover([source]) as found:
            return Fingerprint.of(found.cases)

    before = fingerprint(normals)
    moved = shutil.copytree(normals, tmp_path / "elsewhere")
    assert fingerprint(moved) == before
    Image.new("L", (20, 20), 99).save(moved / "a" / "1.png")
    (moved / "loose.png").rename(moved / "new.png")
    assert fingerprint(moved).changes(before) == "new was added; loose was removed; a/1 was changed"
    assert fingerprint(np.zeros((8, 8))).digest != fingerprint(np.eye(8)).digest


def test_inspect_is_advised_only_where_it_would_find_the_fault(tmp_path):
    write_series(tmp_path / "liver", phantom(2))
    (tmp_path / "empty.png").touch()
    advised = {case.name: "outlens inspect" in str(unusable(case, "No.")) for case in found(tmp_path).cases}
    assert advised == {"empty": True, "liver": False}
