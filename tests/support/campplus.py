"""An ONNX file with the node names and structure of the released CAM++, and random weights.

Written from the network's description, sharing nothing with the module that it tests.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class _Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.names = [], [], set()

    def op(self, scope, kind, *inputs, **attributes):
        name, repeats = f"{scope}/{kind}", 0
        while name in self.names:
            repeats += 1
            name = f"{scope}/{kind}_{repeats}"
        self.names.add(name)
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def constant(self, scope, value, dtype=np.int64):
        return self.op(scope, "Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, value):
        name = f"onnx::Conv_{4423 + len(self.weights)}"
        self.weights.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name

    def conv(self, scope, x, shape, bias=True, gain=1.4, **attributes):
        inputs = [self.weight(self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape))]
        if bias:
            inputs.append(self.weight(self.random.normal(0, 0.2, shape[0])))
        return self.op(scope, "Conv", x, *inputs, kernel_shape=shape[2:], **attributes)

    def norm(self, scope, x, width, affine=True):
        mean, variance = self.random.normal(0, 0.3, width), self.random.uniform(0.5, 1.5, width)
        if affine:
            # As after training: scales of both signs, and channels that weight decay has killed.
            scale = self.random.uniform(0.7, 1.3, width) * self.random.choice([1, 1, -1], width)
            scale[:6] = 0, 1e-42, -1e-30, 1e-12, -1e-6, 3e-3
            variance[5] = 1e-5  # shows the epsilon
            pair = self.weight(scale), self.weight(self.random.normal(0, 0.3, width))
        else:
            pair = [self.constant(scope, np.full(width, fill), np.float32) for fill in (1, 0)]
        statistics = self.weight(mean), self.weight(variance)
        return self.op(scope, "BatchNormalization", x, *pair, *statistics, epsilon=1e-5)


def _head(g, x):
    def conv(scope, x, stride=1, inputs=32, gain=1.1):
        return g.conv(scope, x, (32, inputs, 3, 3), gain=gain, pads=[1] * 4, strides=[stride, 1])

    x = g.op("/head", "Unsqueeze", x, g.constant("/head", [1]))  # [batch, 1, frequencies, frames]
    x = g.op("/head", "Relu", conv("/head/conv1", x, inputs=1, gain=0.5))
    for layer in ("layer1", "layer2"):
        for index, stride in enumerate((2, 1)):
            scope = f"/head/{layer}/{layer}.{index}"
            y = conv(f"{scope}/conv2", g.op(scope, "Relu", conv(f"{scope}/conv1", x, stride)))
            if stride == 2:
                x = g.conv(f"{scope}/shortcut/shortcut.0", x, (32, 32, 1, 1), strides=[2, 1])
            x = g.op(scope, "Relu", g.op(scope, "Add", y, x))
    x = g.op("/head", "Relu", conv("/head/conv2", x, 2))
    return g.op("/head", "Reshape", x, g.constant("/head", [0, 320, -1]))


def _context_aware_mask(g, scope, h, dilation, segment):
    def ints(*values):
        return g.constant(scope, values)

    shape = {"pads": [dilation] * 2, "dilations": [dilation]}
    local = g.conv(f"{scope}/linear_local", h, (32, 128, 3), bias=False, gain=2, **shape)
    pooled = g.op(scope, "Pad", h, ints(0, 0, 0, 0, 0, 0), mode="constant")
    window = {"kernel_shape": [segment], "strides": [segment], "pads": [0, 0], "ceil_mode": 1}
    pooled = g.op(scope, "AveragePool", pooled, **window)
    pooled = g.op(scope, "Unsqueeze", pooled, ints(-1))
    pooled = g.op(scope, "Expand", pooled, ints(1, 1, 1, segment))
    pooled = g.op(scope, "Reshape", pooled, ints(0, 0, -1))
    length = g.op(scope, "Gather", g.op(scope, "Shape", h), ints(2))
    pooled = g.op(scope, "Slice", pooled, ints(0), length, ints(2))
    context = g.op(scope, "Add", g.op(scope, "ReduceMean", h, axes=[-1]), pooled)
    context = g.op(f"{scope}/relu", "Relu", g.conv(f"{scope}/linear1", context, (64, 128, 1)))
    gate = g.op(f"{scope}/sigmoid", "Sigmoid", g.conv(f"{scope}/linear2", context, (32, 64, 1)))
    return g.op(scope, "Mul", local, gate)


def _statistics(g, x):
    scope = "/xvector/stats"
    mean = g.op(scope, "ReduceMean", x, axes=[-1])
    centred = g.op(scope, "Sub", x, mean)
    variance = g.op(scope, "ReduceMean", g.op(scope, "Mul", centred, centred), axes=[-1])
    count = g.op(scope, "Gather", g.op(scope, "Shape", x), g.constant(scope, 2))
    count = g.op(scope, "Cast", count, to=TensorProto.FLOAT)
    fewer = g.op(scope, "Sub", count, g.constant(scope, 1, np.float32))
    variance = g.op(scope, "Div", g.op(scope, "Mul", variance, count), fewer)
    return g.op(scope, "Concat", mean, g.op(scope, "Sqrt", variance), axis=1)


def write_campplus(path, seed=0, segment=100):
    """Another `segment` gives a file with the same weights that computes something else."""
    g = _Graph(seed)

    def activate(scope, x, width):
        return g.op(f"{scope}/relu", "Relu", g.norm(f"{scope}/batchnorm", x, width))

    x = _head(g, g.op("", "Transpose", "input", perm=[0, 2, 1]))
    x = g.conv("/xvector/tdnn/linear", x, (128, 320, 5), gain=0.7, pads=[2, 2], strides=[2])
    x, width = g.op("/xvector/tdnn/nonlinear/relu", "Relu", x), 128
    for block, num_layers, dilation in ((1, 12, 1), (2, 24, 2), (3, 16, 2)):
        for layer in range(1, num_layers + 1):
            scope = f"/xvector/block{block}/tdnnd{layer}"
            h = activate(f"{scope}/nonlinear1", x, width)
            h = g.conv(f"{scope}/linear1", h, (128, width, 1), gain=1.2)
            h = g.op(f"{scope}/nonlinear2/relu", "Relu", h)
            y = _context_aware_mask(g, f"{scope}/cam_layer", h, dilation, segment)
            x, width = g.op(f"/xvector/block{block}", "Concat", x, y, axis=1), width + 32
        x = activate(f"/xvector/transit{block}/nonlinear", x, width)
        x = g.conv(f"/xvector/transit{block}/linear", x, (width // 2, width, 1), bias=block == 3)
        width //= 2
    x = _statistics(g, g.op("/xvector/out_nonlinear/relu", "Relu", x))
    x = g.conv("/xvector/dense/linear", x, (192, 1024, 1), bias=False)
    x = g.op("/xvector/dense", "Squeeze", x, g.constant("/xvector/dense", [2]))
    g.norm("/xvector/dense/nonlinear/batchnorm", x, 192, affine=False)
    g.nodes[-1].output[0] = "output"

    graph = helper.make_graph(
        g.nodes,
        "campplus",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", "frames", 80])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", "width"])],
        g.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7)
    onnx.save(model, path)
    return path
