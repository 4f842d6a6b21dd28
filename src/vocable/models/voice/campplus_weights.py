"""CAM++'s weights: found in its ONNX file, or generated for the stand-in model."""

import math

import torch

from vocable.models.checkpoint import generated
from vocable.models.voice.campplus import (
    BLOCKS,
    BOTTLENECK,
    FBANK_BINS,
    GROWTH,
    HEAD_CHANNELS,
    RESIDUAL_BLOCKS,
    SPEAKER_WIDTH,
    CamPlusPlus,
)
from vocable.models.voice.onnx_file import OnnxFile, Slot


def read_campplus(file: OnnxFile, device: torch.device) -> CamPlusPlus:
    """Raises `UnknownLayoutError` unless the file holds exactly this network's weights."""
    slots = _slots()
    weights = file.read(slots, torch.device("cpu"))
    for norm in [name.removesuffix(".variance") for name in slots if name.endswith(".variance")]:
        epsilon = file.epsilon(slots[f"{norm}.variance"].node)
        weights[f"{norm}.scale"] /= (weights.pop(f"{norm}.variance") + epsilon).sqrt()
        weights[f"{norm}.shift"] -= weights.pop(f"{norm}.mean") * weights[f"{norm}.scale"]
    return CamPlusPlus(weights, device)


def generate_campplus(device: torch.device) -> CamPlusPlus:
    """The real layers with weights of noise, scaled to keep activations near 1."""
    weights = {}
    for name, slot in _slots().items():
        if name.endswith(".weight"):
            std, mean = _gain(name) / math.sqrt(math.prod(slot.shape[1:])), 0.0
        elif name.endswith((".bias", ".shift", ".scale")):
            std, mean = 0.1, float(name.endswith(".scale"))
        else:
            continue
        weights[name] = torch.as_tensor(generated.noise(f"speaker{name}", slot.shape, 0, std, mean))
    return CamPlusPlus(weights, device)


def _gain(name: str) -> float:
    if name == "/head/conv1.weight":
        return 0.5  # a filterbank of speech has a spread of about 3
    if name.startswith("/head/"):
        return 1.0  # the residual sums make up for the ReLUs
    return 2.5 if "linear_local" in name else math.sqrt(2.0)  # the gate halves the local branch


def _slots() -> dict[str, Slot]:
    """Each weight by scope. The export folded a batch norm into any convolution just before it."""
    slots = {}

    def convolution(scope: str, *shape: int, bias: bool = True) -> None:
        slots[f"{scope}.weight"] = Slot(f"{scope}/Conv", 1, shape)
        if bias:
            slots[f"{scope}.bias"] = Slot(f"{scope}/Conv", 2, shape[:1])

    def norm(scope: str, width: int) -> None:
        for position, part in enumerate(("scale", "shift", "mean", "variance"), 1):
            slots[f"{scope}.{part}"] = Slot(f"{scope}/BatchNormalization", position, (width,))

    convolution("/head/conv1", HEAD_CHANNELS, 1, 3, 3)
    for block in RESIDUAL_BLOCKS:
        convolution(f"{block}/conv1", HEAD_CHANNELS, HEAD_CHANNELS, 3, 3)
        convolution(f"{block}/conv2", HEAD_CHANNELS, HEAD_CHANNELS, 3, 3)
        if block.endswith(".0"):
            convolution(f"{block}/shortcut/shortcut.0", HEAD_CHANNELS, HEAD_CHANNELS, 1, 1)
    convolution("/head/conv2", HEAD_CHANNELS, HEAD_CHANNELS, 3, 3)

    width = BOTTLENECK
    convolution("/xvector/tdnn/linear", width, HEAD_CHANNELS * FBANK_BINS // 8, 5)
    for number, (num_layers, _) in enumerate(BLOCKS, 1):
        for index in range(num_layers):
            layer = f"/xvector/block{number}/tdnnd{index + 1}"
            norm(f"{layer}/nonlinear1/batchnorm", width)
            convolution(f"{layer}/linear1", BOTTLENECK, width, 1)
            convolution(f"{layer}/cam_layer/linear_local", GROWTH, BOTTLENECK, 3, bias=False)
            convolution(f"{layer}/cam_layer/linear1", BOTTLENECK // 2, BOTTLENECK, 1)
            convolution(f"{layer}/cam_layer/linear2", GROWTH, BOTTLENECK // 2, 1)
            width += GROWTH
        transit = f"/xvector/transit{number}"
        norm(f"{transit}/nonlinear/batchnorm", width)
        convolution(f"{transit}/linear", width // 2, width, 1, bias=number == len(BLOCKS))
        width //= 2
    convolution("/xvector/dense/linear", SPEAKER_WIDTH, 2 * width, 1, bias=False)
    norm("/xvector/dense/nonlinear/batchnorm", SPEAKER_WIDTH)
    return slots
