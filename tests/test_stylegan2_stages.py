import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from outlens.errors import UsageError
from outlens.gans.registry import training_stages
from outlens.training.recipe import Recipe
from outlens.training.stage import Position
from tests.support.gans import toy_lpips
from tests.support.training import EVERYTHING, differing, half_lit, run, tiny_gan

PLAIN = Recipe(batch=8, lr=0.01, gamma=0.5, r1_interval=4, path_length_weight=0, ema_rampup=0.1, reuse_fakes=True)


def first_step(recipe, gan=None):
    stage = training_stages(gan or tiny_gan(), recipe)[0]
    return stage, stage.step(half_lit(recipe.batch), Position(step=0, images=0, fraction=0.0))


def test_it_learns_a_simple_distribution_and_to_invert_it(tmp_path):
    real = half_lit(64)
    pixels = ((real + 1) * 127.5).round().numpy().astype(np.uint8)
    recipe = replace(PLAIN, encoder_share=0.25, encoder_lr=0.01)
    gan, _, _ = run(
        tmp_path, budget="2000img", recipe=recipe, images=pixels, gan=tiny_gan(channel_base=128, max_channels=16)
    )
    with torch.no_grad():
        drawn, redrawn = gan.synthesize(gan.sample_latents(256)), gan.synthesize(gan.encode(real))
    left, right = drawn[..., :8].mean((1, 2, 3)), drawn[..., 8:].mean((1, 2, 3))
    assert (left.mean().item(), right.mean().item()) == pytest.approx((0.2, -0.6), abs=0.25)
    assert left.std() > 0.25 > 2 * right.std()
    assert (redrawn - real).square().mean() < 0.3 * (drawn[:64] - real).square().mean()


def test_the_average_moves_by_its_half_life():
    gan = tiny_gan()
    start = gan.generator.synthesis.b4.const.detach().clone()
    stage, _ = first_step(replace(PLAIN, ema_kimg=0.004, ema_rampup=None), gan)
    trained = stage.generator.synthesis.b4.const
    assert not torch.equal(trained, start)
    assert_close(gan.generator.synthesis.b4.const, 0.25 * start + 0.75 * trained)


def test_a_shared_pass_gives_each_network_the_gradient_of_its_own_loss():
    (stage,), real = training_stages(tiny_gan(), replace(PLAIN, encoder_share=0)), half_lit(8)
    drawing, judging = list(stage.generator.parameters()), list(stage.gan.discriminator.parameters())
    found = []
    for loss, parameters in [
        (stage._both_losses, drawing + judging),
        (stage._generator_loss, drawing),
        (stage._discriminator_loss, judging),
    ]:
        torch.manual_seed(0)
        found.append(torch.autograd.grad(loss(real)["loss"], parameters))
    assert_close(found[0], found[1] + found[2])


def test_the_penalties_are_lazy():
    stage, numbers = first_step(Recipe(batch=4, r1_interval=3, path_length_interval=2))
    assert_close(stage.mean_path_length, 0.01 * numbers["path length"])
    later = [stage.step(half_lit(4), Position(step, 4 * step, 0.0)) for step in (1, 2, 3)]
    assert [("path length" in each, "R1" in each) for each in later] == [(False, False), (True, False), (False, True)]


def test_mixing_cuts_the_slots_once():
    stage = training_stages(tiny_gan(), Recipe())[0]
    changes = torch.stack([(stage._styles(torch.randn(2, 8)).diff(dim=1) != 0).any(2)[0] for _ in range(300)])
    assert changes.sum(1).max() == 1
    assert changes.any(1).float().mean().item() == pytest.approx(0.9, abs=0.06)
    assert changes.any(0).all()


def test_frozen_layers_count_from_the_image():
    stage, _ = first_step(replace(PLAIN, frozen_layers=4))
    moved = differing(stage.gan.discriminator.state_dict(), tiny_gan().discriminator.state_dict())
    assert {name.split(".")[0] for name in moved} == {"b8", "b4"}
    with pytest.raises(UsageError, match="frozen_layers is 99"):
        first_step(replace(PLAIN, frozen_layers=99))


def test_training_only_the_encoder_leaves_the_gan_as_it_is(tmp_path):
    gan = tiny_gan().requires_grad_(False)
    before = copy.deepcopy(gan.state_dict())
    _, _, history = run(tmp_path, recipe=EVERYTHING.for_encoder_only(), gan=gan, lpips=toy_lpips())
    moved = {name.split(".")[0] for name in differing(gan.state_dict(), before)}
    assert moved == {"encoder", "latent_mean", "latent_spread"}
    assert history.images == {"encoder": 40}
    assert history.curves["encoder"][-1]["LPIPS"] > 0


def test_a_step_in_bf16_is_close_to_one_in_fp32():
    exact, rounded = (first_step(replace(EVERYTHING, precision=precision))[1] for precision in ("fp32", "bf16"))
    assert exact["generator"] != rounded["generator"]
    assert_close(rounded, exact, rtol=0.15, atol=0.02)


def test_a_compiled_step_equals_an_eager_one(monkeypatch):
    # This backend traces both passes as the default does, without the minute that a C++ compiler takes.
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function: compile_(function, backend="aot_eager", fullgraph=True))
    recipe = replace(PLAIN, precision="fp32", batch=20, micro_batch=12)
    eager, compiled = (first_step(replace(recipe, compile=choice))[1] for choice in (False, True))
    assert_close(compiled, eager, rtol=1e-3, atol=1e-4)
