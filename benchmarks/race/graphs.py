"""A whole net, described once and emitted both as a NetDef and as ONNX."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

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

    def conv(self, x: str, channels: int, filters: int, kernel: int, **args: int) -> str:
        w = self.filters(filters, channels // args.get("group", 1), kernel, kernel)
        args.setdefault("pad", kernel // 2)
        return self.add("Conv", x, w, self.weight((filters,), -0.1, 0.1), kernel=kernel, **args)

    def conv_relu(self, x: str, channels: int, filters: int, kernel: int, **args: int) -> str:
        return self.add("Relu", self.conv(x, channels, filters, kernel, **args))

    def fc(self, x: str, features: int, outputs: int) -> str:
        return self.add(
            "FC", x, self.filters(outputs, features), self.weight((outputs,), -0.1, 0.1)
        )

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
            sizes = [f"{node.output}_sizes"] * (node.type == "Concat")
            getattr(net, node.type)(inputs, [blobs[node.output], *sizes], **node.args)
        net.Proto().external_output.append(blobs[self.output])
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


def product_by(w: NDArray[np.float32]) -> Graph:
    """X times the transpose of `w`. That is a constant, so a runtime may pack it beforehand."""
    graph = Graph(weights={"W": np.ascontiguousarray(w.T)})
    graph.add("MatMul", "X", "W")
    return graph


def _onnx_nodes(node: Node) -> list[tuple[str, list[str], list[str], dict[str, Any]]]:
    if node.type == "FC":
        flat = f"{node.output}_flat"
        return [
            ("Flatten", node.inputs[:1], [flat], {}),
            ("Gemm", [flat, *node.inputs[1:]], [node.output], {"transB": 1}),
        ]
    spellings = {"kernel": ("kernel_shape", 2), "stride": ("strides", 2), "pad": ("pads", 4)}
    attributes = {k: v for k, v in node.args.items() if k not in ("is_test", "global_pooling")}
    for ours, (theirs, count) in spellings.items():
        if ours in attributes:
            attributes[theirs] = [attributes.pop(ours)] * count
    op_type = "BatchNormalization" if node.type == "SpatialBN" else node.type
    if node.args.get("global_pooling"):
        op_type = f"Global{op_type}"
    return [(op_type, node.inputs, [node.output], attributes)]
