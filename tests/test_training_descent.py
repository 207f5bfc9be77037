import pytest
import torch
from torch import nn

from outlens.training.descent import Descent, adam
from outlens.training.recipe import Recipe

VALUES = torch.arange(7.0)


def one_step(recipe, *, room=99):
    weight, other = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(1.0))

    def loss(part):
        # Late in the batch, so that a failed attempt has already left gradients.
        if len(part) > room and part[0] > 0:
            raise torch.OutOfMemoryError
        return {"loss": (weight * other * part).mean(), "square": part.square().mean()}

    numbers = Descent(torch.optim.SGD([weight], lr=0.1), recipe)(loss, VALUES)
    assert other.grad is None
    return weight.item(), numbers["square"].item()


@pytest.mark.parametrize(("micro_batch", "room"), [(None, 99), (1, 99), (3, 99), (4, 2)])
def test_a_step_is_the_same_in_any_amount_of_memory(micro_batch, room):
    assert one_step(Recipe(micro_batch=micro_batch), room=room) == pytest.approx((0.7, 13.0))


def test_wild_gradients_are_tamed():
    weight = nn.Parameter(torch.zeros(3))
    slopes = torch.tensor([[torch.nan, torch.inf, 2.0]])
    Descent(torch.optim.SGD([weight], lr=1.0), Recipe())(lambda part: {"loss": (weight * part).sum()}, slopes)
    assert weight.tolist() == [0.0, -1e5, -2.0]


def test_the_lazy_correction():
    (group,) = adam([nn.Parameter(torch.zeros(1))], lr=0.002, betas=(0, 0.99), lazy_interval=4).param_groups
    assert (group["lr"], *group["betas"]) == pytest.approx((0.0016, 0.0, 0.99**0.8))
