"""The language model's layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from vocable.kernels.dense import Dense


class Layer(NamedTuple):
    """One Qwen2 transformer layer."""

    qkv: Dense
    out: Dense
    gate_up: Dense
    down: Dense


@dataclass(frozen=True)
class Backbone:
    """A stack of layers with rotary attention."""

    layers: Sequence[Layer]
    rotary: Tensor  # [positions, cosines then sines]

    @cached_property
    def addresses(self) -> Tensor:
        """[layers, products, weight then bias], for a kernel that runs every layer."""
        found = [[(d.weight.data_ptr(), d.bias.data_ptr()) for d in one] for one in self.layers]
        return torch.tensor(found, device=self.rotary.device)
