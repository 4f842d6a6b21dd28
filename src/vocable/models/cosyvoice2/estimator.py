"""The flow's estimator: the velocity of a noisy mel. Most of the arithmetic of speech is here."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Block, Dense, Opening
from vocable.kernels.packing import Packing, Site
from vocable.models.flow import time_features
from vocable.models.layers import Scope
from vocable.models.prefix import Shapes


def _normed_conv(scope: Scope) -> Dense:
    return scope.conv("block.0", causal=True, output_norm=scope.norm("block.2"))


class _Stage(NamedTuple):
    """A residual unit of two convolutions, then transformer layers."""

    first: Dense
    opening: Opening
    blocks: list[Block]

    @classmethod
    def load(cls, scope: Scope) -> "_Stage":
        layers = scope.numbered("1")
        qkvs = [
            (s / "attn1").dense("to_q", "to_k", "to_v", input_norm=s.norm("norm1")) for s in layers
        ]
        blocks = [
            Block(
                s.dense("attn1.to_out.0"),
                s.dense("ff.net.0.proj", input_norm=s.norm("norm3")),
                s.dense("ff.net.2"),
                next_qkv,
            )
            for s, next_qkv in zip(layers, [*qkvs[1:], None], strict=True)
        ]
        first, second = (_normed_conv(scope / f"0.block{i}") for i in (1, 2))
        return cls(first, Opening(second, scope.dense("0.res_conv"), qkvs[0]), blocks)


class UnetEstimator:
    """A causal U-Net of convolutions and transformer layers, all at one frame rate."""

    context_rows = 2  # its convolutions have three taps
    frame_bytes = 40 << 10  # measured at the release's size

    def __init__(self, scope: Scope, num_heads: int, times: Tensor) -> None:
        """`times` lists the solver's steps: the terms that depend on time alone are tabulated."""
        self.ops, self.num_heads = scope.placement.ops, num_heads
        down, up = scope / "down_blocks.0", scope / "up_blocks.0"
        scopes = [down, *scope.numbered("mid_blocks"), up]
        self.stages = [_Stage.load(s) for s in scopes]
        self.after_down, self.after_up = down.conv("2", causal=True), up.conv("2", causal=True)
        self.final, self.project = _normed_conv(scope / "final_block"), scope.dense("final_proj")

        width = scope["time_mlp.linear_1.weight"].shape[1]
        e = time_features(times, width, scope.placement.device)
        e = F.mish(scope.apply("time_mlp.linear_2", F.silu(scope.apply("time_mlp.linear_1", e))))
        self.time_terms = torch.stack([s.apply("0.mlp.1", e) for s in scopes], dim=1)

        qkvs = [
            qkv for s in self.stages for qkv in (s.opening.qkv, *(b.next_qkv for b in s.blocks))
        ]
        self.qkv_layers: Sequence[Dense] = [qkv for qkv in qkvs if qkv]
        self.num_layers = len(self.qkv_layers)
        self.num_convs = 2 * len(self.stages) + 3
        self.kv_width = len(self.stages[0].opening.qkv.weight) // 3 * 2
        self.tail_width = max(stage.first.weight.shape[2] for stage in self.stages)

    def memory_shapes(self, num_frames: int) -> Shapes:
        steps = len(self.time_terms)
        return (
            (steps, self.num_layers, num_frames, self.kv_width),
            (steps, self.num_convs, self.context_rows, self.tail_width),
        )

    def __call__(self, x: Tensor, step: Tensor, packing: Packing) -> Tensor:
        ops, heads = self.ops, self.num_heads
        layers = (Site(step, i, self.num_layers, self.kv_width) for i in count())
        convs = (Site(step, i, self.num_convs, self.tail_width, self.context_rows) for i in count())

        def with_context(x: Tensor) -> Tensor:
            ops.carry_context(x, packing, next(convs))
            return x

        def run_stage(x: Tensor, stage: _Stage, time_term: Tensor) -> Tensor:
            y = ops.linear(with_context(x), stage.first, act="mish", add=time_term)
            qkv: Tensor | None
            x, qkv = ops.open_blocks(with_context(y), x, stage.opening)
            for block in stage.blocks:
                assert qkv is not None  # only the last block gives none
                attended = ops.attention(qkv, packing, heads, heads, site=next(layers))
                x, qkv = ops.finish_block(attended, x, block)
            return x

        down, *middle, up = zip(self.stages, self.time_terms.index_select(0, step)[0], strict=True)
        skip = run_stage(x, *down)
        x = ops.linear(with_context(skip), self.after_down)
        for stage in middle:
            x = run_stage(x, *stage)
        x = ops.linear(with_context(run_stage(torch.cat([x, skip], 1), *up)), self.after_up)
        return ops.linear(
            ops.linear(with_context(x), self.final, act="mish"), self.project, wide=True
        )
