"""The vocoder's residual blocks: layer by layer, and in Hopper's kernel."""

import re

import pytest
import torch

from tests.kernels.operands import assert_rows_close, residuals, widened
from vocable.kernels import plain
from vocable.kernels.dense import Residuals, Unit


def rows_with_dead_nans(device, rows, width):
    x, live = torch.randn(rows, width, device=device), torch.rand(rows, device=device) < 0.95
    x[~live] = torch.nan
    return x, live


def check(operation, x, blocks, live):
    wide = Residuals([[Unit(*map(widened, unit)) for unit in block] for block in blocks.blocks])
    pairs = operation(x, blocks, live), plain.residual_blocks(x, wide, live)
    for found, wanted in zip(*pairs, strict=True):
        assert_rows_close(found[live], wanted[live])


def test_layer_by_layer(fused, device):
    x, live = rows_with_dead_nans(device, 40, 16)
    check(fused.residual_blocks, x, residuals(device, 16, [3, 5], dilations=(1, 3)), live)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_it_compiles_without_spills_or_serial_products(hopper, width):
    x = torch.empty(8192, width, device="meta")
    report = hopper.runtime.build(hopper.residual.choose(x, residuals("cpu", 16, [3]), None)).report
    assert re.findall(r"(\d+) bytes spill", report) == ["0", "0"]
    assert "Performance Loss" not in report


def test_what_does_not_fit_its_tile_is_left_to_triton(hopper):
    def is_chosen(rows, width, taps, dilation):
        blocks = residuals("cpu", 16, [taps], dilations=[dilation])
        return hopper.residual.choose(torch.empty(rows, width), blocks, None) is not None

    assert is_chosen(192, 64, 11, 5)
    others = (191, 64, 11, 5), (192, 48, 11, 5), (192, 64, 11, 6), (192, 64, 19, 1)
    assert not any(is_chosen(*case) for case in others)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("rows", "width", "taps"),
    [
        *[(192, 64, [11]), (100_003, 64, [3, 7, 11]), (365, 128, [17, 1])],
        *[(40_001, 128, [3, 7, 11]), (6144, 256, [7]), (20_001, 256, [3, 7, 11])],
    ],
    ids=str,
)
def test_on_hopper(ops, rows, width, taps, causal):
    x, live = rows_with_dead_nans("cuda", rows, width)
    blocks = residuals("cuda", width, taps, causal, (1, 3, 5) if max(taps) < 12 else (2, 3))
    check(ops.residual_blocks, x, blocks, live)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [64, 128, 256])
def test_a_row_depends_on_neither_its_place_nor_the_size_of_the_call(ops, width):
    x, live = rows_with_dead_nans("cuda", 8000, width)
    blocks, reach = residuals("cuda", width, [3, 11]), 60
    whole = torch.stack(ops.residual_blocks(x, blocks, live))
    for first, end in (77, 577), (1001, 7500):
        part = torch.stack(ops.residual_blocks(x[first:end], blocks, live[first:end]))
        inner = slice(first + reach, end - reach)
        assert torch.equal(part[:, reach:-reach][:, live[inner]], whole[:, inner][:, live[inner]])
