"""PyTorch's way through the workloads that only a GPU runs. The others are with_pytorch's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from race.contenders import with_pytorch
from race.gpu.cases import NETS
from race.timing import Runner
from race.workloads import Arrays, Shape, Workload

_F = torch.nn.functional


def _conv(
    x: Any, w: Any, b: Any = None, *, pad: int, stride: int = 1, group: int = 1, **_: int
) -> Any:
    return _F.conv2d(x, w, b, stride, pad, groups=group)


# By Caffe2's names and arguments, as far as our nets use them.
_EAGER: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "SpatialBN": lambda x, scale, bias, mean, var, is_test: _F.batch_norm(
        x, mean, var, scale, bias
    ),
    "Relu": torch.relu_,
    "Sum": torch.add,
    "MaxPool": lambda x, kernel, stride, pad: _F.max_pool2d(x, kernel, stride, pad),
    "AveragePool": lambda x, global_pooling: _F.adaptive_avg_pool2d(x, 1).flatten(1),
    "FC": lambda x, w, b, axis=1: _F.linear(x, w, b),
    "Reshape": lambda x, shape: x.reshape(*x.shape[:2], *shape[2:]),
    "Transpose": lambda x, axes: x.permute(axes),
    "Attention": _F.scaled_dot_product_attention,
    "LayerNorm": lambda x, scale, bias, **_: _F.layer_norm(x, scale.shape, scale, bias),
    "Gelu": _F.gelu,
}


def graph(inputs: Arrays, graph: str, precision: str) -> Runner:
    """Eager. In 16 bits the weights and all the values have that type."""
    built, dtype = NETS[graph](), getattr(torch, precision)
    values = {name: torch.tensor(a, dtype=dtype) for name, a in (inputs | built.weights).items()}
    calls = [(n.output, partial(_EAGER[n.type], **n.args), n.inputs) for n in built.nodes]

    def run() -> list[Any]:
        with torch.inference_mode():
            for output, call, names in calls:
                values[output] = call(*[values[name] for name in names])
        return [values[built.output]]

    return Runner(run)


def transpose(inputs: Arrays, axes: Shape) -> Runner:
    x = torch.tensor(inputs["X"]).permute(axes)
    y = x.contiguous()
    return Runner(lambda: [y.copy_(x)])


def gather(inputs: Arrays) -> Runner:
    table, indices = map(torch.tensor, inputs.values())
    y = table[indices]
    return Runner(lambda: [torch.index_select(table, 0, indices, out=y)])


def bags(inputs: Arrays) -> Runner:
    table, indices, lengths = map(torch.tensor, inputs.values())
    offsets = lengths.cumsum(0) - lengths
    return Runner(lambda: [_F.embedding_bag(indices, table, offsets, mode="sum")])


def compress(inputs: Arrays) -> Runner:
    """Only the values."""
    w = torch.tensor(inputs["W"])
    return Runner(lambda: [w[w != 0]])


_OWN: list[Callable[..., Runner]] = [graph, transpose, gather, bags, compress]


def runner(workload: Workload, inputs: Arrays, device: str) -> Runner | None:
    make = (vars(with_pytorch) | {f.__name__: f for f in _OWN}).get(workload.kind)
    with torch.device(device):  # Not while it is timed, since it slows every call.
        return make(dict(inputs), **workload.options) if make else None
