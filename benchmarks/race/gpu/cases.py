"""What is timed on a GPU, in the order of its value: a run may be cut short."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from race.graphs import Graph
from race.models import GRAPHS
from race.workloads import WORKLOADS, Shape, Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    # As "Type inputs outputs argument=value". A whole net has none.
    operators: tuple[str, ...] = ()
    # The operators that make some of the inputs.
    setup: tuple[str, ...] = ()
    # The goal that it counts towards.
    goal: str | None = None

    @property
    def has_products(self) -> bool:
        """Whether TF32 can matter."""
        return self.workload.kind in ("graph", "train_dlrm", "dot", "fc", "conv")

    def inputs(self) -> dict[str, Any]:
        arrays: dict[str, Any] = self.workload.inputs()
        if "indices" in arrays:
            count = len(arrays["indices"])
            arrays["indices"] = np.random.default_rng(0).integers(len(arrays["table"]), size=count)
        if "lengths" in arrays:
            bags = len(arrays["lengths"])
            arrays["lengths"] = np.full(bags, len(arrays["indices"]) // bags, np.int32)
        return arrays

    def tiny(self) -> Case:
        """Small enough for the emulator."""
        w = self.workload
        shapes = {name: tuple(min(size, 6) for size in shape) for name, shape in w.shapes.items()}
        if w.kind == "conv":
            shapes["dY"] = (6, 6, 2, 2)
        if w.kind == "graph":
            tiny_net = "tiny_transformer" if w.options["graph"] == "transformer" else "tiny_cnn"
            w = replace(w, options=w.options | {"graph": tiny_net})
        return replace(self, workload=replace(w, shapes=shapes))


def transformer(layers: int = 6, heads: int = 12, width: int = 384) -> Graph:
    """An encoder, by default of MiniLM's sizes."""
    g = Graph()

    def fc(x: str, before: int, after: int) -> str:
        return g.add("FC", x, g.filters(after, before), g.weight((after,), -0.1, 0.1), axis=2)

    def split(x: str) -> str:
        return g.add("Transpose", g.add("Reshape", x, shape=[0, 0, heads, -1]), axes=[0, 2, 1, 3])

    def add_and_norm(x: str, y: str) -> str:
        affine = g.weight((width,), 0.5, 1.5), g.weight((width,), -0.1, 0.1)
        return g.add("LayerNorm", g.add("Sum", x, y), *affine, axis=2, elementwise_affine=1)

    x = "data"
    for _ in range(layers):
        y = g.add("Attention", *[split(fc(x, width, width)) for _ in "qkv"])
        y = g.add("Reshape", g.add("Transpose", y, axes=[0, 2, 1, 3]), shape=[0, 0, width])
        x = add_and_norm(x, fc(y, width, width))
        x = add_and_norm(x, fc(g.add("Gelu", fc(x, width, 4 * width)), 4 * width, width))
    return g


def tiny_cnn() -> Graph:
    """It has each kind of operator that the image nets have."""
    g = Graph()
    x = g.add("MaxPool", g.add("Relu", g.conv_bn("data", 3, 8, 3)), kernel=3, stride=2, pad=1)
    g.fc(g.add("AveragePool", g.add("Sum", g.conv(x, 8, 8, 3, group=8), x), global_pooling=1), 8, 4)
    return g


NETS: dict[str, Callable[[], Graph]] = {
    "resnet50": GRAPHS["resnet50"],
    "mobilenet_v2": GRAPHS["mobilenet_v2"],
    "transformer": transformer,
    "tiny_cnn": tiny_cnn,
    "tiny_transformer": lambda: transformer(1, 2, 6),
}


def _net(graph: str, shape: Shape, precision: str = "float32", goal: str | None = None) -> Case:
    name = f"{graph}, batch {shape[0]}, {precision}"
    options = {"graph": graph, "precision": precision}
    tolerance = 1e-4 if precision == "float32" else 5e-2
    return Case(
        Workload(name, "graph", "", {"data": shape}, options, tolerance=tolerance), goal=goal
    )


def _moving(name: str, kind: str, op: str, shapes: dict[str, Shape], **options: Any) -> Case:
    line = " ".join([op, *(f"{k}={v}".replace(" ", "") for k, v in options.items())])
    return Case(Workload(name, kind, "", shapes, options), (line,), goal="copy")


def _raced(name: str, *operators: str, goal: str | None = None, setup: str = "") -> Case:
    """One of the CPU's workloads, at whose sizes a GPU may mostly wait for launches."""
    return Case(WORKLOADS[name], operators, (setup,) if setup else (), goal)


