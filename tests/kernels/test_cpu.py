"""The CPU's packed products against the plain ones."""

import pytest
import torch

from vocable.kernels import cpu, plain
from vocable.kernels.cpu import fp16, onednn
from vocable.kernels.dense import Dense, Norm
from vocable.models.networks import placements

CPU = torch.device("cpu")
needs_x86 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="needs an x86 processor with AVX2",
)


@pytest.fixture(autouse=True)
def pack_every_layer(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(fp16, "MIN_WEIGHTS", 0)
    monkeypatch.setattr(onednn, "MIN_LINEAR_WEIGHTS", 0)
    monkeypatch.setattr(onednn, "MIN_CONVOLUTION_SUMS", 0)


def build(weight, **options):
    return Dense.build(weight, torch.randn(len(weight)), CPU, torch.float32, **options)


@needs_x86
def test_the_default_is_packed_and_float32_is_not():
    assert [p.packer for p in placements(CPU, None)] == [fp16.pack, onednn.pack, onednn.pack]
    assert not any(p.packer for p in placements(CPU, torch.float32))


def test_a_packer_that_fails_or_is_wrong_is_not_used():
    def missing(layer):
        raise AttributeError("no such operator")

    assert not cpu.usable(missing)
    assert not cpu.usable(lambda layer: build(layer.weight.mT * 2, left=layer.left))


@needs_x86
@pytest.mark.parametrize("rows", [1, 2, 70])
@pytest.mark.parametrize(
    ("taps", "left", "dilation"), [(1, 0, 1), (3, 2, 1), (4, 0, 1), (4, 1, 1), (7, 9, 3)]
)
def test_onednn_equals_plain(rows, taps, left, dilation):
    norm = Norm(torch.randn(18), torch.randn(18), 1e-5)
    layer = build(torch.randn(18, 40, taps) / 8, left=left, dilation=dilation, output_norm=norm)
    x = torch.randn(rows, 80)[:, :40]
    torch.testing.assert_close(plain.linear(x, onednn.pack(layer)), plain.linear(x, layer))


@needs_x86
@pytest.mark.parametrize("rows", [1, 5, 200])
def test_fp16_rounds_nothing_but_the_weights(rows):
    layer, x = build(torch.randn(50, 600).half()), torch.randn(rows, 600)
    x[0, 7] = 1e6  # beyond float16
    torch.testing.assert_close(
        plain.linear(x, fp16.pack(layer)), plain.linear(x, layer), rtol=1e-5, atol=1e-3
    )


def test_fp16_leaves_weights_that_it_cannot_hold():
    layer = build(torch.full((4, 4), -1e5))
    assert fp16.pack(layer) is layer


@needs_x86
@pytest.mark.parametrize("pack", [fp16.pack, onednn.pack], ids=["fp16", "onednn"])
def test_a_row_does_not_depend_on_its_neighbours(pack):
    layer = pack(build(torch.randn(50, 200) / 14))
    x = torch.randn(40, 200) * torch.tensor([1, torch.nan, torch.inf, 1e6] * 10)[:, None]
    torch.testing.assert_close(plain.linear(x, layer)[4:5], plain.linear(x[4:5], layer))
