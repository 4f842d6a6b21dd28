"""Attention with gradients, against PyTorch's on the same examples with padding."""

import pytest
import torch

from vocable.kernels.packing import FULL
from vocable.models.trainable.rows import Rows, Size


@pytest.mark.parametrize(
    ("chunk", "num_heads", "num_keys", "spare"), [(None, 4, 2, 0), (50, 2, 2, 70), (FULL, 1, 1, 3)]
)
def test_attention_and_its_gradients(device, chunk, num_heads, num_keys, spare):
    from vocable.kernels.fused.training import SpanAttention

    lengths, count = torch.tensor([131, 1, 64, 9, 0], device=device), 205
    rows = Rows(Size(5, 131, count + spare), lengths, chunk and lengths.new_tensor(chunk))
    qkv = torch.randn(count + spare, num_heads + 2 * num_keys, 64, device=device).half()
    dy = torch.randn(count + spare, num_heads * 64, device=device).half() * rows.is_real[:, None]
    wide = qkv.float().requires_grad_()
    (expected := rows.self_attend(wide, num_heads)).backward(dy.float())
    (y := SpanAttention.apply(qkv.requires_grad_(), rows.spans, num_heads)).backward(dy)
    assert y.isfinite().all()
    torch.testing.assert_close(y[:count].float(), expected[:count], atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(qkv.grad.float(), wide.grad, atol=4e-3, rtol=4e-3)
