from dataclasses import replace

import pytest
import torch

from outlens.errors import UsageError
from outlens.fitting.plan import make_plan
from outlens.fitting.sizing import estimate
from outlens.items.survey import Survey
from outlens.presets import PRESETS, general_preset
from outlens.settings import FitOptions
from outlens.training.budget import Budget

PAPERS = ["s2-anogan", "f-anogan", "pg-anogan", "stylegan2-ct"]
IMAGES = Survey(kinds={"image": 100}, side=96, channels=3, modality=None, hounsfield=False, value_range=None, mpp=None)


def plan(name, survey=IMAGES, **options):
    return make_plan(PRESETS[name], FitOptions(**options), survey, torch.device("cpu"), None)


@pytest.mark.parametrize("name", PAPERS)
def test_without_a_budget_a_paper_runs_at_full_size(name):
    found = plan(name)
    assert (found.settings, found.budget) == (PRESETS[name].settings, PRESETS[name].length)
    assert all("FFHQ" in departure or "FID" in departure for departure in found.departures)


@pytest.mark.parametrize("name", PAPERS)
def test_a_budget_narrows_the_networks_and_says_how(name):
    plans = [plan(name, budget=Budget(images=count)) for count in (1000, 200_000, 30_000_000)]
    widths = [found.settings.gan.channel_base for found in plans]
    assert widths[0] < widths[1] < widths[2]
    assert plans[2].settings.gan == PRESETS[name].settings.gan
    assert plans[0].settings.projector == "encoder"
    assert f"The channel base is {widths[0]}, not {widths[2]}." in plans[0].departures


def test_a_short_run_keeps_its_last_snapshot():
    short, long = (plan("stylegan2-ct", budget=Budget(images=count)) for count in (20_000, 200_000))
    assert (short.snapshots, long.snapshots) == (False, True)
    assert any("last snapshot" in departure for departure in short.departures)


def test_training_by_reconstruction_is_a_stated_departure():
    plans = (plan("s2-anogan", budget=Budget(images=count)) for count in (20_000, 200_000))
    assert [any("redraw" in departure for departure in found.departures) for found in plans] == [True, False]


def test_the_users_choices_win():
    found = plan("stylegan2-ct", budget=Budget(seconds=60), size=128, window=(60, 200), projector="refine", mpp=0.97)
    assert (found.preprocessing.size, found.settings.gan.resolution, found.settings.projector) == (128, 128, "refine")
    assert (found.preprocessing.mpp, found.preprocessing.tile) == (0.97, 96)
    assert "The window is 60/200, not 50/350." in found.departures


@pytest.mark.parametrize(
    ("survey", "options", "named"),
    [
        (replace(IMAGES, hounsfield=True), {}, "--window"),
        (replace(IMAGES, kinds={"slide": 2}), {}, "--mpp"),
        (IMAGES, {"size": 96}, "--size"),
        (IMAGES, {"size": 4}, "--size"),
        (IMAGES, {"window": (40, 0)}, "--window"),
        (IMAGES, {"mpp": float("nan")}, "--mpp"),
        (IMAGES, {"false_alarm_rate": 5}, "false-alarm rate"),
        (IMAGES, {"calibrate_only": True}, "--start-from"),
        (IMAGES, {"projector": "fast"}, "projector"),
    ],
)
def test_a_missing_or_wrong_option_is_named(survey, options, named):
    with pytest.raises(UsageError, match=named):
        plan("s2-anogan", survey, **options)


@pytest.mark.parametrize(("size", "took"), [(128, "20 minutes"), (64, "5 minutes")])
def test_the_restorers_time_grows_with_its_pixels(size, took, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    settings = PRESETS["general-grey"].settings
    settings = replace(settings, gan=replace(settings.gan, resolution=size))
    assert took in estimate(settings, Budget(images=72_000), torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [("pathology", {"size": 100}, "--size"), ("f-anogan", {"backbone": "x"}, "--backbone")],
)
def test_an_option_that_the_preset_cannot_take_is_named(name, options, named):
    with pytest.raises(UsageError, match=named):
        plan(name, **options)


def test_fast_allows_bf16_compiles_on_a_gpu_alone_and_is_a_departure():
    options = FitOptions(fast=True, micro_batch=2)
    cpu, gpu = (make_plan(PRESETS["s2-anogan"], options, IMAGES, torch.device(name), None) for name in ("cpu", "cuda"))
    assert cpu.settings.recipe == replace(PRESETS["s2-anogan"].settings.recipe, micro_batch=2, precision="auto")
    assert gpu.settings.recipe == replace(cpu.settings.recipe, compile=True)
    assert "The precision is auto, not fp32." in gpu.departures


def test_cross_sections_get_the_body_preset_but_are_not_taken_for_ct():
    grey = replace(IMAGES, channels=1)
    slices = replace(grey, cross_sections=True)
    assert general_preset(grey, windowed=False) is PRESETS["general-grey"]
    assert general_preset(slices, windowed=False) is PRESETS["general-body"]
    assert [plan(name, slices).preprocessing.expected_modality for name in ("general-body", "liver-ct")] == [None, "CT"]


def test_the_plan_says_if_only_the_body_is_judged():
    assert ["outside the body" in plan(name).describe() for name in ("general-body", "general-grey")] == [True, False]
