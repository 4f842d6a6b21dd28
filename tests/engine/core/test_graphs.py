"""What `GraphRunner` does with a kernel that fails, with a recording in place of CUDA's."""

from types import SimpleNamespace

import pytest
import torch

from vocable.engine.core.graphs import GraphRunner
from vocable.kernels import fallback, plain
from vocable.kernels.ops import OPERATIONS


class Card:
    """Like CUDA, it notes work during a capture, and does it at each replay."""

    def __init__(self):
        self.captured, self.num_replays = None, 0

    def do(self, work):
        work() if self.captured is None else self.captured.append(work)

    def new_graph(self):
        works = []

        def replay():
            self.num_replays += 1
            for work in works:
                work()

        return SimpleNamespace(
            capture_begin=lambda *_, **__: setattr(self, "captured", works),
            capture_end=lambda: setattr(self, "captured", None),
            replay=replay,
        )


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(("name", "is_captured"), [("linear", True), ("sample", False)])
def test_each_step_is_applied_once(monkeypatch, name, is_captured, warm, times):
    card = Card()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", card.new_graph)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    monkeypatch.setattr(fallback, "is_capturing", lambda: card.captured is not None)

    def kernel(x):
        card.do(lambda: x.add_(1))

    def broken(x):
        if len(x) == 4:
            raise fallback.KernelError("too large")
        kernel(x)

    fused = SimpleNamespace(__name__="fused", compile_ahead=lambda _: None)
    vars(fused).update(dict.fromkeys(OPERATIONS, kernel) | {name: broken})
    monkeypatch.setattr(plain, name, kernel)
    ops = fallback.WithFallback(fused)
    graphs = GraphRunner(ops)

    def step(x):
        ops.blend(x)
        getattr(ops, name)(x)
        return x

    def run(rows):
        before, size = card.num_replays, graphs.fit([2, 4], rows)
        assert graphs(step, torch.zeros(size.rows), times=times).unique().tolist() == [2 * times]
        return card.num_replays - before

    if warm:
        graphs.rehearse(lambda: run(1), 4)
    replays = [(run(2), run(4)) for _ in range(3)]
    assert replays[-1] == (times, times * is_captured)
    assert len(graphs) == 1 + is_captured
