import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vocable.models.voice.batching import in_batches
from vocable.models.voice.windows import in_windows


@given(st.lists(st.integers(0, 150)))
def test_batches_are_bounded_and_results_keep_their_order(sizes):
    def run(group):
        assert len(group) == 1 or len(group) * max(group) <= 100
        return [-size for size in group]

    assert in_batches(run, sizes, int, 100) == [-size for size in sizes]


def test_items_that_fit_share_a_batch():
    assert in_batches(lambda group: [len(group)] * len(group), [20, 90, 25], int, 100) == [2, 1, 2]


@pytest.mark.parametrize(
    ("num_frames", "tokens_by_window_start"),
    [
        (1, {0: 1}),
        (3000, {0: 750}),
        (3001, {0: 700, 2600: 51}),
        (5201, {0: 700, 2600: 601}),
        (5600, {0: 700, 2600: 700}),
        (5601, {0: 700, 2600: 650, 5200: 51}),
    ],
)
def test_windows_give_every_token_once(num_frames, tokens_by_window_start):
    def run(windows):
        return [torch.stack([w[::4], w[:1].expand_as(w[::4])], 1) for w in windows]

    _, joined = in_windows(run, [torch.arange(7), torch.arange(num_frames)])
    assert joined[:, 0].tolist() == list(range(0, num_frames, 4))
    starts, counts = joined[:, 1].unique(return_counts=True)
    assert dict(zip(starts.tolist(), counts.tolist(), strict=True)) == tokens_by_window_start
