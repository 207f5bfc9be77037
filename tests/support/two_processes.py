"""Run under torchrun by test_processes.py. Each process saves what it ended with."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from outlens.training import processes
from outlens.training.ada import AdaptiveAugmentation
from outlens.training.batches import Batches
from outlens.training.descent import Descent
from outlens.training.recipe import Recipe
from tests.support.gans import toy_lpips
from tests.support.training import EVERYTHING, RECONSTRUCTION, Interrupted, random_images, run, stop_after, tiny_gan

folder, rank, cpu = Path(sys.argv[1]), processes.rank(), torch.device("cpu")
processes.join(cpu)


def save(name, tensors):
    save_file({key: value.detach().clone() for key, value in tensors.items()}, folder / f"{name}{rank}.safetensors")


recipe = replace(EVERYTHING, batch=8, micro_batch=2)
_, stages, _ = run(folder / "whole", budget="64img", recipe=recipe, gan=tiny_gan(seed=rank))
save("whole", stages[0].state_dict())

with suppress(Interrupted):
    run(folder / "broken", budget="64img", recipe=recipe, gan=tiny_gan(seed=rank), progress=stop_after(6))
_, stages, _ = run(folder / "broken", budget="64img", recipe=recipe, gan=tiny_gan(seed=7))
save("resumed", stages[0].state_dict())

_, stages, _ = run(folder / "joint", recipe=replace(recipe, reuse_fakes=True), gan=tiny_gan(seed=rank))
save("joint", stages[0].state_dict())

recipe = replace(RECONSTRUCTION, batch=8, micro_batch=2)
gan, _, _ = run(folder / "redrawn", recipe=recipe, gan=tiny_gan(seed=rank), lpips=toy_lpips())
save("redrawn", gan.state_dict())

weight = torch.nn.Parameter(torch.zeros(()))
descend = Descent(torch.optim.SGD([weight], lr=1.0), Recipe(micro_batch=1))
# The first process sees signs of 1 and 1, and the second 1 and −1: only together are they under the target.
signs = torch.tensor([[1.0, 1.0], [1.0, -1.0]])[rank]
numbers = descend(lambda part: {"loss": -(weight * part).mean(), "sign": part.mean()}, signs)
ada = AdaptiveAugmentation(Recipe(batch=25, ada="sym6", ada_kimg=1))
ada.probability.fill_(0.5)
for step in range(4):
    ada.adapt(numbers["sign"], step)
batch = Batches(random_images(), resolution=16, seed=0, device=cpu).take(0, 8)
save("parts", {"weight": weight, "probability": ada.probability, "batch": batch})
