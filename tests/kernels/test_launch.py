import pytest
import torch

from tests.kernels.operands import assert_rows_close, dense, widened
from vocable.kernels import plain

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda")


def test_compile_ahead_compiles_and_runs_nothing(fused, monkeypatch):
    import triton

    qkv, rotary = torch.ones(1, 48, device=CUDA), torch.ones(1, 16, device=CUDA)
    index, cache = torch.zeros(1, dtype=torch.int64, device=CUDA), qkv.new_zeros(1, 32).half()

    def work():
        fused.rotate_and_store(qkv, rotary, index, index, cache)
        for count in 2, 5:  # variants that differ only in a tuple's length
            fused.blend([qkv] * count, 0.1, index == 0, torch.float16)

    fused.compile_ahead(work)
    assert not cache.any()
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: pytest.fail("compiled"))
    work()
    assert cache.any()


def test_overlapped_launches_wait_for_their_inputs(fused):
    layer, x = dense(CUDA, 256, 256, norm="layer"), torch.randn(100, 256, device=CUDA).half()

    def chain(after_each=lambda: None):
        y = x
        for _ in range(50):
            y = fused.linear(y, layer)
            after_each()
        return y

    assert_rows_close(fused.linear(x, layer), plain.linear(x.float(), widened(layer)))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = chain()
    for _ in range(5):
        x.normal_()
        graph.replay()
        assert torch.equal(found, chain(torch.cuda.synchronize))
