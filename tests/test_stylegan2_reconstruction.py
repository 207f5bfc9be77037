from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from outlens.gans.registry import training_stages
from outlens.training.stage import Position
from tests.support.gans import toy_lpips
from tests.support.training import RECONSTRUCTION, Interrupted, differing, half_lit, run, stop_after, tiny_gan


def test_it_learns_to_redraw_and_its_prior_follows(tmp_path):
    real = half_lit(64)
    pixels = ((real + 1) * 127.5).round().numpy().astype(np.uint8)
    gan = tiny_gan(channel_base=128, max_channels=16)
    run(tmp_path, budget="1200img", recipe=replace(RECONSTRUCTION, batch=8), images=pixels, gan=gan)
    with torch.no_grad():
        drawn, redrawn = gan.synthesize(gan.sample_latents(256)), gan.synthesize(gan.encode(real))
        radius = (gan.encode(real) - gan.latent_mean).square().sum(1).mean().sqrt()
    assert (redrawn - real).square().mean() < 0.2 * real.var(0).mean()
    left, right = drawn[..., :8].mean((1, 2, 3)), drawn[..., 8:].mean((1, 2, 3))
    assert (left.mean().item(), right.mean().item()) == pytest.approx((0.2, -0.6), abs=0.2)
    assert left.std() > 0.25 > 2 * right.std()
    assert 0.4 < radius / gan.latent_spread < 1.3


def test_lpips_and_the_discriminator_join_after_the_pixel_error():
    (stage,) = training_stages(tiny_gan(), RECONSTRUCTION, lpips=toy_lpips())
    early, late = (stage.step(half_lit(4), Position(step, 0, fraction)) for step, fraction in ((0, 0.0), (3, 0.5)))
    assert set(early) == {"pixel error", "prior distance"}
    assert {"LPIPS", "discriminator", "R1"} < set(late)
    moved = {name.split(".")[0] for name in differing(stage.gan.state_dict(), tiny_gan().state_dict())}
    assert {"generator", "encoder", "discriminator"} <= moved


def test_measuring_the_latents_anew_leaves_the_encoders_guess_as_it_is():
    gan, real = tiny_gan(), half_lit(4)
    (stage,) = training_stages(gan, replace(RECONSTRUCTION, lr=0.2))
    for step in range(5):
        stage.step(real, Position(step, 0, 0.0))
    guess, spread = gan.encode(real), gan.latent_spread.item()
    stage.finish()
    assert gan.latent_spread.item() != pytest.approx(spread, rel=0.01)
    assert_close(gan.encode(real), guess)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    options = {"recipe": RECONSTRUCTION, "lpips": toy_lpips()}
    whole, _, _ = run(tmp_path / "whole", **options)
    with pytest.raises(Interrupted):
        run(tmp_path / "broken", progress=stop_after(6), **options)
    resumed, _, _ = run(tmp_path / "broken", gan=tiny_gan(seed=5), **options)
    assert differing(whole.state_dict(), resumed.state_dict()) == []
