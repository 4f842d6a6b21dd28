import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.kernels.breaking import break_kernel, forget_failures, warned_of
from tests.kernels.operands import assert_rows_close, dense, residuals, widened
from tests.kernels.test_exact import gated_layer
from tests.kernels.test_refine import problem
from vocable.kernels import plain
from vocable.kernels.decoding import Counter, Slots
from vocable.kernels.dense import Block, Branch, Norm, Opening
from vocable.kernels.fallback import WithFallback
from vocable.kernels.ops import OPERATIONS
from vocable.kernels.packing import Member, Packing, Site
from vocable.kernels.spectrum import Spectrum

KERNELS = {
    "analyse": "waves._analyse",
    "attention": "attention._attention",
    "blend": "elementwise._activate",
    "carry_context": "attention._carry_context",
    "exact_attention": "exact._attention",
    "exact_conv": "exact._conv",
    "exact_gated": "exact._gate",
    "exact_linear": "exact._linear",
    "finish_block": "linear._linear",
    "grouped_conv": "dit._grouped_conv",
    "linear": "linear._linear",
    "mix_sines": "waves._mix_sines",
    "modulate": "dit._modulate",
    "open_blocks": "linear._linear",
    "paged_attention": "paged._paged_attention",
    "refine": "refine._refine",
    "residual_blocks": "linear._linear",
    "rotate_and_store": "paged._rotate_and_store",
    "rotate_first_head": "dit._rotate_first_head",
    "sample": "sampler._sample",
    "snake": "elementwise._activate",
    "snake_conv": "linear._linear",
    "synthesise": "waves._synthesise",
}


@pytest.fixture
def ops(fused, monkeypatch):
    forget_failures(monkeypatch)
    return WithFallback(fused)


def operands(name, device):
    def noise(*shape):
        return torch.randn(shape, device=device)

    x, layer, live = noise(8, 48).half(), dense(device, 48, 48), noise(8) > 0
    packing, zero = Packing.build([Member(2, 6)], 1, device), noise(1).long() * 0
    state = Slots.empty(1, 20, device)
    state.counters[:, [Counter.LIVE, Counter.MAX_TOKENS, Counter.TOP_K]] = 9
    paged, three = (noise(1, 48), noise(1, 16), zero), zero[None] + 3
    spectrum, rows = Spectrum(16, 4, device), noise(64) < 9
    return {
        "analyse": (noise(8, 32), spectrum, rows[:8], rows, torch.float16),
        "attention": (x, packing, 1, 1),
        "blend": ([x.float()], 0.1, live, torch.float16),
        "carry_context": (x, packing, Site(zero, 0, 1, 48, 2)),
        "exact_attention": (noise(1, 4, 16), noise(1, 4, 48), three, noise(4, 2, 16), noise(3, 16)),
        "exact_conv": (noise(1, 4, 4, 16), noise(16, 144), noise(16), 1, three, None),
        "exact_gated": (noise(1, 100, 64), three, [gated_layer(device, 32)], 1),
        "exact_linear": (x.float(), noise(16, 48), noise(16)),
        "finish_block": (x, x, Block(layer, layer, layer, layer)),
        "grouped_conv": (x, dense(device, 16, 48, 3), noise(48), packing, Site(zero, 0, 1, 48, 2)),
        "linear": (x, layer),
        "mix_sines": (noise(8, 3, 9), noise(9), noise(32)),
        "modulate": (x.float(), [Branch(x, noise(48))], Norm(noise(48), noise(48), 1e-6), True),
        "open_blocks": (x, x, Opening(layer, layer, layer)),
        "paged_attention": (*paged, zero[None], noise(32, 32).half()),
        "refine": (*problem(device, 2, 2, 16), 1),
        "residual_blocks": (x.float(), residuals(device, 48, [3]), live),
        "rotate_and_store": (*paged, zero, noise(32, 32).half()),
        "rotate_first_head": (x, noise(6, 16), packing),
        "sample": (noise(1, 20), state, zero, 20),
        "snake": (x.float(), noise(48), live, torch.float16),
        "snake_conv": (x, layer, noise(48), live),
        "synthesise": (noise(64, 18), spectrum, rows),
    }[name]


