"""The transducer losses against a sum over every path, written out."""

from itertools import combinations_with_replacement

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vocable.models.transducer.pruned_loss import (
    Targets,
    choose_windows,
    pruned_paths,
    simple_paths,
)

PIECES = 6
SIZES = st.lists(st.tuples(st.integers(0, 4), st.integers(1, 5)), min_size=1, max_size=3)
SEEDS = st.integers(0, 999)


def problem(sizes, seed, device="cpu"):
    """Rows of (labels, steps), and logits for the sound and the words."""
    torch.manual_seed(seed)
    num_labels, num_steps = torch.tensor(sizes).T.to(device)
    height, length = int(num_labels.max()), int(num_steps.max())
    labels = torch.randint(1, PIECES, (len(sizes), height)).to(device)
    sound, words = (3 * torch.randn(len(sizes), n, PIECES).double() for n in (length, height + 1))
    logits = (one.to(device).requires_grad_() for one in (sound, words))
    return Targets(labels, num_labels, num_steps), *logits


def enumerated(moves, targets, windows=None):
    """Losses from log probabilities [batch, steps, labels + 1, pieces]."""
    losses = []
    for row, (labels, num_labels, num_steps) in enumerate(zip(*targets[:3], strict=True)):
        scores = []
        for times in combinations_with_replacement(range(num_steps), int(num_labels)):
            path = [(t, u, labels[u]) for u, t in enumerate(times)]
            path += [(t, sum(time <= t for time in times), 0) for t in range(num_steps)]
            if windows is None or all(u in windows[row, t] for t, u, _ in path):
                scores.append(sum(moves[row, t, u, piece] for t, u, piece in path))
        losses.append(-torch.stack(scores).logsumexp(0))
    return torch.stack(losses)


def assert_same(found, expected, inputs):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-8)
    weights = torch.arange(1.0, len(found) + 1, device=found.device)
    slopes = (
        torch.autograd.grad((loss * weights).sum(), inputs, retain_graph=True)
        for loss in (found, expected)
    )
    torch.testing.assert_close(*slopes, rtol=0, atol=1e-8)


def check_pruned(sizes, seed, width, device="cpu"):
    targets, sound, words = problem(sizes, seed, device)
    windows = choose_windows(simple_paths(sound, words, targets, 0.25), targets, width)
    logits = 4 * (sound[:, :, None] + words[:, None]).tanh()
    found = pruned_paths(logits.take_along_dim(windows[..., None], 2), windows, targets)
    is_pruned = width <= targets.labels.shape[1]
    expected = enumerated(logits.log_softmax(3), targets, windows if is_pruned else None)
    assert_same(found.loss, expected, (sound, words))


@given(SIZES, SEEDS, st.sampled_from([0, 0.25]))
def test_the_simple_loss_sums_every_path(sizes, seed, share):
    targets, sound, words = problem(sizes, seed)
    together = (sound[:, :, None] + words[:, None]).log_softmax(3)
    moves = (1 - share) * together + share * words[:, None].log_softmax(3)
    found = simple_paths(sound, words, targets, share)
    assert_same(found.loss, enumerated(moves, targets), (sound, words))


@given(SIZES, SEEDS)
def test_with_nothing_pruned_the_loss_is_the_full_one(sizes, seed):
    check_pruned(sizes, seed, 5)


@given(SIZES, SEEDS, st.integers(2, 3))
def test_the_pruned_loss_sums_the_paths_within_its_windows(sizes, seed, width):
    check_pruned([(min(u, t * (width - 1)), t) for u, t in sizes], seed, width)


@pytest.mark.gpu
def test_the_losses_on_a_gpu():
    check_pruned([(4, 5), (0, 2), (2, 3)], 0, 3, "cuda")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(10, 60)), min_size=1, max_size=4), SEEDS)
def test_a_path_always_runs_through_the_windows(sizes, seed):
    targets, sound, words = problem(sizes, seed)
    windows = choose_windows(simple_paths(sound.float(), words.float(), targets, 0.25), targets, 5)
    assert 0 <= windows.min() <= windows.max() <= targets.labels.shape[1]
    for own, (num_labels, num_steps) in zip(windows, sizes, strict=True):
        assert (own[0, 0], num_labels in own[num_steps - 1]) == (0, True)
        assert set(own[:num_steps, 0].diff().tolist()) <= set(range(5))


def test_windows_follow_a_sharp_alignment():
    labels, times = torch.tensor([[1, 2, 3, 4, 5] * 2]), [2, 3, 4, 5, 6, 20, 22, 24, 26, 28]
    sound, words = torch.zeros(1, 30, PIECES), torch.zeros(1, 11, PIECES)
    sound[..., 0], sound[0, times, labels[0]] = 20, 20
    targets = Targets(labels, torch.tensor([10]), torch.tensor([30]))
    windows = choose_windows(simple_paths(sound, words, targets, 0), targets, 3)
    assert all({u, u + 1} <= {*windows[0, t].tolist()} for u, t in enumerate(times))


def test_guidance_draws_labels_to_an_even_spread():
    sound, words = torch.zeros(2, 60, PIECES), torch.zeros(2, 4, PIECES)
    sound[:, :3, 1] = 1  # a leaning towards the first steps
    targets = Targets(torch.ones(2, 3).long(), torch.tensor([3, 2]), torch.tensor([60, 40]), 1)
    times = simple_paths(sound, words, targets, 0).label_shares @ torch.arange(0.5, 60)
    torch.testing.assert_close(times, torch.tensor([[10.0, 30, 50], [10, 30, 0]]), rtol=0, atol=2.5)
