"""What a diffusion transformer has beside products and attention: positions and gated norms."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Branch, Dense, Norm
from vocable.kernels.packing import Packing, Site


def grouped_conv(x: Tensor, layer: Dense, units: Tensor, packing: Packing, site: Site) -> Tensor:
    """`mish(layer(x) * units) / units`, where each group of channels reads only itself.

    The convolution is causal. Members read their past and fill what they keep, and need no rows
    between them. Rows of no member hold anything, in and out.
    """
    out, step, before = torch.zeros_like(x), int(site.step), site.context_rows
    groups = x.shape[1] // layer.weight.shape[2]
    weights = layer.weight.unflatten(0, (groups, -1)).permute(2, 0, 3, 1).float().contiguous()
    for start, length, _, pasts, keep in packing.members:
        tail = pasts[-1].tails[step, site.number] if pasts else x.new_zeros(before, x.shape[1])
        rows = torch.cat([tail, x[start : start + length]])
        if keep:
            keep.tails[step, site.number] = rows[keep.num_frames :][:before]
        grouped = rows.float().unflatten(1, (groups, -1)).transpose(0, 1).contiguous()
        y = layer.bias.view(groups, 1, -1).repeat(1, length, 1)
        for tap, weight in enumerate(weights):  # cuDNN would make a new plan for every length
            y.baddbmm_(grouped[:, tap : tap + length], weight)
        out[start : start + length] = F.mish(y.transpose(0, 1).flatten(1) * units) / units
    return out


def modulate(stream: Tensor, branches: Sequence[Branch], norm: Norm, update: bool) -> Tensor:
    """The layer norm of a float32 stream plus its branches, in the branches' type.

    With `update`, the stream becomes that sum.
    """
    total = stream if update else stream.clone()
    for rows, gate in branches:
        total.addcmul_(rows, gate)
    return F.layer_norm(total, total.shape[1:], *norm).to(branches[0].rows.dtype)


def rotate_first_head(qkv: Tensor, rotary: Tensor, packing: Packing) -> None:
    """Turn neighbouring channels of the first head's query and key, in place.

    `rotary` is [positions, cosines then sines]. A member's positions follow its past.
    """
    width, size = qkv.shape[1] // 3, rotary.shape[1]
    for start, length, _, pasts, _ in packing.members:
        cos, sin = rotary[sum(past.num_frames for past in pasts) :][:length, None].chunk(2, 2)
        heads = qkv[start : start + length].unflatten(1, (3, width))[:, :2, :size]
        even, odd = heads[..., 0::2].float(), heads[..., 1::2].float()
        heads[:] = torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(2)
