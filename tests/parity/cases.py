"""The reference set: outputs of the original program on stand-in weights."""

import json
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.support.paths import REFERENCE

INDEX = json.loads((REFERENCE / "index.json").read_text(encoding="utf-8"))
SEED = INDEX["seed"]
HALF_MARGIN = 3  # times the error of a simulated 16-bit run


@cache
def _tensors(file):
    return load_file(REFERENCE / file)


class Case:
    def __init__(self, name):
        self.name, self.entry = name, INDEX["cases"][name]
        self.config, self.params = self.entry["config"], self.entry["params"]
        for output, limits in self.entry["outputs"].items():
            if self.entry["kind"] == "lm" and output.startswith("logp"):
                limits.setdefault("half", self._half(output))

    def __contains__(self, name):
        return name in self.entry["inputs"]

    def __getitem__(self, name):
        """An input or an expected output."""
        listed = self.entry["inputs"] | self.entry["outputs"]
        tensor = _tensors(self.entry["file"])[listed[name]["key"]]
        return tensor.float() if tensor.is_floating_point() else tensor.long()

    def check(self, name, ours, half=None):
        """`half` names the 16-bit figure that applies, in place of the float32 tolerance."""
        limits, ours = self.entry["outputs"][name], torch.as_tensor(np.array(_on_host(ours)))
        assert list(ours.shape) == limits["shape"]
        error = (ours - self[name]).double()
        rms = error.square().mean().sqrt().item()
        if half:
            assert rms <= HALF_MARGIN * self._half(name)[half]["rms"]
        else:
            assert not error.numel() or error.abs().max().item() <= limits["atol"]
            assert "rms_tol" not in limits or rms <= limits["rms_tol"]

    def _half(self, name):
        """Not every case has 16-bit figures; the first case with the same output then serves."""
        others = (c for c in INDEX["cases"].values() if c["config"] == self.config)
        outputs = (c["outputs"].get(name, {}) for c in [self.entry, *others])
        return next(output["half"] for output in outputs if "half" in output)


def _on_host(value):
    if not torch.is_tensor(value):
        return value
    return (value.float() if value.is_floating_point() else value).cpu().numpy()


def cases(kind, **params):
    """Run a test on each case of that kind and those parameters."""
    names = [
        name
        for name, case in INDEX["cases"].items()
        if case["kind"] == kind and params.items() <= case["params"].items()
    ]
    return pytest.mark.parametrize("case", [Case(name) for name in names], ids=names)
