"""Attention and convolution context for packed sequences."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from vocable.kernels.packing import Packing, Site

# cuDNN is left out: it makes a new plan for every length.
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_BIAS_QUERIES = 256  # queries whose position scores are held at once


def attention(
    qkv: Tensor,
    packing: Packing,
    num_heads: int,
    num_kv_heads: int,
    *,
    site: Site | None = None,
    relative: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Attend within each member. Rows of no member hold anything, in and out.

    `qkv` is [rows, queries then keys then values]. With a `site`, members read their past and
    fill what they keep. `relative` is (table, offset): it adds the product of query i + offset
    and `table[len(table) // 2 + i - j]` to score (i, j).
    """
    head_size = qkv.shape[1] // (num_heads + 2 * num_kv_heads)
    width = num_heads * head_size
    out = qkv.new_zeros(len(qkv), width)
    step = int(site.step) if site else 0

    def heads(x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, head_size)).transpose(0, 1)[None]

    with sdpa_kernel(BACKENDS):
        for start, length, chunk, pasts, keep in packing.members:
            rows = slice(start, start + length)
            queries, keys_values = heads(qkv[rows, :width]), qkv[rows, width:]
            if site and keep:
                keep.keys_values[step, site.number] = keys_values[: keep.num_frames]
            if site and pasts:
                earlier = [past.keys_values[step, site.number] for past in pasts]
                keys_values = torch.cat([*earlier, keys_values])
            keys, values = heads(keys_values).chunk(2, dim=1)
            num_past = len(keys_values) - length
            causal = chunk == 1 and not num_past and not relative
            hop = length if causal else min(chunk, _BIAS_QUERIES if relative else length)
            for first in range(0, length, hop):
                last = min(first + hop, length)
                end = num_past + min(length, ((last - 1) // chunk + 1) * chunk)
                q = queries[:, :, first:last]
                y = F.scaled_dot_product_attention(
                    q,
                    keys[:, :, :end],
                    values[:, :, :end],
                    attn_mask=_position_scores(q, first, end, *relative) if relative else None,
                    is_causal=causal,
                    enable_gqa=num_heads != num_kv_heads,
                )
                heads(out[rows])[:, :, first:last] = y
    return out


def _position_scores(q: Tensor, first: int, num_keys: int, table: Tensor, offset: Tensor) -> Tensor:
    _, num_heads, num_queries, head_size = q.shape
    lowest = len(table) // 2 + first - (num_keys - 1)
    near = table[lowest : lowest + num_queries + num_keys - 1].flip(0)  # by falling i - j
    shifted = (q[0] + offset.view(num_heads, 1, head_size)) * head_size**-0.5
    scores = shifted.to(q.dtype) @ near.unflatten(1, (num_heads, head_size)).permute(1, 2, 0)
    # Score (i, j) is in column j - i + num_queries - 1: each row starts one column earlier.
    strides = scores.stride(0), scores.stride(1) - 1, 1
    skewed = scores.as_strided((num_heads, num_queries, num_keys), strides, num_queries - 1)
    return skewed.contiguous()[None]


def carry_context(x: Tensor, packing: Packing, site: Site) -> None:
    """Fill the rows before each member from its past, or with zeros, for a causal convolution.

    Their number must be a power of two.
    """
    step, rows, channels = int(site.step), site.context_rows, x.shape[1]
    for start, _, _, pasts, keep in packing.members:
        x[start - rows : start] = pasts[-1].tails[step, site.number, :, :channels] if pasts else 0
        if keep:
            end = start + keep.num_frames
            keep.tails[step, site.number, :, :channels] = x[end - rows : end]
