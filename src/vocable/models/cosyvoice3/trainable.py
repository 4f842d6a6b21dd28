"""CosyVoice3's encoder and estimator, for training. Only the estimator has dropout."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.models.cosyvoice3.estimator import EPS
from vocable.models.flow import time_features
from vocable.models.token_encoder import to_frames
from vocable.models.trainable.flow import mixed
from vocable.models.trainable.rows import Rows
from vocable.models.trainable.weights import Weights, linear, narrowed


def means(flow: Weights, x: Tensor, tokens: Rows, _: float) -> Tensor:
    return to_frames(mixed(x, flow.pre_lookahead_layer, tokens))


def velocity(
    flow: Weights, inputs: Sequence[Tensor], times: Tensor, rows: Rows, _: int, dropout: float
) -> Tensor:
    net = flow.decoder.estimator
    mlp, convs = net.time_embed.time_mlp, net.input_embed.conv_pos_embed
    time = time_features(times, mlp[0].weight.shape[1], times.device)
    time = F.silu(linear(F.silu(linear(time, mlp[0])), mlp[2]))
    angles = (rows.positions[:, None] * net.rotary_embed.inv_freq).repeat_interleave(2, 1)
    cos, sin, size = angles.cos(), angles.sin(), angles.shape[1]

    def turned(y: Tensor) -> Tensor:
        """Only the first head has positions."""
        first = y[:, :size]
        swapped = torch.stack([-first[:, 1::2], first[:, 0::2]], 2).flatten(1)
        return torch.cat([(first * cos + swapped * sin).to(y.dtype), y[:, size:]], 1)

    noisy, mean, speaker, known = inputs
    x = linear(torch.cat([noisy, known, mean, speaker], 1), net.input_embed.proj)
    x = x.float() + _grouped_conv(_grouped_conv(x, convs.conv1[0], rows), convs.conv2[0], rows)
    for layer in net.transformer_blocks:
        terms, own = rows.spread(linear(time, layer.attn_norm.linear)).chunk(6, 1), layer.attn
        y = _modulated(x, *terms[:2])
        qkv = turned(linear(y, own.to_q)), turned(linear(y, own.to_k)), linear(y, own.to_v)
        y = rows.self_attend(torch.cat(qkv, 1).unflatten(1, (-1, size)), qkv[0].shape[1] // size)
        x = x + terms[2] * F.dropout(linear(y, own.to_out[0]), dropout)
        y = F.gelu(linear(_modulated(x, *terms[3:5]), layer.ff.ff[0][0]), approximate="tanh")
        x = x + terms[5] * linear(F.dropout(y, dropout), layer.ff.ff[2])
    scale, shift = rows.spread(linear(time, net.norm_out.linear)).chunk(2, 1)
    return linear(_modulated(x, shift, scale), net.proj_out)


def _grouped_conv(x: Tensor, layer: Weights, rows: Rows) -> Tensor:
    _, width, num_taps = layer.weight.shape
    taps = rows.taps(narrowed(x), num_taps - 1).unflatten(1, (-1, width * num_taps))
    y = taps.transpose(0, 1) @ layer.weight.view(-1, width, width * num_taps).mT
    return F.mish(y.transpose(0, 1).flatten(1) + layer.bias)


def _modulated(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    y = narrowed(F.layer_norm(x, x.shape[1:], eps=EPS))
    return torch.addcmul(y + shift, y, scale)
