import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

import outlens
from outlens.cli.app import app
from outlens.errors import UsageError
from outlens.scores.backbone import Backbone
from outlens.scores.resnet import ResNetTrunk, _max_pool
from outlens.storage import model_folder
from tests.support.models import normal_images, tiny_presets

PRETRAINED = Backbone.pretrained


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    torch.manual_seed(0)


def local(folder, architecture, **arguments):
    """The name of a timm model with random weights, in a folder."""
    network = timm.create_model(architecture, **arguments)
    folder.mkdir()
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": network.pretrained_cfg, "model_args": arguments}
    (folder / "config.json").write_text(json.dumps(config))
    return f"local-dir:{folder}"


@torch.no_grad()
def test_the_trunk_is_timms_resnet18_in_colour_and_in_grey():
    reference = timm.create_model("resnet18", features_only=True, out_indices=(1, 2)).eval()
    for norm in reference.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                tensor.uniform_(0.2, 1)
    trunk = ResNetTrunk().fill(reference.state_dict())
    for images in (torch.randn(2, 3, 40, 40), torch.randn(2, 1, 33, 33)):
        torch.testing.assert_close(trunk(images), reference(images.expand(-1, 3, -1, -1)), rtol=1e-4, atol=1e-3)
        torch.testing.assert_close(trunk(images, 1), trunk(images)[:1])


@pytest.mark.parametrize("shape", [(2, 2), (6, 10), (7, 8)])
def test_pooling_without_indices_is_pytorch_s(shape):
    maps = torch.randn(2, 3, *shape)
    assert torch.equal(_max_pool(maps), torch.nn.functional.max_pool2d(maps, 3, 2, 1))


@pytest.mark.parametrize("architecture", ["convnext_atto", "test_vit"])
def test_a_model_keeps_its_backbone_and_needs_the_source_no_more(tmp_path, monkeypatch, architecture):
    name, images = local(tmp_path / "source", architecture), normal_images(3)
    with tiny_presets(), monkeypatch.context() as patch:
        patch.setattr(Backbone, "pretrained", PRETRAINED)
        detector = outlens.Detector("general-grey", backbone=name, size=32, budget="16img", device="cpu")
        before = detector.fit(normal_images(40, seed=0), output=tmp_path / "model").score(images)
    (tmp_path / "source").rename(tmp_path / "gone")
    # As for a large network, whose unused layers outweigh all that the model holds.
    monkeypatch.setattr(model_folder, "_SPARE_ELEMENTS", 0)
    loaded = outlens.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.score(images).scores, before.scores)
    assert loaded.model.settings.backbone == architecture
    assert str(tmp_path) not in (tmp_path / "model" / "model.json").read_text()


@pytest.mark.parametrize("side", [40, 32])
def test_a_transformer_sees_the_last_pixels_at_any_size(side):
    backbone, images = Backbone("test_vit", 40), torch.zeros(1, 1, side, side)
    marked = images.clone()
    marked[..., -3:, -3:] = 1
    change = (backbone.features(marked)[0] - backbone.features(images)[0]).norm(dim=1)[0]
    assert change.shape == (3, 3)
    assert change.argmax() == 8 and change.max() > 0


@pytest.mark.parametrize("arguments", [{"init_values": 1e-5}, {"act_layer": "tanh"}])
def test_a_backbone_that_could_not_be_rebuilt_is_refused_before_the_fit(tmp_path, arguments):
    with pytest.raises(UsageError, match="could not rebuild"):
        Backbone.pretrained(local(tmp_path / "source", "test_vit", **arguments), 32)


def test_a_wrong_name_is_refused_and_a_saved_model_cannot_name_a_source():
    with pytest.raises(UsageError, match="no_such_network"):
        Backbone.pretrained("no_such_network", 32)
    with pytest.raises(UsageError, match="not the name of a timm architecture"):
        Backbone("hf-hub:owner/model", 32)


def test_fetch_builds_the_backbone_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("outlens.weights.fetch", lambda name: None)
    name = local(tmp_path / "source", "test_vit")
    assert f"{name} is ready." in CliRunner().invoke(app, ["fetch", "--backbone", name]).output
    assert CliRunner().invoke(app, ["fetch", "--backbone", "no_such_network"]).exit_code == 2
