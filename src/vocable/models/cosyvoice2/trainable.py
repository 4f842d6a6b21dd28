"""CosyVoice2's encoder and estimator, for training. Only the encoder has dropout."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.models.constants import FRAMES_PER_TOKEN
from vocable.models.cosyvoice2.encoder import distance_features
from vocable.models.flow import MAX_TOKENS, time_features
from vocable.models.token_encoder import to_frames
from vocable.models.trainable.flow import causal_conv, mixed
from vocable.models.trainable.rows import Rows
from vocable.models.trainable.weights import Weights, layer_norm, linear

_REACH = FRAMES_PER_TOKEN * MAX_TOKENS


def means(flow: Weights, x: Tensor, tokens: Rows, dropout: float) -> Tensor:
    encoder, frames = flow.encoder, tokens.frames

    def embed(x: Tensor, layers: Weights) -> Tensor:
        x = F.dropout(layer_norm(linear(x, layers[0]), layers[1]).float(), dropout)
        return F.dropout(x * x.shape[1] ** 0.5, dropout)

    x = mixed(embed(x, encoder.embed.out), encoder.pre_lookahead_layer, tokens)
    x = to_frames(_attend(x, encoder.encoders, tokens, dropout))
    x = embed(causal_conv(x, encoder.up_layer.conv, frames), encoder.up_embed.out)
    x = _attend(x, encoder.up_encoders, frames, dropout)
    return linear(layer_norm(x, encoder.after_norm), flow.encoder_proj)


@cache
def _falling_distances(width: int, device: torch.device) -> Tensor:
    """Made once, since a CUDA graph cannot hold the upload."""
    return distance_features(torch.arange(_REACH - 1, -_REACH - 1, -1, device=device), width)


def _attend(x: Tensor, layers: Weights, rows: Rows, dropout: float) -> Tensor:
    n = rows.longest
    distances = _falling_distances(x.shape[1], x.device)[_REACH - n : _REACH + n]
    distances = F.dropout(distances, dropout)
    for layer in layers:
        y, own, mlp = layer_norm(x, layer.norm_mha, 1e-12), layer.self_attn, layer.feed_forward
        size = own.pos_bias_u.shape[1]
        q, k, v = (
            rows.heads(linear(y, one), size) for one in (own.linear_q, own.linear_k, own.linear_v)
        )
        table = linear(distances, own.linear_pos).view(2 * n, -1, size).permute(1, 2, 0)
        scores = ((q + own.pos_bias_v[:, None]) * size**-0.5) @ table
        # Score (i, j) is in column j - i + n - 1: each row starts one column earlier.
        skewed = scores.flatten(2)[..., n - 1 : -1].unflatten(2, (n, -1))[..., :n]
        y = rows.attend((q + own.pos_bias_u[:, None]).to(k.dtype), k, v, skewed, dropout)
        x = x + F.dropout(linear(y, own.linear_out), dropout)
        y = F.dropout(F.silu(linear(layer_norm(x, layer.norm_ff, 1e-12), mlp.w_1)), dropout)
        x = x + F.dropout(linear(y, mlp.w_2), dropout)
    return x


def velocity(
    flow: Weights, inputs: Sequence[Tensor], times: Tensor, rows: Rows, num_heads: int, _: float
) -> Tensor:
    net = flow.decoder.estimator
    time = time_features(times, net.time_mlp.linear_1.weight.shape[1], times.device)
    time = F.mish(linear(F.silu(linear(time, net.time_mlp.linear_1)), net.time_mlp.linear_2))

    def block(x: Tensor, layers: Weights) -> Tensor:
        return F.mish(layer_norm(causal_conv(x, layers.block[0], rows), layers.block[2]))

    def stage(x: Tensor, parts: Weights) -> Tensor:
        unit = parts[0]
        y = block(x, unit.block1) + rows.spread(linear(time, unit.mlp[1]))
        x = block(y, unit.block2).float() + linear(x, unit.res_conv)
        for layer in parts[1]:
            own = layer.attn1
            weight = torch.cat([own.to_q.weight, own.to_k.weight, own.to_v.weight])
            qkv = F.linear(layer_norm(x, layer.norm1), weight)
            y = rows.self_attend(qkv.unflatten(1, (3 * num_heads, -1)), num_heads)
            x = x + linear(y, own.to_out[0])
            y = F.gelu(linear(layer_norm(x, layer.norm3), layer.ff.net[0].proj))
            x = x + linear(y, layer.ff.net[2])
        return x

    down, up = net.down_blocks[0], net.up_blocks[0]
    skip = stage(torch.cat([*inputs], 1), down)
    x = causal_conv(skip, down[2], rows)
    for middle in net.mid_blocks:
        x = stage(x, middle)
    x = causal_conv(stage(torch.cat([x, skip], 1), up), up[2], rows)
    return linear(block(x, net.final_block), net.final_proj)
