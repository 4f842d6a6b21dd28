"""Modified beam search, at most one piece a step, for a whole batch at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vocable.models.transducer.network import BLANK, CONTEXT, Transducer

_HASH_FACTOR = 0x5851F42D4C957F2D


@torch.no_grad()
def search(network: Transducer, encoded: Tensor, lengths: Tensor, beam: int) -> list[list[int]]:
    """The likeliest pieces of each row of [batch, steps, width]. A beam of 1 is greedy search."""
    sounds, num_rows = network.from_encoder(encoded), len(encoded)
    scores = F.pad(sounds.new_zeros(num_rows, 1), (0, beam - 1), value=-torch.inf)
    contexts = lengths.new_full((num_rows, beam, CONTEXT), BLANK)
    hashes = lengths.new_zeros(num_rows, beam)  # of each hypothesis's pieces
    waiting = sounds.new_full((network.num_pieces,), -torch.inf)
    waiting[BLANK] = 0
    history = []
    for step, sound in enumerate(sounds.unbind(1)):
        logits = network.join(sound[:, None], network.from_predictor(network.predict(contexts)))
        moves = logits.log_softmax(2).where(step < lengths[:, None, None], waiting)
        scores, best = (scores[..., None] + moves).flatten(1).topk(beam)
        parents, pieces = best // network.num_pieces, best % network.num_pieces
        contexts, hashes = contexts.take_along_dim(parents[..., None], 1), hashes.gather(1, parents)
        longer = torch.cat([contexts[..., 1:], pieces[..., None]], 2)
        contexts = longer.where(pieces[..., None] != BLANK, contexts)
        hashes = (hashes * _HASH_FACTOR + pieces).where(pieces != BLANK, hashes)
        scores = _merged(scores, hashes)
        history.append((parents, pieces))
    place, found = scores.argmax(1, keepdim=True), []
    for parents, pieces in reversed(history):
        found.append(pieces.gather(1, place))
        place = parents.gather(1, place)
    return [[p for p in row if p != BLANK] for row in torch.cat(found[::-1], 1).tolist()]


def _merged(scores: Tensor, hashes: Tensor) -> Tensor:
    """Of equal hypotheses, the first takes the probability of all."""
    is_same = hashes[:, :, None] == hashes[:, None]
    sums = scores[:, None].where(is_same, -torch.inf).logsumexp(2)
    return sums.masked_fill(is_same.tril(-1).any(2), -torch.inf)
