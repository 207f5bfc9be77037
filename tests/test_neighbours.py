import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from outlens.scores.learned import neighbours
from outlens.scores.learned.neighbours import Neighbours, Search

LENGTH, SIDE = 6, 4


def learned(descriptors, patient, **design):
    """A search over descriptors as they are given, and the normals' cross-fitted differences."""
    search = Search(describe=lambda images, side: images, length=lambda *widths: LENGTH, stride=4, **design)
    score = Neighbours(search, size=4 * SIDE, channels=1, widths=(1, 1), normals=len(descriptors))
    shapes = [buffer.shape for buffer in score.buffers()]
    differences = score.learn(descriptors, patient, torch.Generator().manual_seed(0))
    assert [buffer.shape for buffer in score.buffers()] == shapes
    return score, differences


def descriptors_of(count, seed=0):
    return torch.randn(count, SIDE, SIDE, LENGTH, generator=torch.Generator().manual_seed(seed))


def search(score, descriptors):
    return score.compare(descriptors)


def brute_force(queries, bank, count):
    return torch.cdist(queries.flatten(0, -2), bank.flatten(0, -2)).sort().values[:, :count].mean(1)


@pytest.mark.parametrize(
    "design", [{"neighbours": 1}, {"neighbours": 3, "axes": LENGTH}, {"neighbours": 3, "relative": True}]
)
def test_distances_are_those_of_a_brute_force_search(design, monkeypatch):
    monkeypatch.setitem(neighbours._DISTANCES_AT_ONCE, "cpu", 1000)
    normal, new = descriptors_of(10), descriptors_of(3, seed=1)
    found = search(learned(normal, torch.arange(10), **design)[0], new)
    expected = brute_force(new, normal, design["neighbours"])
    if design.get("relative"):
        bank = normal.flatten(0, 2)
        nearest = torch.cdist(new.flatten(0, 2), bank).argsort(1)[:, : design["neighbours"]]
        expected /= (bank - bank.mean(0)).norm(dim=1)[nearest].mean(1)
    torch.testing.assert_close(found.flatten(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("patient", [torch.arange(70) % 7, (torch.arange(70) > 0).long()], ids=["seven", "two"])
def test_cross_fitting_searches_the_other_patients_alone(patient):
    normal = descriptors_of(70)
    _, differences = learned(normal, patient, neighbours=20)
    for own, whose, found in zip(normal, patient, differences, strict=True):
        torch.testing.assert_close(found.flatten(), brute_force(own, normal[patient != whose], 20))


def test_a_sampled_bank_by_region_never_offers_a_patient_their_own():
    patient = torch.arange(20) % 2
    normal = 0.01 * descriptors_of(20) + 10 * patient.view(-1, 1, 1, 1)
    _, differences = learned(normal, patient, neighbours=1, regions=2, bank=30)
    assert differences.min() > 20


def test_with_regions_a_normal_thing_in_the_wrong_place_is_found_there():
    normal = 0.01 * descriptors_of(30)
    normal[:, 0, 0] += 5
    moved = normal[:1].clone()
    moved[0, 3, 2] = moved[0, 0, 0]
    anywhere, in_place = (search(learned(normal, torch.arange(30), neighbours=1, regions=n)[0], moved) for n in (1, 2))
    assert anywhere.max() < 0.1
    assert (in_place[0] > 1).nonzero().tolist() == [[3, 2]]


def test_the_axes_that_are_kept_are_those_along_which_the_normals_vary():
    normal, new = (descriptors_of(30, seed) * torch.tensor([0, 1, 0, 0, 1, 0]) for seed in (0, 1))
    score, _ = learned(normal, torch.arange(30), neighbours=1, axes=2)
    torch.testing.assert_close(search(score, new).flatten(), brute_force(new, normal, 1), atol=1e-3, rtol=1e-3)


@given(st.sampled_from([7, 160, 1000, 4096]), st.integers(1, 7), st.integers(1, 5000), st.floats(0, 1))
def test_the_smallest_are_topk_s_despite_ties_and_masked_entries(length, count, levels, masked):
    rng = torch.Generator().manual_seed(0)
    values = torch.randint(levels, (5, length), generator=rng).float()
    values[torch.rand(5, length, generator=rng) < masked] = torch.inf
    found, which = neighbours.smallest(values, count)
    assert torch.equal(found.sort().values, values.sort().values[:, :count])
    assert torch.equal(values.gather(1, which), found)
    assert all(len(row.unique()) == count for row in which)
