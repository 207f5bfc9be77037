import pytest
import torch

from outlens.errors import OutlensError, UsageError
from outlens.hardware import BatchLimit, autocast, channels_last, linear, pick_device, without_tf32


@pytest.mark.parametrize(("gpus", "expected"), [(0, "cpu"), (2, "cuda")])
def test_auto_takes_cuda_where_there_is_one(monkeypatch, gpus, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert pick_device("auto") == torch.device(expected)


@pytest.mark.parametrize("name", ["cuda:999", "gpu", "meta"])
def test_a_device_that_is_not_there_is_named(name):
    with pytest.raises(UsageError, match=name):
        pick_device(name)


@pytest.mark.parametrize(
    ("precision", "native", "dtype"),
    [("auto", False, "float32"), ("auto", True, "bfloat16"), ("fp32", True, "float32"), ("bf16", False, "bfloat16")],
)
def test_a_cpu_uses_bf16_when_asked_or_when_it_has_the_instructions(monkeypatch, precision, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    with autocast(torch.device("cpu"), precision):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == getattr(torch, dtype)


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_last_reaches_the_next_layer(channels):
    images = torch.randn(2, channels, 4, 4)
    assert torch.equal(channels_last(images), images)
    assert torch.conv2d(channels_last(images), torch.ones(5, channels, 1, 1)).stride(1) == 1


def fitting_in(room):
    def work(size):
        if size > room:
            raise torch.OutOfMemoryError
        return size

    return work


def test_the_batch_halves_until_it_fits_and_stays_there():
    limit = BatchLimit(32)
    assert limit.run(fitting_in(5)) == 4
    assert limit.run(fitting_in(99)) == 4


def test_no_room_for_one_image_is_a_sentence():
    with pytest.raises(OutlensError, match="even on one image"):
        BatchLimit(4).run(fitting_in(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_linear_takes_any_layout_and_ignores_autocast(dtype):
    x, weight, bias = (torch.randn(shape, dtype=dtype)[..., ::2] for shape in ((5, 12), (7, 12), (14,)))
    with torch.autocast("cpu"):
        found = linear(x, weight, bias)
    torch.testing.assert_close(found, x @ weight.T + bias)


@pytest.mark.parametrize(("device", "allowed"), [("cuda", False), ("cpu", True)])
def test_tf32_is_off_on_a_gpu_for_a_while(device, allowed):
    with without_tf32(torch.device(device)):
        assert (torch.backends.cudnn.enabled, torch.backends.cudnn.allow_tf32) == (True, allowed)
    assert torch.backends.cudnn.allow_tf32
