import numpy as np
import pytest
import scipy.linalg
import torch

from outlens.errors import UsageError
from outlens.scores.lpips import Lpips
from outlens.training.fid import Gaussian, frechet_distance, snapshot_judge
from outlens.training.inception import FidInception
from tests.support.gans import ToyGan


def test_the_distance_is_that_of_the_formula():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(200, 6)), rng.normal(1, 1, size=(150, 6)) @ rng.normal(size=(6, 6))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    fitted = (Gaussian.fit(torch.from_numpy(rows).split(64)) for rows in (first, second))
    assert frechet_distance(*fitted) == pytest.approx(expected)


def test_fewer_samples_than_features_and_broken_features():
    few = Gaussian.fit([torch.randn(5, 40, generator=torch.Generator().manual_seed(0))])
    assert frechet_distance(few, few) == pytest.approx(0, abs=1e-4)
    assert frechet_distance(few, Gaussian.fit([torch.full((5, 40), torch.nan)])) == np.inf


def test_the_judge_prefers_the_generator_that_drew_the_images():
    gan = ToyGan(resolution=16, noise=False)
    with torch.no_grad():
        drawn = gan.synthesize(gan.sample_latents(64, torch.Generator().manual_seed(5)))
    images = ((drawn + 1) * 127.5).clamp(0, 255).byte().numpy()
    lpips = Lpips.random((8, 8, 8, 8, 8))
    right, wrong = (snapshot_judge(real, inception=None, lpips=lpips, samples=64) for real in (images, images // 4))
    assert right.name == "vgg_frechet"
    assert right(gan) == right(gan) < wrong(gan) / 3


def test_inception_features_are_those_of_pytorch_fid(tmp_path, monkeypatch):
    reference = pytest.importorskip("pytorch_fid.inception")
    torch.manual_seed(0)
    weights = reference._inception_v3(num_classes=1008, aux_logits=False, weights=None).state_dict()
    for tensor in weights.values():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
    # The published file has no batch counts.
    weights = {name: tensor for name, tensor in weights.items() if "num_batches" not in name}
    torch.save(weights, tmp_path / "inception.pth")
    monkeypatch.setattr(reference, "load_state_dict_from_url", lambda *_, **__: weights)
    image = torch.rand(1, 1, 40, 40)
    expected = reference.InceptionV3().eval()(image.repeat(1, 3, 1, 1))[0].flatten(1)
    torch.testing.assert_close(FidInception(tmp_path / "inception.pth")(image * 2 - 1), expected, atol=1e-3, rtol=1e-3)


def test_other_weights_are_refused(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(UsageError, match="pt_inception-2015-12-05"):
        FidInception(tmp_path / "other.pth")