# `decode_layers` has no Triton kernel: the operations that it calls give way one by one.
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "decode_layers"])
def test_the_twin_runs_once_for_each_call(ops, device, monkeypatch, caplog, name):
    failed = break_kernel(monkeypatch, KERNELS[name])
    ours = operands(name, device)
    theirs = copy.deepcopy(ours)
    for _ in range(2):
        found = getattr(ops, name)(*ours), ours  # some write to their arguments
        wanted = getattr(plain, name)(*theirs), theirs
        for a, b in zip(tree_leaves(found), tree_leaves(wanted), strict=True):
            assert not isinstance(a, torch.Tensor) or torch.equal(a, b)
    assert (warned_of(caplog), len(failed)) == ([name], 1)
    assert "OutOfResources: out of resource: shared memory" in caplog.text


def test_other_shapes_keep_their_kernel(ops, fused, device, monkeypatch):
    failed = break_kernel(monkeypatch, "linear._linear", lambda x, *_: len(x) > 16)
    x, layer = torch.randn(40, 48, device=device).half(), dense(device, 48, 48)
    for rows in 40, 39:  # these share a tile
        assert torch.equal(ops.linear(x[:rows], layer), plain.linear(x[:rows], layer))
    monkeypatch.setattr(plain, "linear", lambda *_: pytest.fail("the twin ran"))
    assert torch.equal(ops.linear(x[:8], layer), fused.linear(x[:8], layer))
    assert len(failed) == 1


def test_no_twin_runs_while_compiling_ahead(ops, device, monkeypatch):
    break_kernel(monkeypatch, "sampler._sample")
    _, state, *_ = arguments = operands("sample", device)
    for count in 0, 1:  # before and after the failure is known
        ops.compile_ahead(lambda: ops.sample(*arguments))
        assert state.counters[0, Counter.COUNT] == count
        ops.sample(*arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tile", "error"),
    [((48, 32, 64, 4, 2), "Compilation"), ((64, 64, 256, 4, 8), "OutOfResources")],
)
def test_tritons_own_errors_fall_back(ops, fused, monkeypatch, caplog, tile, error):
    monkeypatch.setattr(fused.tiles, "choose", lambda *_: fused.tiles.Tile(*tile))
    x, layer = torch.randn(64, 4096, device="cuda").half(), dense("cuda", 4096, 64)
    ops.compile_ahead(lambda: ops.linear(x, layer))
    for _ in range(2):
        assert torch.equal(ops.linear(x, layer), plain.linear(x, layer))
    assert (warned_of(caplog), error in caplog.text) == (["linear"], True)


def test_a_wide_plain_product_has_float32s_range_like_its_twin():
    x, layer = torch.full((4, 64), 6e4).half(), dense("cpu", 64, 64)
    wanted = plain.linear(x.float(), widened(layer))
    assert wanted.abs().max() > torch.finfo(torch.float16).max
    assert_rows_close(plain.linear(x, layer, wide=True), wanted)


def test_the_plain_search_cuts_up_a_block_meant_for_its_twin(monkeypatch):
    arguments = *problem("cpu", 20, 2, 16), 1
    wanted, sizes = plain.refine(*arguments), []
    module = plain.refine.__globals__
    one_pass = module["_one_pass"]
    monkeypatch.setitem(module, "PLAIN_BLOCK_COSTS", 8 * 32)
    monkeypatch.setitem(module, "_one_pass", lambda *a: sizes.append(len(a[0])) or one_pass(*a))
    assert torch.equal(plain.refine(*arguments), wanted)
    assert sizes == [8, 8, 4]
