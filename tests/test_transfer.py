import random
from dataclasses import replace

import pytest
import torch

from outlens.errors import UsageError
from outlens.gans.registry import build_gan
from outlens.gans.transfer import inert, official
from outlens.gans.transfer.official import read_official
from outlens.gans.transfer.start import starting_gan
from tests.support.official_pickles import CONFIG, Network, colour_gan, dumps, networks


@pytest.fixture
def gan():
    return colour_gan()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "network.pkl").write_bytes(content if isinstance(content, bytes) else dumps(content))
        return tmp_path / "network.pkl"

    return save


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_an_imported_network_draws_and_judges_as_the_original(gan, saved, protocol):
    imported = starting_gan(saved(dumps(networks(gan), protocol)), channels=3)
    latents = gan.sample_latents(2)
    images = gan.synthesize(latents)
    assert imported.config == CONFIG
    assert torch.equal(imported.synthesize(latents), images)
    assert torch.equal(imported.discriminator(images), gan.discriminator(images))
    assert torch.equal(imported.latent_mean, gan.latent_mean)


def test_strides_frozen_layers_and_another_mapping_rate_are_honoured(gan, saved):
    content = networks(gan)
    frozen = content["D"].at("b16.conv0")
    weight = frozen["_parameters"].pop("weight").detach()
    frozen["_buffers"]["weight"] = torch.cat([weight, weight]).contiguous(memory_format=torch.channels_last)[4:]
    content["G_ema"].at("mapping.fc0")["bias_gain"] = 0.02
    read = read_official(saved(content))
    assert torch.equal(read.discriminator["b16.conv0.weight"], weight)
    assert torch.equal(read.generator["mapping.fc0.bias"], 2 * gan.generator.state_dict()["mapping.fc0.bias"])


def test_a_colour_network_becomes_the_grey_one_that_agrees_with_it(gan):
    grey = starting_gan(gan, channels=1)
    latents, images = gan.sample_latents(2), torch.randn(2, 1, 16, 16)
    repeated, close = images.repeat(1, 3, 1, 1), {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(grey.synthesize(latents), gan.synthesize(latents).mean(1, keepdim=True), **close)
    torch.testing.assert_close(grey.discriminator(images), gan.discriminator(repeated), **close)
    torch.testing.assert_close(grey.encode(images), gan.encode(repeated), **close)


def test_a_grey_network_is_refused_for_colour_images():
    with pytest.raises(UsageError, match="only a colour StyleGAN2"):
        starting_gan(build_gan(replace(CONFIG, channels=1)), channels=3)


def test_nothing_in_a_file_is_run(gan, saved, tmp_path):
    marker = tmp_path / "marker"

    class Opener:
        def __reduce__(self):
            return open, (str(marker), "w")

    read_official(saved(networks(gan, source=f"open({str(marker)!r}, 'w')")))
    with pytest.raises(UsageError, match=r"refers to '_?io\.open'"):
        read_official(saved(networks(gan) | {"augment_pipe": Opener()}))
    assert not marker.exists()


def _set(network, module, key, value):
    return lambda content: content[network].at(module).update({key: value})


def _tensor(module, key, value):
    return lambda content: content["G_ema"].at(module)["_parameters"].update({key: value})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content["G_ema"].at("synthesis")["_modules"].pop("b4"), "StyleGAN3"),
        (lambda content: content.pop("G_ema"), "lacks G_ema"),
        (_set("G_ema", "", "c_dim", 10), "conditional"),
        (_set("G_ema", "synthesis.b8", "architecture", "resnet"), "generator's architecture is not 'skip'"),
        (_set("D", "b8", "architecture", "orig"), "discriminator's architecture is not 'resnet'"),
        (_set("D", "b8.conv0", "activation", "swish"), "another activation"),
        (_set("D", "b8", "_buffers", {"resample_filter": torch.ones(4, 4)}), "another filter"),
        (_tensor("synthesis.b8.conv0", "bias", None), r"lacks generator\.synthesis\.b8\.conv0\.bias"),
        (_tensor("synthesis.b8.conv0", "extra", torch.ones(1)), r"unexpected generator\.synthesis\.b8\.conv0\.extra"),
        (_tensor("synthesis.b8.conv0", "bias", torch.ones(7)), "another shape"),
        (_tensor("synthesis.b8.conv1", "weight", torch.ones(5000)), "wider than"),
        (_tensor("synthesis.b8.conv0", "bias", torch.full((6,), torch.nan)), "not finite"),
        (_tensor("synthesis.b8.conv0", "bias", torch.ones(1).expand(10**9)), "outside its data"),
    ],
)
def test_other_networks_are_refused_with_the_cause(gan, saved, change, cause):
    content = networks(gan)
    change(content)
    with pytest.raises(UsageError, match=cause):
        starting_gan(saved(content), channels=3)


def test_other_files_are_refused_with_the_cause(gan, saved, tmp_path):
    torch.save({}, tmp_path / "archive.pkl")
    for content, cause in [
        ((Network(), Network(), Network()), r"TensorFlow.*legacy\.py"),
        (dumps(networks(gan))[:-200], "cut short"),
        (b"", "0 bytes"),
        (b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"), "cut short"),
        ((tmp_path / "archive.pkl").read_bytes(), "archive"),
    ]:
        with pytest.raises(UsageError, match=cause):
            read_official(saved(content))
    with pytest.raises(UsageError, match="cannot be opened"):
        read_official(tmp_path / "absent.pkl")


@pytest.mark.parametrize(
    ("module", "limit"), [(official, "MAX_FILE_BYTES"), (official, "MAX_MODULES"), (inert, "MAX_OPCODES")]
)
def test_limits(gan, saved, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 7)
    with pytest.raises(UsageError, match=r" 7\b"):
        read_official(saved(networks(gan)))


def test_a_damaged_file_is_read_or_refused_and_never_crashes(gan, saved):
    whole, rng, refused = dumps(networks(gan)), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(rng.choice([1, 1, 2, 8])):
            start = rng.randrange(len(damaged))
            damaged[start : start + rng.choice([1, 1, 1, 0, 5])] = rng.randbytes(rng.choice([1, 1, 1, 0]))
        try:
            assert all(tensor.isfinite().all() for tensor in read_official(saved(bytes(damaged))).generator.values())
        except UsageError:
            refused += 1
    assert 30 < refused < 150
