import errno
import re

import pytest
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.errors import OutlensError
from outlens.weights import fetch
from tests.support.models import write_normals


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def failing(error):
    def download(*arguments):
        raise error

    return download


def test_a_cached_copy_is_used_without_asking_the_hub(cache, monkeypatch):
    folder = cache / "models--owner--net"
    weights = folder / "snapshots" / "abc" / "model.safetensors"
    weights.parent.mkdir(parents=True)
    weights.touch()
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", failing(AssertionError("the hub was asked")))
    assert fetch("owner/net") == weights


def test_without_a_network_fit_says_only_what_is_missing_and_what_to_run(cache):
    normals = write_normals(cache / "normal", patients=4)
    result = CliRunner().invoke(app, ["fit", str(normals), "-o", str(cache / "model")])
    assert (result.exit_code, "Downloading" in result.stderr) == (1, False)
    assert re.search(r"timm/resnet18\S* are not cached.*`outlens fetch`", result.stderr)
    assert not (cache / "model").exists()


def test_a_hub_that_does_not_answer_is_asked_once(cache, monkeypatch):
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", failing(ConnectionError()))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *arguments: "a download that keeps trying")
    with pytest.raises(OutlensError, match="not cached"):
        fetch("owner/net")


def test_a_name_that_cannot_be_a_model_is_refused(cache):
    with pytest.raises(OutlensError, match=r"no model\.safetensors under the name 'a/b/c'"):
        fetch("a/b/c")


@pytest.mark.parametrize(
    ("error", "raised", "said"),
    [
        (TimeoutError(), OutlensError, "outlens fetch"),
        (LocalEntryNotFoundError("The connection was lost."), OutlensError, "outlens fetch"),
        (PermissionError(errno.EACCES, "Permission denied"), OutlensError, "Permission denied.*HF_HUB_CACHE"),
        (OSError(errno.EROFS, "Read-only file system"), OutlensError, "Read-only file system.*HF_HUB_CACHE"),
        (OSError(errno.ENOSPC, "No space"), OSError, "No space"),
    ],
)
def test_a_download_that_breaks_off_is_told_from_a_full_disk(cache, monkeypatch, error, raised, said):
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", failing(error))
    with pytest.raises(raised, match=said):
        fetch("owner/net")
