import pytest
import torch

from outlens.gans.base import GanConfig
from outlens.training.budget import Budget
from outlens.training.planning import plan_stylegan2, seconds_per_kimg
from outlens.training.recipe import Recipe

CPU, GPU = torch.device("cpu"), torch.device("cuda")
PAPER = Recipe(betas=(0.9, 0.99), mirror=True, ada="sym6", precision="fp32")


def plan(budget, device=CPU, resolution=512):
    return plan_stylegan2(Budget.parse(budget), device, resolution=resolution, channels=1, recipe=PAPER)


@pytest.mark.parametrize("budget", ["64img", "20kimg", "500kimg", "25000kimg"])
def test_a_budget_in_images_gives_one_plan_on_every_device(budget):
    assert plan(budget, CPU) == plan(budget, GPU)


def test_more_time_never_buys_smaller_networks():
    plans = [plan(budget) for budget in ("0.1s", "1m", "10m", "2h", "2d", "9000d")]
    costs = [seconds_per_kimg(each.config, PAPER, CPU) for each in plans]
    assert costs == sorted(costs)
    assert costs[0] < costs[-1] / 100


def test_an_ample_budget_gives_the_paper_itself():
    ample = plan("25000kimg")
    assert (ample.config, ample.recipe) == (GanConfig(family="stylegan2", resolution=512, channels=1), PAPER)


def test_a_short_plan_keeps_what_the_data_asks_for():
    recipe = plan("200kimg").recipe
    assert (recipe.mirror, recipe.ada, recipe.precision, recipe.path_length_weight) == (True, "bilinear", "fp32", 0)


def test_only_the_shortest_runs_train_by_reconstruction():
    plans = [plan(budget) for budget in ("10m", "149kimg", "150kimg", "25000kimg")]
    assert [each.recipe.reconstruct for each in plans] == [True, True, False, False]
    assert plans[0].config.resolution == 64


@pytest.mark.parametrize(("asked", "given"), [(16, 16), (96, 64), (256, 256)])
def test_the_resolution_is_a_power_of_two_no_larger_than_asked(asked, given):
    assert plan("3000kimg", resolution=asked).config.resolution == given


def test_an_experiment_keeps_the_adversarial_loss_however_short():
    for budget in ("64img", "10m", "149kimg"):
        recipe = plan_stylegan2(
            Budget.parse(budget), CPU, resolution=64, channels=1, recipe=PAPER, adversarial=True
        ).recipe
        assert (recipe.reconstruct, recipe.mirror, recipe.ada) == (False, True, "bilinear")