def _resized(case: Case, *sizes: int, goal: str | None = None) -> Case:
    """The first input gets these leading sizes, and so do the others that had the same."""
    w = case.workload
    old = next(iter(w.shapes.values()))[: len(sizes)]
    shapes = {n: sizes + s[len(old) :] if s[: len(old)] == old else s for n, s in w.shapes.items()}
    name = f"{w.name}, {list(next(iter(shapes.values())))}"
    return replace(case, workload=replace(w, name=name, shapes=shapes), goal=goal)


def _mapping(name: str, op: str, goal: str | None = "entmax") -> Case:
    return _raced(name, f"{op} X Y", f"{op}Gradient Y,dY dX", goal=goal)


def _attention(name: str, alpha: float) -> Case:
    ops = "Attention Q,K,V Y,support", "AttentionGradient Q,K,V,support,dY dQ,dK,dV"
    return _raced(name, *(f"{op} alpha={alpha}" for op in ops))


_IMAGE, _TOKENS = (3, 224, 224), (128, 384)
_TABLE = (1 << 19, 128)
_PARTS = "values,bitmask,row_offsets,shape"
_COMPRESS = f"BitmaskCompress W {_PARTS}"
_SOFTMAX = _mapping("softmax", "Softmax", goal=None)
_VOCABULARY = _mapping("entmax15_vocab", "Entmax15")
_MUL = _raced("mul_grad", "MulGradient dC,A,B dA,dB")
_DIV = _raced("div_grad", "DivGradient dC,A,B,C dA,dB")
_SUM = _raced("reduce_sum_grad", "ReduceSum X Y", "ReduceSumGradient dY,X,Y dX")
_BISECT = "EntmaxBisect X,alpha Y n_iter=25", "EntmaxBisectGradient Y,dY,alpha dX,dA"

CASES = {
    case.workload.name: case
    for case in [
        _net("resnet50", (1, *_IMAGE), goal="resnet50"),
        _mapping("sparsemax", "Sparsemax"),
        _mapping("entmax15", "Entmax15"),
        _raced("entmax_alpha", *_BISECT, goal="entmax"),
        _VOCABULARY,
        _resized(_VOCABULARY, 4, 1 << 20, goal="entmax"),
        _moving("add", "eager_add", "Add A,B C", {"A": (1 << 26,), "B": (1 << 26,)}),
        *[_resized(case, 1 << 20, goal="copy") for case in (_MUL, _DIV)],
        _resized(_SUM, 1 << 17, goal="copy"),
        _resized(_SOFTMAX, 1 << 21, goal="copy"),
        *[
            _moving(f"transpose, {list(shape)}", "transpose", "Transpose X Y", {"X": shape}, axes=a)
            for shape, a in [
                ((8192, 8192), (1, 0)),
                ((96, 256, 56, 56), (0, 2, 3, 1)),
                ((128, 512, 16, 64), (0, 2, 1, 3)),
            ]
        ],
        _moving(
            "gather", "gather", "Gather table,indices Y", {"table": _TABLE, "indices": (1 << 19,)}
        ),
        _moving(
            "bags of 64",
            "bags",
            "SparseLengthsSum table,indices,lengths Y",
            {"table": _TABLE, "indices": (1 << 20,), "lengths": (1 << 14,)},
        ),
        _net("resnet50", (1, *_IMAGE), "float16"),
        _net("transformer", (1, *_TOKENS)),
        _net("transformer", (1, *_TOKENS), "bfloat16"),
        _net("resnet50", (32, *_IMAGE)),
        _net("resnet50", (32, *_IMAGE), "bfloat16"),
        _net("transformer", (32, *_TOKENS), "float16"),
        _net("mobilenet_v2", (32, *_IMAGE)),
        _raced("dot", "MatMul A,B C"),
        _raced("fc", "FC X,W,b Y", "FCGradient X,W,dY dW,db,dX"),
        _raced("conv", "Conv X,W,b Y", "ConvGradient X,W,dY dW,db,dX"),
        _resized(_SOFTMAX, 4, 1 << 20),
        _attention("attention", 1.5),
        _attention("attention_short", 1.5),
        _attention("attention_softmax", 1.0),
        _raced("train_dlrm"),
        _raced("compress", _COMPRESS),
        _raced("decompress", f"BitmaskDecompress {_PARTS} Y", setup=_COMPRESS),
        _raced("bitmask_fc", f"BitmaskFC X,{_PARTS} Y", setup=_COMPRESS),
        _SOFTMAX,
        _MUL,
        _DIV,
        _SUM,
    ]
}
