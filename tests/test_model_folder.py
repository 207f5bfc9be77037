import json
import random
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

import outlens
from outlens.errors import UsageError
from outlens.storage.description import FORMAT_VERSION
from outlens.storage.model_folder import load_model
from tests.support.format_fixture import FIXTURES, results
from tests.support.models import normal_images, tiny_model_folder


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(tiny_model_folder(), tmp_path / "model"))


def edit(folder, path, value):
    content = inner = json.loads((tiny_model_folder() / "model.json").read_text())
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    (folder / "model.json").write_text(json.dumps(content))


def test_a_model_holds_no_path_patient_or_leftover():
    folder = tiny_model_folder()
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    assert files.keys() - {".outlens/lock"} == {"model.json", "weights.safetensors", "card.html", ".outlens/run.json"}
    for path in files.values():
        for private in (folder.parent.name, "patient-0", "slice-0"):
            assert private.encode() not in path.read_bytes()


def test_loading_draws_no_random_number_and_opens_no_socket(folder, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    before = torch.get_rng_state()
    model = load_model(folder, "cpu")
    assert torch.equal(torch.get_rng_state(), before)
    assert not model.training


def test_what_is_not_a_model_gets_a_sentence(tmp_path):
    (tmp_path / "file").touch()
    for path, cause in (("absent", "no model at"), ("file", "is a file"), (".", "not a model")):
        with pytest.raises(UsageError, match=cause):
            load_model(tmp_path / path)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["format_version"], 2, "upgrade outlens"),
        (["format_version"], "1", "no format version"),
        (["settings", "gan", "resolution"], 2**20, "resolution must be from 16 to 1024"),
        (["settings", "gan", "max_channels"], 4, "does not fit its settings.*another version"),
        (["settings", "gan", "family"], "os.system", "family must be one of"),
        (["settings", "lpips"], [10**6] * 5, "larger networks than its weights"),
        (["settings", "surprise"], 1, "surprise"),
        (["preprocessing", "size"], 10**6, "size is not from"),
        (["map_scales", "lpips"], float("nan"), "finite"),
        (["calibrations", "encoder", "rate"], 7, "false-alarm rate"),
        (["calibrations", "encoder", "items", "scores", 0], float("nan"), "finite"),
    ],
)
def test_a_wrong_description_is_refused_with_the_cause(folder, path, value, cause):
    edit(folder, path, value)
    with pytest.raises(UsageError, match=cause):
        load_model(folder)


def test_damaged_weights_are_noticed(folder):
    weights = folder / "weights.safetensors"
    whole = weights.read_bytes()
    for damaged, cause in ((whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"), (whole[:-9], "cannot be read")):
        weights.write_bytes(damaged)
        with pytest.raises(UsageError, match=cause):
            load_model(folder)
    weights.unlink()
    with pytest.raises(UsageError, match="is missing"):
        load_model(folder)


def leaves(content, path=()):
    if path:
        yield path
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(min(len(content), 1)):
            yield from leaves(content[key], (*path, key))


def test_a_description_with_any_wrong_value_is_refused_or_still_works(folder):
    rng, refused = random.Random(0), 0
    paths = list(leaves(json.loads((folder / "model.json").read_text())))
    values = [None, True, -1, 0, 3, 10**30, -0.5, 1e308, "", "x", [], [0], {}, {"a": 1}]
    for _ in range(150):
        edit(folder, rng.choice(paths), rng.choice(values))
        try:
            model = load_model(folder, "cpu")
        except UsageError:
            refused += 1
            continue
        size = model.preprocessing.size
        assert len(model.measure(np.zeros((1, 1, size, size), np.uint8)).components) == len(model.columns)
    assert refused > 60


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_changed_bytes_never_give_other_weights_or_a_traceback(folder, name):
    rng, whole = random.Random(0), (folder / name).read_bytes()
    expected = load_model(folder, "cpu").state_dict()
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(min(len(whole), 6000))] = rng.randrange(256)
        (folder / name).write_bytes(damaged[: rng.choice([len(whole), len(whole), rng.randrange(len(whole))])])
        with suppress(UsageError):
            found = load_model(folder, "cpu").state_dict()
            assert all(torch.equal(found[key], tensor) for key, tensor in expected.items())


def test_save_leaves_a_model_and_other_files_alone_unless_asked(folder, tmp_path):
    detector = outlens.load(tiny_model_folder())
    (tmp_path / "card.html").write_text("mine")
    for occupied in (folder, tmp_path):
        with pytest.raises(UsageError, match="--overwrite"):
            detector.save(occupied)
    assert (tmp_path / "card.html").read_text() == "mine"
    detector.save(tmp_path, overwrite=True)
    images = normal_images(3)
    np.testing.assert_array_equal(outlens.load(tmp_path).score(images).scores, detector.score(images).scores)


def test_each_format_version_has_fixtures():
    assert all(any((FIXTURES / f"model-format-{version + 1}").iterdir()) for version in range(FORMAT_VERSION))


@pytest.mark.parametrize(
    "archive", sorted(FIXTURES.glob("model-format-*/*")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_a_model_of_each_format_version_still_gives_its_results(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected, found = json.loads((tmp_path / "results.json").read_text()), results(tmp_path)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        # Another processor's rounding can move a pixel across a grey level, and so an edge or a rank.
        slack = {"canny": 3, "p_value": 0.1}.get(name, 1e-3)
        np.testing.assert_allclose(found[name], values, rtol=2e-3, atol=slack, err_msg=name)
