import numpy as np
import torch

from outlens.training.batches import Batches

NUMBERED = np.arange(16, dtype=np.uint8).reshape(-1, 1, 1, 1).repeat(8, 2).repeat(8, 3)


def stream(images=NUMBERED, *, seed=0, resolution=8, **options):
    return Batches(images, resolution=resolution, seed=seed, device=torch.device("cpu"), **options)


def numbers(batch):
    return ((batch[:, 0, 0, 0] + 1) * 127.5).round().int().tolist()


def test_each_pass_shows_every_image_once_in_a_new_order():
    taken = numbers(stream().take(0, 32))
    assert sorted(taken[:16]) == sorted(taken[16:]) == list(range(16))
    assert taken[:16] != taken[16:]
    assert taken != numbers(stream(seed=1).take(0, 32))


def test_a_place_holds_one_image_however_it_is_reached():
    batches = stream()
    pieces = [batches.take(start, count) for start, count in ((0, 6), (6, 6), (12, 9), (21, 3))]
    assert numbers(torch.cat(pieces)) == numbers(stream().take(0, 24))
    assert numbers(stream().take(21, 3)) == numbers(pieces[-1])


def test_portions_do_not_overlap():
    first, second = (set(numbers(stream(portion=part).take(0, 40))) for part in ((0, 0.75), (0.75, 1)))
    assert (len(first), len(second), len(first | second)) == (12, 4, 16)


def test_a_read_only_memmap_is_resized(tmp_path):
    np.save(tmp_path / "images.npy", NUMBERED)
    batch = stream(np.load(tmp_path / "images.npy", mmap_mode="r"), resolution=4).take(0, 5)
    assert batch.shape == (5, 1, 4, 4)
    assert numbers(batch) == numbers(stream().take(0, 5))
