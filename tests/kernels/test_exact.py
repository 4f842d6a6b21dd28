import pytest
import torch
import torch.nn.functional as F

from vocable import kernels
from vocable.kernels import plain


@pytest.fixture
def ops(fused, device):
    return kernels.for_float32(device) if device.type == "cuda" else fused


def assert_exact(found, expected):
    """One TF32 product would be off by 1e-3."""
    torch.testing.assert_close(found.double(), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("rows", "outputs", "inputs"), [(1, 128, 64), (67, 200, 90), (3, 64, 5120)]
)
@pytest.mark.parametrize("scale", [1.0, 1e-12, 1e12])
def test_linear_keeps_float32s_precision_and_range(ops, device, rows, outputs, inputs, scale):
    x = torch.randn(rows, 2, inputs, device=device).transpose(0, 1) * scale
    weight = torch.randn(outputs, inputs, device=device) / inputs**0.5 / scale
    bias = torch.randn(outputs, device=device)
    expected = F.linear(x.double(), weight.double(), bias.double())
    assert_exact(ops.exact_linear(x, weight, bias), expected)


@pytest.mark.parametrize(
    ("frames", "bins", "inputs", "stride"), [(3, 80, 1, 1), (5, 20, 32, 1), (1, 40, 32, 2)]
)
def test_both_convolutions_are_torchs(ops, device, frames, bins, inputs, stride):
    x = torch.randn(3, frames, bins, inputs, device=device)
    kernel = torch.randn(32, inputs, 3, 3, device=device) / (9 * inputs) ** 0.5
    weight, bias = kernel.movedim(1, -1).flatten(1), torch.randn(32, device=device)
    image = x.permute(0, 3, 2, 1).double()
    expected = F.conv2d(image, kernel.double(), bias.double(), (stride, 1), 1).permute(0, 3, 2, 1)
    for each in ops, plain:
        assert_exact(each.exact_conv(x, weight, bias, stride), expected)
