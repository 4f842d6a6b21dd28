import pytest
import torch
import torch.nn.functional as F

from vocable import kernels
from vocable.kernels import plain
from vocable.kernels.gated import GatedLayer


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
    lengths = torch.tensor([[frames], [1], [frames // 2 + 1]], device=device)
    real = (torch.arange(frames, device=device) < lengths)[:, :, None, None]
    x = torch.randn(3, frames, bins, inputs, device=device) * real
    kernel = torch.randn(32, inputs, 3, 3, device=device) / (9 * inputs) ** 0.5
    weight, bias = kernel.movedim(1, -1).flatten(1), torch.randn(32, device=device)
    image = x.permute(0, 3, 2, 1).double()
    sums = F.conv2d(image, kernel.double(), bias.double(), (stride, 1), 1).permute(0, 3, 2, 1)
    residual = torch.randn(sums.shape, device=device) if frames == 5 else None
    expected = (sums if residual is None else sums + residual).relu() * real
    for each in ops, plain:
        assert_exact(each.exact_conv(x, weight, bias, stride, lengths, residual), expected)


def test_a_quiet_row_or_channel_loses_nothing_to_a_loud_one(ops, device):
    loudness = 10.0 ** torch.arange(-8, 9, device=device)[:, None]
    x, weight = torch.randn(17, 64, device=device), torch.randn(16, 64, device=device) / 8
    x[:, 0], weight[:, 0] = x[:, 0] * 1e4, weight[:, 0] / 1e4
    x[3], bias = 0, torch.zeros(16, device=device)
    found = ops.exact_linear(x * loudness, weight, bias) / loudness
    assert_exact(found, F.linear(x.double(), weight.double()))


def test_attention_keeps_float32s_precision_and_sees_no_padding(ops, device):
    lengths = torch.tensor([[70], [1], [33]], device=device)
    real = torch.arange(70, device=device) < lengths
    x, qkv = torch.randn(3, 70, 128, device=device), torch.randn(3, 70, 384, device=device)
    qkv[~real] *= 1000
    rotary, taps = torch.rand(80, 2, 64, device=device), torch.randn(31, 128, device=device) / 6
    wide = x.double()
    expected = plain.exact_attention(wide, qkv.double(), lengths, rotary.double(), taps.double())
    for each in ops, plain:
        attended = each.exact_attention(narrow := x.clone(), qkv, lengths, rotary, taps)
        assert_exact(attended[real], expected[real])
        assert_exact(narrow[real], wide[real])


def gated_layer(device, inputs):
    def product(outputs, inputs):
        weight = torch.randn(outputs, inputs, device=device) / inputs**0.5
        return weight, torch.randn(outputs, device=device)

    bound = torch.randn(inputs, device=device)
    low, high = bound.where(bound < 0, -torch.inf), bound.where(bound > 0, torch.inf)
    local, _ = product(32, 3 * 128)
    return GatedLayer(low, high, *product(128, inputs), local, *product(64, 128), *product(32, 64))


@pytest.mark.parametrize("dilation", [1, 2])
def test_gated_layers_keep_float32s_precision_and_see_no_padding(ops, device, dilation):
    lengths = torch.tensor([[200], [2], [151]], device=device)
    real = torch.arange(200, device=device) < lengths
    channels = torch.randn(3, 200, 96, device=device)
    layers, expected = [gated_layer(device, 32), gated_layer(device, 64)], channels.clone()
    channels[~real] *= 1000
    plain.exact_gated(expected, lengths, layers, dilation)
    ops.exact_gated(channels, lengths, layers, dilation)
    assert_exact(channels[real], expected[real].double())
