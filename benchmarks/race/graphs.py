"""Whole nets, each described once and emitted both as a NetDef and as ONNX."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from race.workloads import Arrays, Shape


@dataclass(frozen=True)
class Node:
    # Caffe2's name and arguments.
    type: str
    inputs: list[str]
    output: str
    args: dict[str, Any]


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    weights: Arrays = field(default_factory=dict)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    @property
    def output(self) -> str:
        return self.nodes[-1].output

    def add(self, op_type: str, *inputs: str, **args: Any) -> str:
        self.nodes.append(Node(op_type, list(inputs), f"value{len(self.nodes)}", args))
        return self.output

    def weight(self, shape: Shape, low: float, high: float) -> str:
        name = f"weight{len(self.weights)}"
        self.weights[name] = self.random.uniform(low, high, shape).astype(np.float32)
        return name

    def filters(self, *shape: int) -> str:
        limit = float(np.sqrt(3 / np.prod(shape[1:])))
        return self.weight(shape, -limit, limit)

    def conv_bn(self, x: str, channels: int, filters: int, kernel: int, stride: int = 1) -> str:
        w = self.filters(filters, channels, kernel, kernel)
        y = self.add("Conv", x, w, kernel=kernel, stride=stride, pad=kernel // 2)
        ranges = [(0.5, 1.5), (-0.1, 0.1), (-0.1, 0.1), (0.5, 1.5)]  # Scale, bias, mean, variance.
        return self.add("SpatialBN", y, *[self.weight((filters,), *r) for r in ranges], is_test=1)

    def to_net(self, core: Any) -> Any:
        """`core` is doppio's or Caffe2's. Relu runs in place, as in published nets."""
        net = core.Net("graph")
        blobs: dict[str, str] = {}
        for node in self.nodes:
            inputs = [blobs.get(name, name) for name in node.inputs]
            blobs[node.output] = inputs[0] if node.type == "Relu" else node.output
            getattr(net, node.type)(inputs, blobs[node.output], **node.args)
        return net

    def to_onnx(self, inputs: Arrays) -> bytes:
        from onnx import TensorProto, helper, numpy_helper

        def tensor(name: str, shape: Shape | None = None) -> Any:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            [helper.make_node(*n[:3], **n[3]) for node in self.nodes for n in _onnx_nodes(node)],
            "graph",
            [tensor(name, array.shape) for name, array in inputs.items()],
            [tensor(self.output)],
            [numpy_helper.from_array(array, name) for name, array in self.weights.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())


def _onnx_nodes(node: Node) -> list[tuple[str, list[str], list[str], dict[str, Any]]]:
    if node.type == "FC":
        flat = f"{node.output}_flat"
        return [
            ("Flatten", node.inputs[:1], [flat], {}),
            ("Gemm", [flat, *node.inputs[1:]], [node.output], {"transB": 1}),
        ]
    spellings = {"kernel": ("kernel_shape", 2), "stride": ("strides", 2), "pad": ("pads", 4)}
    attributes = {
        spellings[k][0]: [v] * spellings[k][1] for k, v in node.args.items() if k in spellings
    }
    op_type = "BatchNormalization" if node.type == "SpatialBN" else node.type
    if node.args.get("global_pooling"):
        op_type = f"Global{op_type}"
    return [(op_type, node.inputs, [node.output], attributes)]


def resnet50() -> Graph:
    g = Graph()
    x = g.add("Relu", g.conv_bn("data", 3, 64, kernel=7, stride=2))
    x = g.add("MaxPool", x, kernel=3, stride=2, pad=1)
    channels = 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.add("Relu", g.conv_bn(x, channels, width, kernel=1))
            y = g.add("Relu", g.conv_bn(y, width, width, kernel=3, stride=stride))
            y = g.conv_bn(y, width, 4 * width, kernel=1)
            shortcut = g.conv_bn(x, channels, 4 * width, 1, stride) if block == 0 else x
            x = g.add("Relu", g.add("Sum", y, shortcut))
            channels = 4 * width
    x = g.add("AveragePool", x, global_pooling=1)
    g.add("FC", x, g.filters(1000, channels), g.weight((1000,), -0.1, 0.1))
    return g


def adds() -> Graph:
    g = Graph()
    x = "data"
    for _ in range(1000):
        x = g.add("Add", x, "step")
    return g


GRAPHS = {"resnet50": resnet50, "adds": adds}
