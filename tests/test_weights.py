import pytest
from huggingface_hub import constants

from outlens.errors import OutlensError
from outlens.weights import fetch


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


def test_without_a_network_it_says_what_is_missing_and_what_to_run(cache):
    with pytest.raises(OutlensError, match=r"owner/net are not cached.*`outlens fetch`"):
        fetch("owner/net")


def test_a_name_that_cannot_be_a_model_is_refused(cache):
    with pytest.raises(OutlensError, match=r"no model\.safetensors under the name 'a/b/c'"):
        fetch("a/b/c")


def test_a_broken_download_is_one_line(cache, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", failing(OSError("No space left on device.\nDetails")))
    with pytest.raises(OutlensError, match=r"^[^\n]*\(No space left on device\)[^\n]*$"):
        fetch("owner/net")
