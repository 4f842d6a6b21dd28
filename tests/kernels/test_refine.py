import itertools

import pytest
import torch

from vocable.kernels import plain
from vocable.kernels.search import widths


def problem(device, num_frames, num_codebooks, size):
    """A start, the costs as a strided view, and float16 pairs, for random frames and centres."""
    random = torch.Generator().manual_seed(num_codebooks)
    centres = torch.randn(num_codebooks * size, 24, generator=random)
    x = torch.randn(num_frames, 24, generator=random) * num_codebooks**0.5
    owners = torch.arange(len(centres)) // size
    pairs = (2 * centres @ centres.T * (owners[:, None] != owners)).half()
    costs = (centres.square().sum(1) - 2 * x @ centres.T).to(device).repeat(1, 2)
    start = torch.randint(size, (num_frames, num_codebooks), generator=random)
    return start.to(device), costs.view(num_frames, 2, -1, size)[:, 1], pairs.to(device)


def test_widths():
    assert widths(1, 256) == [1]
    assert widths(8, 256) == [16, 16, 32, 1]
    assert widths(32, 256) == [16, 16, 32, 32, 64, 1]
    assert widths(64, 16) == [8, 8, 16, 16, 32, 32, 1]


def test_a_pass_takes_the_best_pair_of_two_short_lists():
    start, costs, pairs = problem("cpu", 20, 2, 16)
    found = plain.refine(start, costs, pairs, 1)
    for (i, j), (first, second), entries in zip(start, costs, found.tolist(), strict=True):
        both = pairs[:16, 16:].float()
        lists = (first + both[:, j]).argsort()[:8], (second + both[i]).argsort()[:8]
        totals = first[:, None] + second + both
        assert entries == list(min(itertools.product(*lists), key=lambda pair: totals[pair]))


@pytest.mark.parametrize(
    ("num_frames", "num_codebooks", "size", "passes"),
    [(2, 1, 256, 2), (3, 2, 16, 5), (2, 2, 256, 0), (1, 8, 256, 1), (1, 16, 16, 1)],
)
def test_twins_agree(fused, device, num_frames, num_codebooks, size, passes):
    start, costs, pairs = problem(device, num_frames, num_codebooks, size)
    before = start.clone()
    found = fused.refine(start, costs, pairs, passes)
    assert torch.equal(found, plain.refine(start, costs, pairs, passes))
    assert torch.equal(start, before)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [0.0, float("nan"), float("inf")])
def test_ties_and_bad_numbers_give_real_entries(fused, device, value):
    start, costs, pairs = problem(device, 1, 4, 16)
    for ops in plain, fused:
        found = ops.refine(start, torch.full_like(costs, value), pairs * 0, 1)
        assert ((found >= 0) & (found < 16)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("num_bytes", [1, 2, 4, 8, 16, 32])
@pytest.mark.parametrize(("per_byte", "size"), [(1, 256), (2, 16)])
def test_twins_agree_at_every_size(fused, num_bytes, per_byte, size):
    operands = problem("cuda", 1000, num_bytes * per_byte, size)
    found = fused.refine(*operands, 3)
    assert (found == plain.refine(*operands, 3)).all(1).float().mean() > 0.95  # near ties differ
    assert torch.equal(found, fused.refine(*operands, 3))
