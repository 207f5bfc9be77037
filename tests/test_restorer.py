import pytest

from outlens.errors import UsageError
from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan, fields_in_use
from outlens.training.recipe import Recipe
from tests.support.simple_distribution import describe, trained

CONFIG = GanConfig(family="restorer", resolution=16, channels=1, max_channels=16, latent_dim=4)


def test_it_learns_a_simple_distribution(tmp_path):
    gan = trained(CONFIG, Recipe(batch=16, lr=0.003, betas=(0.9, 0.99)), tmp_path, 4000)
    strength, deviation, rest, error = describe(gan)
    assert strength == pytest.approx(0.45, abs=0.1)
    assert deviation == pytest.approx(0.2, abs=0.08)
    assert max(rest, error) < 0.15


def test_a_resolution_between_cells_is_refused():
    with pytest.raises(UsageError, match="multiple of 16"):
        build_gan(GanConfig(family="restorer", resolution=40, channels=1))


def test_only_the_fields_that_shape_it_are_reported():
    assert set(fields_in_use(CONFIG)) == {"family", "resolution", "channels", "max_channels", "latent_dim"}
