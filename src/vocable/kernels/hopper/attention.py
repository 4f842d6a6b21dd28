"""`attention` in the estimators, whose heads are 64 wide."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vocable.kernels.fused.launch import card
from vocable.kernels.hopper.runtime import Kernel, TensorMap, launch, noise
from vocable.kernels.packing import TABLE_WIDTH, Column, Member, Memory, Packing, Site

_HEAD, _KEYS = 64, 128  # the keys of a tile
_FEWEST_VALUES = 3 << 19  # of qkv; with fewer, smaller tasks fill more of the card
_THREADS, _SHARED_BYTES = 512, 209 << 10
_MACROS = {column.name: column.value for column in Column} | {
    "TABLE_WIDTH": TABLE_WIDTH,
    "SHARED_BYTES": _SHARED_BYTES,
    "KEYS": _KEYS,
}


def choose(
    qkv: Tensor, packing: Packing, num_heads: int, num_kv_heads: int, **options: Any
) -> Kernel | None:
    suits = num_kv_heads == num_heads and qkv.shape[1] == 3 * num_heads * _HEAD
    if not (suits and options.get("site") and not options.get("relative")):
        return None
    few = qkv.numel() < _FEWEST_VALUES
    return None if few else Kernel.of("attention", qkv.dtype, HEADS=num_heads, **_MACROS)


def run(
    kernel: Kernel, qkv: Tensor, packing: Packing, num_heads: int, _: int, *, site: Site, **__: Any
) -> Tensor:
    out, table = qkv.new_empty(len(qkv), num_heads * _HEAD), packing.table
    blocks = min(card(qkv.device).processors, len(table) * num_heads)
    args = (
        TensorMap(qkv, _KEYS),
        qkv,
        out,
        table,
        site.step,
        len(table),
        site.number,
        site.per_step,
    )
    launch(kernel, blocks, _THREADS, _SHARED_BYTES, args)
    return out


def probe(
    attention: Callable[..., Tensor], qkv: Tensor, _: Packing, *num_heads: int, **__: Any
) -> list[Tensor]:
    width = qkv.shape[1] // 3 * 2
    past, later, keep = (
        Memory(noise(qkv[:, :width], frames)[None, None], qkv[:1]) for frames in (150, 50, 100)
    )
    members = [Member(0, 470), Member(470, 230, 50, (past, later), keep)]
    site = Site(torch.zeros(1, dtype=torch.int64, device=qkv.device), 0, 1, width)
    packing = Packing.build(members, 13, qkv.device)
    return [attention(noise(qkv, 700), packing, *num_heads, site=site), keep.keys_values]
