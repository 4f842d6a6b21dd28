import pytest
import torch

from tests.kernels.operands import assert_rows_close, dense, everywhere, lm_dtype, on_gpu, widened
from vocable.kernels import plain

CAUSAL = {"taps": 3, "left": 2}


def check(fused, x, layer, *, extra=None, **options):
    if extra == "add":
        options["add"] = torch.randn(len(layer.weight), device=x.device)
    elif extra == "residual":
        dtype = torch.float32 if options.get("wide") else x.dtype
        options["residual"] = torch.randn(len(x), len(layer.weight), device=x.device).to(dtype)
    found = fused.linear(x, layer, **options)
    wanted = plain.linear(x.float(), widened(layer), **{k: widened(v) for k, v in options.items()})
    assert found.dtype == (torch.float32 if options.get("wide") else x.dtype)
    assert_rows_close(found, wanted, x.dtype)
    assert torch.equal(fused.linear(x, layer, **options), found)  # a race would move the result


def rows_between_nans(device, num_rows, width, dtype=torch.float16):
    x = torch.full((num_rows + 64, width), torch.nan, device=device, dtype=dtype)[32:-32]
    return x.normal_(0.5, 1.5)


@pytest.mark.parametrize(
    ("device", "rows", "inputs", "outputs", "layout", "options"),
    [
        *everywhere(70, 48, 160, {"norm": "layer"}, {"act": "silu"}),
        *everywhere(1030, 256, 18, {"norm": "layer"}, {"act": "gelu"}),
        *everywhere(700, 384, 18, {"norm": "rms"}, {}),
        *everywhere(37, 80, 48, {"norm": "output", **CAUSAL}, {"act": "mish", "extra": "add"}),
        *everywhere(70, 160, 64, {"taps": 4}, {"extra": "residual"}),
        *everywhere(5, 16, 18, {"taps": 7, "left": 9, "dilation": 3}, {"wide": True}),
        *everywhere(70, 48, 32, {}, {"act": "gelu_tanh"}),
        *on_gpu(128, 1024, 2048, {}, {"act": "gelu_tanh"}),
        *on_gpu(9001, 1024, 2048, {}, {"act": "gelu_tanh"}),
        *on_gpu(9001, 2048, 1024, {}, {}),
        *on_gpu(250, 256, 1536, {"norm": "layer"}, {}),
        *on_gpu(1024, 256, 1024, {"norm": "layer"}, {"act": "gelu"}),
        *on_gpu(4100, 256, 1536, {"norm": "layer"}, {}),
        *on_gpu(9001, 256, 1536, {"norm": "layer"}, {}),
        *on_gpu(250, 320, 256, {"norm": "output", **CAUSAL}, {"act": "mish", "extra": "add"}),
        *on_gpu(9001, 256, 256, {"norm": "output", **CAUSAL}, {"act": "mish", "extra": "residual"}),
        *on_gpu(2000, 512, 512, {"norm": "output"}, {}),
        *on_gpu(9001, 256, 80, {}, {"wide": True}),
        *on_gpu(4096, 80, 512, {"taps": 7, "left": 3}, {"wide": True}),
        *on_gpu(30001, 128, 128, {"taps": 7, "left": 3}, {"wide": True, "extra": "residual"}),
    ],
    indirect=["device"],
)
def test_linear(fused, device, rows, inputs, outputs, layout, options):
    layer = dense(device, inputs, outputs, **layout)
    check(fused, rows_between_nans(device, rows, inputs), layer, **options)


@pytest.mark.parametrize(
    ("device", "rows", "width", "hidden", "classes"),
    [
        *everywhere(3, 128, 160, 100),
        *on_gpu(1, 896, 4864, 6564),
        *on_gpu(200, 896, 4864, 6761),
        *on_gpu(3000, 896, 4864, 6564),
    ],
    indirect=["device"],
)
def test_language_model_layers(fused, device, rows, width, hidden, classes):
    dtype = lm_dtype(device)
    x = rows_between_nans(device, rows, width, dtype)
    check(fused, x, dense(device, width, classes, norm="rms", dtype=dtype), wide=True)
    check(fused, x, dense(device, width, 2 * hidden, norm="rms", dtype=dtype), act="swiglu")
    x = rows_between_nans(device, rows, hidden, dtype)
    check(fused, x, dense(device, hidden, width, dtype=dtype), extra="residual")


@pytest.mark.parametrize("extra", [None, "residual"])
@pytest.mark.parametrize("slices", [1, 2])
def test_a_product_in_parts(fused, device, monkeypatch, extra, slices):
    tile = fused.tiles.Tile(16, 32, 64, 4, 1, split=slices)
    monkeypatch.setattr(fused.tiles, "choose", lambda *_: tile)
    check(fused, rows_between_nans(device, 19, 160), dense(device, 160, 72), extra=extra)


def test_a_row_of_nans_stays_in_its_row(fused, device):
    x, layer = rows_between_nans(device, 70, 48), dense(device, 48, 160, norm="layer")
    x[33] = torch.nan
    spoilt = fused.linear(x, layer, act="silu").isnan().any(1)
    assert spoilt.nonzero().flatten().tolist() == [33]


@pytest.mark.parametrize("with_residual", [False, True])
@pytest.mark.parametrize(
    ("device", "rows", "width", "taps", "dilation"),
    [*everywhere(90, 48, 3, 5), *on_gpu(491_520, 64, 11, 5), *on_gpu(8000, 256, 7, 3)],
    indirect=["device"],
)
def test_snake_conv(fused, device, rows, width, taps, dilation, with_residual):
    layer = dense(device, width, width, taps, left=taps // 2 * dilation, dilation=dilation)
    x, live = rows_between_nans(device, rows, width), torch.rand(rows, device=device) < 0.8
    alpha = torch.logspace(-4, 1, width, device=device)
    residual = torch.randn(rows, width, device=device) if with_residual else None
    if with_residual:
        residual[~live] = torch.nan
    snaked, total = fused.snake_conv(x, layer, alpha, live, residual)
    wanted, wanted_total = plain.snake_conv(x.float(), widened(layer), alpha, live, residual)
    assert_rows_close(snaked, wanted)
    if with_residual:
        torch.testing.assert_close(total[live], wanted_total[live], atol=2e-4, rtol=1e-4)
    else:
        assert total is None
