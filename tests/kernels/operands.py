"""Random operands, and comparison with a plain operation's float32 result."""

from dataclasses import replace

import pytest
import torch

from vocable.kernels.dense import Dense, Norm, Residuals, Unit

TOLERANCE = {torch.float16: 2e-3, torch.bfloat16: 1.2e-2}


def everywhere(*values):
    """A case for the interpreter and for the GPU, if `device` is parametrised indirectly."""
    return [pytest.param("cpu", *values), *on_gpu(*values)]


def on_gpu(*values):
    return [pytest.param("cuda", *values, marks=pytest.mark.gpu)]


def lm_dtype(device):
    """The interpreter cannot multiply bfloat16."""
    return torch.bfloat16 if device.type == "cuda" else torch.float16


def dense(device, inputs, outputs, taps=1, *, norm=None, dtype=torch.float16, **options):
    def gain_and_shift(width):
        return Norm(torch.rand(width) + 0.5, None if norm == "rms" else torch.randn(width), 1e-5)

    if norm == "output":
        options["output_norm"] = gain_and_shift(outputs)
    elif norm:
        options["input_norm"] = gain_and_shift(inputs)
    weight = torch.randn(outputs, inputs, taps).squeeze(2) * (inputs * taps) ** -0.5
    return Dense.build(weight, torch.randn(outputs), device, dtype, **options)


def residuals(device, width, taps, causal=False, dilations=(1, 3, 5)):
    """The vocoder's residual blocks, one for each number of taps."""

    def alpha():
        return torch.logspace(-4, 0, width)[torch.randperm(width)].to(device)

    def conv(count, dilation):
        left = (count - 1) * dilation // (1 if causal else 2)
        return dense(device, width, width, count, left=left, dilation=dilation)

    return Residuals(
        [[Unit(alpha(), conv(n, d), alpha(), conv(n, 1)) for d in dilations] for n in taps]
    )


def widened(value):
    """The same operands in float32."""
    if isinstance(value, Dense):
        return replace(value, weight=value.weight.float())
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.to(torch.float32, copy=True)
    return value


def assert_rows_close(found, wanted, dtype=torch.float16):
    """Row by row, so that one wrong row among thousands shows. NaN never passes."""
    assert found.shape == wanted.shape
    error = (found.float() - wanted).norm(dim=-1) / wanted.norm(dim=-1).clamp(min=1e-6)
    assert error.max() < TOLERANCE[dtype], f"row {error.argmax()} of {len(error)}"
