"""Products with float16 weights, by FBGEMM, for layers that wait on memory rather than arithmetic.

Inputs, sums and results stay in float32, so a trained model's large activations are safe.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from vocable.kernels.dense import Dense

MIN_WEIGHTS = 1 << 19  # below this, the call costs more than the bytes that it saves


def pack(layer: Dense) -> Dense:
    weight = layer.weight
    if weight.shape[1] > 1 or weight.numel() < MIN_WEIGHTS:
        return layer
    if not all(bound.abs() <= torch.finfo(torch.float16).max for bound in weight.aminmax()):
        return layer
    packed = torch.ops.quantized.linear_prepack_fp16(weight[:, 0], layer.bias)
    return replace(layer, weight=weight.to("meta"), product=partial(_multiply, packed))


def _multiply(packed: torch.ScriptObject, x: Tensor) -> Tensor:
    return torch.ops.quantized.linear_dynamic_fp16(x, packed)
