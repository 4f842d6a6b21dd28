from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import torch

from vocable.models.transducer.conformer import Shape, subsampled
from vocable.models.transducer.network import Transducer
from vocable.models.transducer.search import search

pytestmark = pytest.mark.parametrize("seed", range(6))


@pytest.fixture
def network(seed):
    torch.manual_seed(seed)
    network = Transducer(Shape(16, 2, 2, 32, 7, 8), 3).eval().requires_grad_(False)
    network.to_logits.weight *= 3
    return network


def next_moves(network, step, pieces):
    words = network.from_predictor(network.predict(torch.tensor([0, 0, *pieces][-2:])))
    return network.join(network.from_encoder(step), words).log_softmax(0).tolist()


def one_at_a_time(network, steps, beam):
    kept = {(): 0.0}
    for step in steps:
        grown = [
            (score + move, (*pieces, piece) if piece else pieces)
            for pieces, score in kept.items()
            for piece, move in enumerate(next_moves(network, step, pieces))
        ]
        kept = defaultdict(lambda: -np.inf)
        for score, pieces in sorted(grown, reverse=True)[:beam]:
            kept[pieces] = np.logaddexp(kept[pieces], score)
    return list(max(kept, key=kept.get))


@pytest.mark.parametrize("beam", [1, 2, 4])
def test_a_batch_gives_what_each_row_does_alone(network, beam):
    encoded, lengths = torch.randn(4, 20, 16), torch.tensor([20, 1, 7, 13])
    expected = [one_at_a_time(network, e[:n], beam) for e, n in zip(encoded, lengths, strict=True)]
    assert search(network, encoded, lengths, beam) == expected


def test_a_wide_beam_finds_the_text_whose_paths_sum_highest(network):
    encoded, totals = torch.randn(1, 4, 16), defaultdict(float)
    for path in product(range(3), repeat=4):
        pieces, score = (), 0.0
        for step, piece in zip(encoded[0], path, strict=True):
            score += next_moves(network, step, pieces)[piece]
            pieces += (piece,) * bool(piece)
        totals[pieces] += np.exp(score)
    assert search(network, encoded, torch.tensor([4]), 64) == [list(max(totals, key=totals.get))]


def test_the_encoder_ignores_padding(network, seed):
    features, count = torch.randn(2, 90, 80), 7 + 9 * seed
    lengths = subsampled(torch.tensor([count, 90]))
    alone = network.encoder(features[:1, :count], lengths[:1])
    for own, batched in zip(alone, network.encoder(features, lengths), strict=True):
        torch.testing.assert_close(batched[:1, : lengths[0]], own, rtol=0, atol=1e-5)
