"""Hopper's kernels for the flow, and how any of its kernels gives way."""

import re
from types import SimpleNamespace

import pytest
import torch

from tests.kernels import test_attention, test_block
from tests.kernels.members import SITES, lay_out, memory, pack
from tests.kernels.operands import assert_rows_close, dense, widened
from vocable.kernels import plain
from vocable.kernels.dense import Block, Opening
from vocable.kernels.fallback import KernelError
from vocable.kernels.packing import FULL, Site

MANY = 33_792  # rows in the largest batch


def site_on(device, heads):
    return Site(torch.ones(1, dtype=torch.int64, device=device), 1, SITES, 128 * heads)


@pytest.mark.parametrize("name", ["finish_block", "attention"])
def test_they_compile_without_spills_or_serial_products(hopper, name):
    def rows(width):
        return torch.empty(MANY, width, dtype=torch.float16, device="meta")

    if name == "attention":
        kernel = hopper.attention.choose(rows(1536), None, 8, 8, site=site_on("cpu", 8))
    else:
        sizes = (512, 256), (256, 1024), (1024, 256), (256, 1536)
        block = Block(*(dense("cpu", *size, norm="layer") for size in sizes))
        kernel = hopper.SPECIALISED[name].choose(rows(512), rows(256), block)
    report = hopper.runtime.build(kernel).report
    assert re.findall(r"(\d+) bytes spill", report) == ["0", "0"]
    assert "Performance Loss" not in report


def test_a_kernel_that_does_not_compile_says_why(hopper):
    with pytest.raises(KernelError, match="HEADS"):
        hopper.runtime.build(hopper.Kernel.of("attention", torch.float16))


def refuse(y):
    raise KernelError("cuLaunchKernelEx: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda y: y * 1.001, None),
        (lambda y: y.index_fill(0, torch.tensor([3]), 0), "differ"),
        (lambda y: y.index_fill(0, torch.tensor([3]), torch.nan), "differ"),
        (refuse, "OUT_OF_RESOURCES"),
    ],
    ids=["rounding", "one wrong row", "not a number", "no launch"],
)
def test_a_kernel_gives_way_if_it_fails_or_differs(hopper, monkeypatch, caplog, spoil, reason):
    calls = []
    module = SimpleNamespace(
        choose=lambda x, _: hopper.Kernel("any", ()) if len(x) > 4 else None,
        run=lambda _, *args: calls.append(args) or spoil(plain.linear(*args)),
        probe=lambda linear, x, layer: [linear(hopper.runtime.noise(x, 9), layer)],
    )
    monkeypatch.setattr(hopper, "SPECIALISED", {"linear": module})
    ops, x, layer = hopper.OnHopper(plain), torch.randn(8, 16), widened(dense("cpu", 16, 16))
    assert torch.equal(ops.linear(x[:4], layer), plain.linear(x[:4], layer))
    assert calls == []
    wanted = plain.linear(x, layer)
    for _ in range(2):
        assert torch.equal(ops.linear(x, layer), wanted if reason else spoil(wanted))
    assert len(calls) == (1 if reason else 3)  # it is probed once
    assert [reason in record.message for record in caplog.records] == [True] * bool(reason)
    assert ops.rejected == ({"linear"} if reason else set())


@pytest.mark.gpu
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("rows", [5100, 8448, 8449, 16_961, 25_344, MANY - 1, 40_000])
def test_finish_block(ops, rows, last):
    test_block.check(ops.finish_block, torch.device("cuda"), rows, 256, last)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("rows", "channels"), [(5100, 320), (MANY - 1, 256), (20_000, 512)])
def test_a_unit_of_convolutions(ops, rows, channels, dtype):
    def conv(inputs):
        return dense("cuda", inputs, 256, 3, norm="output", left=2, dtype=dtype)

    x, first = (torch.randn(rows, channels, device="cuda") + 1).to(dtype), conv(channels)
    for options in {"add": torch.randn(256, device="cuda")}, {}:
        y = ops.linear(x, first, act="mish", **options)
        assert_rows_close(y, plain.linear(x.float(), widened(first), act="mish", **options), dtype)
    shortcut = dense("cuda", channels, 256, dtype=dtype)
    opening = Opening(conv(256), shortcut, dense("cuda", 256, 1536, norm="layer", dtype=dtype))
    wanted = plain.open_blocks(y.float(), x.float(), Opening(*map(widened, opening)))
    for found, right in zip(ops.open_blocks(y, x, opening), wanted, strict=True):
        assert_rows_close(found, right, dtype)
    assert len(ops.verdicts) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("heads", [8, 16])
@pytest.mark.parametrize("seed", range(3))
def test_attention_with_pasts(ops, heads, seed):
    random, specs = torch.Generator().manual_seed(seed), [(1, FULL), (192, FULL), (2500, FULL)]

    def draw(low, high):
        return int(torch.randint(low, high, (), generator=random))

    for _ in range(30):
        length = draw(1, 700)
        pasts = tuple(memory("cuda", 50 * draw(1, 8), 128 * heads) for _ in range(draw(0, 3)))
        kept = 50 * draw(0, length // 50 + 1)
        keep = memory("cuda", kept, 128 * heads) if kept else None
        specs.append((length, 50, pasts, keep) if draw(0, 3) else (length, FULL))
    members, qkv = lay_out("cuda", specs, 192 * heads)
    test_attention.check(ops, qkv, members, (heads, heads), site_on("cuda", heads))


@pytest.mark.gpu
@pytest.mark.parametrize("rise", [-40, 3, 40])
def test_attention_whose_scores_rise_or_fall_along_the_keys(ops, rise):
    members, qkv = lay_out("cuda", [(1000, FULL), (1000, 50)], 1536)
    qkv[:, 0] = qkv[:, 0] * 0 + 8
    qkv[:, 512] = torch.arange(len(qkv), device="cuda") % 1002 * (rise / 128)  # for each tile
    test_attention.check(ops, qkv, members, (8, 8), site_on("cuda", 8))


@pytest.mark.gpu
def test_a_member_does_not_depend_on_its_neighbours(ops):
    members, qkv = lay_out("cuda", [(333, FULL), *[(500, 50)] * 20], 1536)
    alone, among = (
        ops.attention(qkv, pack(some, qkv.device), 8, 8, site=site_on("cuda", 8))[2:335]
        for some in (members[:1], members)
    )
    assert torch.equal(alone, among)
