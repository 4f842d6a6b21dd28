"""The language model: a Qwen2 backbone that turns text into speech tokens."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vocable.kernels.backbone import Backbone, Layer
from vocable.kernels.decoding import PAGE_TOKENS, Watch
from vocable.kernels.packing import Member, Packing, count_blocks
from vocable.kernels.stack import run_layers
from vocable.models.checkpoint.weights import LmWeights
from vocable.models.layers import Placement, Scope

MAX_POSITIONS = 4096


def rotary_table(head_size: int, theta: float) -> Tensor:
    """[positions, cosines then sines]"""
    exponents = torch.arange(0, head_size, 2) / head_size
    angles = torch.arange(MAX_POSITIONS)[:, None] * (1 / theta**exponents)
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def _load_layer(scope: Scope, eps: float) -> Layer:
    attention, mlp = scope / "self_attn", scope / "mlp"
    before, after = (scope.norm(f"{n}_layernorm", eps) for n in ("input", "post_attention"))
    alternating = torch.stack([mlp["gate_proj.weight"], mlp["up_proj.weight"]], 1).flatten(0, 1)
    return Layer(
        attention.dense("q_proj", "k_proj", "v_proj", input_norm=before),
        attention.dense("o_proj"),
        mlp.pack(alternating, None, input_norm=after),
        mlp.dense("down_proj"),
    )


class LanguageModel:
    """The backbone with its embedding and speech head, over a paged cache."""

    def __init__(self, weights: LmWeights, placement: Placement) -> None:
        self.placement, self.ops = placement, placement.ops
        self.num_codes, self.num_classes = weights.num_codes, len(weights.head_weight)
        self.speech_offset = weights.speech_offset
        self.num_heads, self.num_kv_heads = weights.num_heads, weights.num_kv_heads
        device, scope = placement.device, Scope(weights.backbone, placement)
        self.embedding = torch.cat([b.to(device).to(placement.dtype) for b in weights.embedding])
        self.layers = [_load_layer(s, weights.norm_eps) for s in scope.numbered("layers")]
        norm = scope.norm("norm", weights.norm_eps)
        self.head = scope.pack(weights.head_weight, weights.head_bias, input_norm=norm)
        self.head_size = self.embedding.shape[1] // self.num_heads
        self.rotary = rotary_table(self.head_size, weights.rope_theta).to(device)
        self.backbone = Backbone(self.layers, self.rotary)

    def new_cache(self, num_pages: int) -> Tensor:
        """[layers, cells, keys then values]. Page p is the cells from p * PAGE_TOKENS on."""
        width = 2 * self.num_kv_heads * self.head_size
        return self.embedding.new_empty(len(self.layers), num_pages * PAGE_TOKENS, width)

    def prefill(
        self, ids: Tensor, positions: Tensor, cells: Tensor, packing: Packing, cache: Tensor
    ) -> Tensor:
        """Hidden states of packed prompts, whose members have a chunk of 1."""

        def attend(qkv: Tensor, layer_cache: Tensor) -> Tensor:
            qkv = self.ops.rotate_and_store(qkv, self.rotary, positions, cells, layer_cache)
            return self.ops.attention(qkv, packing, self.num_heads, self.num_kv_heads)

        return run_layers(self.ops, self.embedding[ids], self.backbone, cache, attend)

    def attention_maps(self, ids: list[int], depth: int | None = None) -> Iterator[Tensor]:
        """One sequence's attention [heads, queries, keys] in each of the first `depth` layers."""
        device, count, rotated = self.placement.device, len(ids), []
        at = torch.arange(count, device=device)
        packing = Packing.build([Member(0, count, chunk=1)], count_blocks(count), device)

        def attend(qkv: Tensor, layer_cache: Tensor) -> Tensor:
            rotated.append(self.ops.rotate_and_store(qkv, self.rotary, at, at, layer_cache))
            return self.ops.attention(rotated[-1], packing, self.num_heads, self.num_kv_heads)

        cache = self.new_cache(count // PAGE_TOKENS + 1)[:depth]
        run_layers(
            self.ops, self.embedding[torch.tensor(ids, device=device)], self.backbone, cache, attend
        )
        for qkv in rotated:
            heads = qkv.float().view(count, -1, self.head_size).transpose(0, 1)
            queries, keys, _ = heads.split([self.num_heads, *[self.num_kv_heads] * 2])
            keys = keys.repeat_interleave(self.num_heads // self.num_kv_heads, 0)
            scores = queries @ keys.mT * self.head_size**-0.5
            yield scores.masked_fill_(at > at[:, None], -torch.inf).softmax(2)

    def decode(
        self,
        tokens: Tensor,
        positions: Tensor,
        pages: Tensor,
        cache: Tensor,
        watch: Watch | None = None,
    ) -> Tensor:
        """Hidden states after one more speech token for each row of `pages`."""
        x = self.embedding[tokens + self.speech_offset]
        return self.ops.decode_layers(self.ops, x, self.backbone, positions, pages, cache, watch)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.ops.linear(hidden, self.head, wide=True)
