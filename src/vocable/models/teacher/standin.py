"""Generated weights for a teacher, for benchmarks."""

import math
import re
import zlib

import torch
from torch import Tensor

from vocable.models.teacher import layout
from vocable.models.teacher.config import Config


def generate(config: Config, depth: int, device: torch.device) -> dict[str, Tensor]:
    """The tensors up to block `depth`, drawn on the device. Each layer keeps its input's scale."""
    generator, tensors = torch.Generator(device), {}
    for name, shape in layout.shapes(config).items():
        if (block := re.match(r"encoder\.layers\.(\d+)", name)) and int(block[1]) >= depth:
            continue
        if name.endswith(("norm.weight", "weight_g")):
            mean, deviation = 1.0, 0.1
        else:
            mean, deviation = 0.0, math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.02
        generator.manual_seed(zlib.crc32(name.encode()))
        tensor = torch.empty(shape, device=device)
        tensors[name] = tensor.normal_(mean, deviation, generator=generator)
    return tensors
