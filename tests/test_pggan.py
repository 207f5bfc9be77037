from dataclasses import replace

import pytest
import torch

from outlens.gans.pggan.networks import fade_images
from outlens.gans.pggan.plan import PAPER_CONFIG, PAPER_IMAGES, PAPER_RECIPE, SHORT_RECIPE
from outlens.gans.pggan.stages import scheduled_depth
from outlens.gans.registry import build_gan, training_stages
from outlens.training.stage import Position
from tests.support.simple_distribution import describe, trained

TINY = replace(PAPER_CONFIG, resolution=8, max_channels=8, latent_dim=4)
RECIPE = replace(SHORT_RECIPE, batch=4, lr=0.01)


def test_parameter_counts():
    gan = build_gan(PAPER_CONFIG)
    counts = [sum(p.numel() for p in net.parameters()) for net in (gan.generator, gan.critic, gan.encoder)]
    # Our encoder lacks the one input channel that holds the batch's deviation.
    assert counts == [22_485_765, 22_493_441, 22_492_928 - 512 * 9]


@pytest.mark.parametrize(
    ("kimg", "depth", "batch"),
    [(0, 0, 128), (599, 0, 128), (900, 0.5, 128), (1500, 1, 128), (3150, 2.25, 64), (4500, 3.5, 32), (6900, 4, 32)],
)
def test_the_papers_length_gives_the_papers_schedule(kimg, depth, batch):
    (stage,) = training_stages(build_gan(replace(TINY, resolution=64)), PAPER_RECIPE)
    fraction = kimg * 1000 / PAPER_IMAGES
    assert scheduled_depth(fraction, 4) == pytest.approx(depth)
    assert stage.batch_size(Position(0, 0, fraction)) == batch


@pytest.mark.parametrize(("steady", "fading"), [(1, 1 + 1e-6), (2, 2 - 1e-6)])
def test_a_fade_begins_and_ends_without_a_jump(steady, fading):
    torch.manual_seed(0)
    gan, images, z = build_gan(replace(TINY, resolution=16)), torch.randn(2, 1, 16, 16), torch.randn(2, 4)

    def outputs(depth):
        gan.depth.fill_(depth)
        return gan.synthesize(z), gan.encode(images), gan.critic(fade_images(images, depth), depth)

    torch.testing.assert_close(outputs(steady), outputs(fading), atol=1e-4, rtol=1e-4)


def test_a_fade_works_in_bf16_when_enlarging_is_in_fp32_as_on_cuda(monkeypatch):
    interpolate = torch.nn.functional.interpolate
    monkeypatch.setattr(torch.nn.functional, "interpolate", lambda x, **options: interpolate(x.float(), **options))
    generator, z = build_gan(TINY).generator, torch.randn(2, 4, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        assert generator(z, 0.5).dtype == torch.bfloat16


def test_adam_starts_afresh_with_each_phase():
    (stage,) = training_stages(build_gan(TINY), RECIPE)
    steps = []
    for fraction in (0.0, 0.1, 0.4, 0.5, 0.6, 0.9):
        stage.step(torch.randn(4, 1, 8, 8), Position(0, 0, fraction))
        steps.append(int(stage.optimizers["critic"].state[stage.gan.critic.out.weight]["step"]))
    assert steps == [1, 2, 1, 2, 3, 1]


def test_a_resume_during_growth_equals_an_unbroken_run(tmp_path):
    def interrupt(task, done, total):
        if done > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(TINY, RECIPE, tmp_path / "broken", 160, progress=interrupt)
    resumed, whole = (trained(TINY, RECIPE, tmp_path / name, 160).state_dict() for name in ("broken", "whole"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_it_learns_a_simple_distribution(tmp_path):
    gan = trained(TINY, RECIPE, tmp_path, 4800)
    strength, deviation, rest, _ = describe(gan)
    assert gan.depth == 1
    assert strength == pytest.approx(0.45, abs=0.15)
    assert deviation == pytest.approx(0.2, abs=0.1)
    assert rest < 0.2
    images = torch.randn(4, 1, 8, 8)
    torch.testing.assert_close(gan.encode(images)[:1], gan.encode(images[:1]))


def test_the_encoder_learns_to_invert_the_generator():
    torch.manual_seed(0)
    (stage,) = training_stages(build_gan(TINY), RECIPE.for_encoder_only())
    losses = [stage.step(torch.zeros(32, 1, 8, 8), Position(0, 0, 0.9))["encoder"].item() for _ in range(150)]
    assert sum(losses[-10:]) < 0.6 * sum(losses[:10])
