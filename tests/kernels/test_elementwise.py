import pytest
import torch

from tests.kernels.operands import assert_rows_close
from vocable.kernels import plain


def parts_with_dead_nans(device, count, width):
    live = torch.rand(101, device=device) < 0.7
    parts = 3 * torch.randn(count, 101, width, device=device)
    parts[:, ~live] = torch.nan
    return list(parts), live


@pytest.mark.parametrize("width", [48, 256])
def test_snake(fused, device, width):
    (x,), live = parts_with_dead_nans(device, 1, width)
    alpha = torch.logspace(-6, 1, width, device=device)
    alpha[::5] *= -1
    found = fused.snake(x, alpha, live, torch.float16)
    assert_rows_close(found, plain.snake(x, alpha, live, torch.float32))


@pytest.mark.parametrize(("count", "width"), [(1, 512), (3, 48)])
def test_blend(fused, device, count, width):
    parts, live = parts_with_dead_nans(device, count, width)
    found = fused.blend(parts, 0.1, live, torch.float16)
    assert_rows_close(found, plain.blend(parts, 0.1, live, torch.float32))
