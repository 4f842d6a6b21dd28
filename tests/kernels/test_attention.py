import pytest
import torch

from tests.kernels.members import (
    SITES,
    TAIL_WIDTH,
    assert_same_memories,
    in_float32,
    lay_out,
    memory,
    pack,
)
from tests.kernels.operands import assert_rows_close, everywhere, lm_dtype, on_gpu, widened
from vocable.kernels import plain
from vocable.kernels.packing import FULL, Memory, Packing, Site

MANY = 1100  # rows, which is past the threshold where kernels change


def check(fused, qkv, members, heads, site=None, relative=None):
    twins, device = in_float32(members), qkv.device
    found = fused.attention(qkv, pack(members, device), *heads, site=site, relative=relative)
    relative = relative and tuple(map(widened, relative))
    wanted = plain.attention(qkv.float(), pack(twins, device), *heads, site=site, relative=relative)
    real = qkv[:, 0].isfinite()
    assert_rows_close(found[real], wanted[real], qkv.dtype)
    assert_same_memories(members, twins)


@pytest.mark.parametrize(
    ("device", "heads", "size", "rows"),
    [
        *everywhere((4, 2), 32, 0),
        ("cpu", (2, 1), 16, MANY),
        *on_gpu((14, 2), 64, 0),
        *on_gpu((14, 2), 64, MANY),
    ],
    indirect=["device"],
)
def test_causal_with_shared_keys(fused, device, heads, size, rows):
    width = (heads[0] + 2 * heads[1]) * size
    members, qkv = lay_out(device, [(1, 1), (64, 1), (150, 1)], width, rows, lm_dtype(device))
    check(fused, qkv, members, heads)


@pytest.mark.parametrize(
    ("device", "heads", "size", "rows", "longest"),
    [
        *everywhere((2, 2), 32, 0, 128),
        ("cpu", (2, 1), 16, MANY, 128),
        *on_gpu((8, 8), 64, 0, 500),
        *on_gpu((8, 8), 64, 9000, 801),
        *on_gpu((16, 16), 64, 0, 100),
        *on_gpu((16, 16), 64, 9000, 801),
    ],
    indirect=["device"],
)
def test_chunks_with_memory(fused, device, heads, size, rows, longest):
    kv_width = 2 * heads[1] * size
    specs = [
        (longest, FULL),
        (130, 50, (memory(device, 150, kv_width),)),
        (165, 50, (), memory(device, 100, kv_width)),
        (7, 50, (memory(device, 50, kv_width),)),
        (
            57,
            50,
            tuple(memory(device, n, kv_width) for n in (50, 150)),
            memory(device, 50, kv_width),
        ),
    ]
    members, qkv = lay_out(device, specs, heads[0] * size + kv_width, rows)
    site = Site(torch.ones(1, dtype=torch.int64, device=device), 1, SITES, kv_width)
    check(fused, qkv, members, heads, site)


def test_a_past_whose_steps_share_one_place(fused, device):
    keys_values, tails = memory(device, 50, 128)
    past = Memory(keys_values[1].expand_as(keys_values), tails)
    members, qkv = lay_out(device, [(70, 50, (past,))], 192)
    site = Site(torch.full((1,), 2, device=device), 1, SITES, 128)
    packing = Packing.build(members, 2, device, step=2)
    found, wanted = (ops.attention(qkv, packing, 2, 2, site=site)[2:72] for ops in (fused, plain))
    assert_rows_close(found, wanted.float())


@pytest.mark.parametrize(
    ("device", "heads", "size", "lengths"),
    [
        *everywhere(2, 32, (131, 70)),
        *on_gpu(8, 64, (300, 175)),
        *on_gpu(8, 64, (1201, 640)),
    ],
    indirect=["device"],
)
def test_relative_positions(fused, device, heads, size, lengths):
    width = heads * size
    members, qkv = lay_out(device, list(zip(lengths, (FULL, 25), strict=True)), 3 * width)
    table = torch.full((2 * lengths[0] + 400, width), torch.nan, device=device).half()[200:-200]
    relative = table.normal_(), torch.randn(width, device=device)
    check(fused, qkv * 0.5, members, (heads, heads), relative=relative)


@pytest.mark.parametrize("channels", [48, TAIL_WIDTH])
@pytest.mark.parametrize("rows", [2, 32])
def test_carry_context(fused, device, channels, rows):
    past, later, keep, more = (memory(device, n, 16, rows) for n in (50, 50, 100, 50))
    specs = [(70, FULL), (9, 50, (past,)), (130, 50, (), keep), (60, 50, (past, later), more)]
    members, x = lay_out(device, specs, channels, context_rows=rows)
    twins, wanted = in_float32(members), x.float()
    site = Site(torch.ones(1, dtype=torch.int64, device=device), 1, SITES, TAIL_WIDTH, rows)
    fused.carry_context(x, pack(members, device), site)
    plain.carry_context(wanted, pack(twins, device), site)
    torch.testing.assert_close(x.float(), wanted, atol=0, rtol=0, equal_nan=True)
    assert_same_memories(members, twins)
