"""CosyVoice3's estimator, a diffusion transformer. Most of the arithmetic of speech is here."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Branch, Dense, Norm
from vocable.kernels.packing import Packing, Site
from vocable.models.constants import FRAMES_PER_TOKEN, NUM_MELS
from vocable.models.flow import MAX_TOKENS, time_features
from vocable.models.layers import Scope
from vocable.models.prefix import Shapes

EPS = 1e-6
_INPUT_ORDER = [0, 2, 3, 1]  # it was trained on the noisy mel, known mel, mean and speaker
_TERMS = 6  # of a layer: shift, gain and gate, for its attention and then its feed-forward part


def _in_units(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A layer with each output divided by its unit, and those units.

    Trained weights may drive the residual stream far beyond float16's range. In these units no
    output is much longer than the input. They are powers of two, so nothing is rounded.
    """
    lengths = torch.cat([weight.flatten(1), bias[:, None]], 1).norm(dim=1).cpu()
    units = torch.ones_like(lengths).ldexp(lengths.frexp().exponent).to(bias.device)
    return weight / units.view(-1, *[1] * (weight.ndim - 1)), bias / units, units


class _Layer(NamedTuple):
    """A transformer layer's products. The outputs of `out` and `down` are in units."""

    qkv: Dense
    out: Dense
    up: Dense
    down: Dense


def _load_layer(scope: Scope, time: Tensor) -> tuple[_Layer, Tensor]:
    """Also returns its terms for each step, as [steps, _TERMS, width]. The gates undo the units."""
    terms, branches = scope.apply("attn_norm.linear", time).unflatten(1, (_TERMS, -1)), []
    for first, name in ((0, "attn.to_out.0"), (3, "ff.ff.2")):
        weight, bias, units = _in_units(scope[f"{name}.weight"], scope[f"{name}.bias"])
        branches.append(scope.pack(weight, bias))
        terms[:, first + 1] += 1
        terms[:, first + 2] *= units
    qkv, up = scope.dense("attn.to_q", "attn.to_k", "attn.to_v"), scope.dense("ff.ff.0.0")
    return _Layer(qkv, branches[0], up, branches[1]), terms


class DitEstimator:
    """Transformer layers whose norms and gates depend on the time.

    The residual stream, the norms and the angles of the positions are always float32.
    """

    context_rows = 0  # its convolutions read a member's past from the `Memory` itself
    frame_bytes = 56 << 10  # at the release's size
    qkv_layers: Sequence[Dense] = ()  # one head's keys are rotated afterwards

    def __init__(self, scope: Scope, num_heads: int, times: Tensor) -> None:
        """`times` lists the solver's steps: the terms that depend on time alone are tabulated."""
        self.ops, self.num_heads = scope.placement.ops, num_heads
        device, dtype, embed = scope.placement.device, scope.placement.dtype, scope / "input_embed"
        weight = embed["proj.weight"].unflatten(1, (-1, NUM_MELS))[:, _INPUT_ORDER].flatten(1)
        weight, bias, self.input_units = _in_units(weight, embed["proj.bias"])
        self.embed, self.convs, units = scope.pack(weight, bias), [], self.input_units
        for conv in (embed / f"conv_pos_embed.conv{i}.0" for i in (1, 2)):
            group = conv["weight"].shape[1]
            fed = units.view(-1, group).repeat_interleave(group, 0)
            weight, bias, units = _in_units(conv["weight"] * fed[..., None], conv["bias"])
            self.convs.append((Dense.build(weight, bias, device, dtype), units))

        mlp = scope / "time_embed.time_mlp"
        time = time_features(times, mlp["0.weight"].shape[1], device)
        time = F.silu(mlp.apply("2", F.silu(mlp.apply("0", time))))
        loaded = [_load_layer(s, time) for s in scope.numbered("transformer_blocks")]
        self.layers = [layer for layer, _ in loaded]
        scale, shift = scope.apply("norm_out.linear", time).chunk(2, 1)  # in the other order here
        last = torch.stack([shift, 1 + scale], 1)
        self.time_terms = torch.cat([*(terms for _, terms in loaded), last], 1)
        self.project = scope.dense("proj_out")

        frames = torch.arange(MAX_TOKENS * FRAMES_PER_TOKEN, device=device)
        angles = frames[:, None] * scope["rotary_embed.inv_freq"]
        self.rotary = torch.cat([angles.cos(), angles.sin()], 1)
        self.width, self.kv_width = len(units), len(self.layers[0].qkv.weight) // 3 * 2
        self.tail_rows = weight.shape[2] - 1

    def memory_shapes(self, num_frames: int) -> Shapes:
        steps = len(self.time_terms)
        return (
            (steps, len(self.layers), num_frames, self.kv_width),
            (steps, len(self.convs), self.tail_rows, self.width),
        )

    def __call__(self, x: Tensor, step: Tensor, packing: Packing) -> Tensor:
        ops, heads = self.ops, self.num_heads
        terms = iter(self.time_terms.index_select(0, step)[0])

        def modulate(branches: list[Branch], update: bool) -> Tensor:
            shift, gain = next(terms), next(terms)
            return ops.modulate(stream, branches, Norm(gain, shift, EPS), update)

        x = ops.linear(x, self.embed)
        stream, branches = torch.zeros_like(x, dtype=torch.float32), [Branch(x, self.input_units)]
        for i, (conv, units) in enumerate(self.convs):
            site = Site(step, i, len(self.convs), self.width, self.tail_rows)
            x = ops.grouped_conv(x, conv, units, packing, site)
        branches.append(Branch(x, units))
        # A layer's two branches join the stream together, which saves writing it once.
        for i, layer in enumerate(self.layers):
            x = ops.linear(modulate(branches, update=True), layer.qkv)
            ops.rotate_first_head(x, self.rotary, packing)
            site = Site(step, i, len(self.layers), self.kv_width)
            x = ops.linear(ops.attention(x, packing, heads, heads, site=site), layer.out)
            branches = [Branch(x, next(terms))]
            x = ops.linear(modulate(branches, update=False), layer.up, act="gelu_tanh")
            branches.append(Branch(ops.linear(x, layer.down), next(terms)))
        return ops.linear(modulate(branches, update=False), self.project, wide=True)
