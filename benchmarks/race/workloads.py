"""What is timed. Every contender draws the same inputs from here."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from race import dlrm, lstm

Arrays = dict[str, NDArray[np.float32]]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    name: str
    # The name of the contenders' function for it.
    kind: str
    summary: str
    shapes: dict[str, Shape]
    options: dict[str, Any] = field(default_factory=dict)
    # Over all rounds.
    min_runs: int = 1
    # The share of W that is zeros.
    sparsity: float = 0
    # The relative distance allowed between results. None where the peer computes something else.
    tolerance: float | None = 1e-4
    # One of a family of slow workloads. It runs only beside PyTorch, briefly, and on all cores.
    variant: bool = False

    def inputs(self) -> Arrays:
        random = np.random.default_rng(0)
        arrays = {n: random.standard_normal(s, dtype=np.float32) for n, s in self.shapes.items()}
        if self.kind == "div_grad":
            arrays["B"] = np.abs(arrays["B"]) + 1
            arrays["C"] = arrays["A"] / arrays["B"]
        if self.kind == "train_cnn":
            arrays |= {n: w / w[0].size ** 0.5 for n, w in arrays.items() if n != "data"}
        if "alpha" in arrays:
            arrays["alpha"] = random.uniform(1.01, 2.01, self.shapes["alpha"]).astype(np.float32)
        if self.sparsity:
            arrays["W"][random.random(self.shapes["W"], dtype=np.float32) < self.sparsity] = 0
        return arrays


def broadcast_axes(full: Shape, small: Shape) -> Shape:
    padded = (1,) * (len(full) - len(small)) + small
    return tuple(axis for axis, size in enumerate(padded) if size == 1)


def _broadcasts(kind: str, op: str) -> list[Workload]:
    patterns: list[tuple[str, Shape, Shape]] = [
        ("", (9508, 80), (80,)),
        ("/row", (9508, 80), (9508, 1)),
        ("/channel", (31, 67, 19, 19), (67, 1, 1)),
    ]
    return [
        Workload(kind + suffix, kind, f"{op}, {list(a)} by {list(b)}", {"dC": a, "A": a, "B": b})
        for suffix, a, b in patterns
    ]


def _reduction(suffix: str, shape: Shape, axes: Shape) -> Workload:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    summary = f"ReduceSum of {list(shape)} over {list(axes)}, and its gradient"
    shapes = {"X": shape, "dY": kept}
    return Workload("reduce_sum_grad" + suffix, "reduce_sum_grad", summary, shapes, {"axes": axes})


def _fc(name: str, x: Shape, axis: int, variant: bool = True) -> Workload:
    features = int(np.prod(x[axis:]))
    shapes = {"X": x, "W": (1000, features), "b": (1000,), "dY": (*x[:axis], 1000)}
    summary = f"{list(x)} from axis {axis} on to 1000 features, and all gradients"
    return Workload(name, "fc", summary, shapes, {"axis": axis} if variant else {}, variant=variant)


def _conv(
    name: str, x: Shape, filters: int, kernel: int, bias: bool = True, **args: int
) -> Workload:
    reach = 2 * args.get("pad", 0) - (kernel - 1) * args.get("dilation", 1) - 1
    y = (x[0], filters, *[(size + reach) // args.get("stride", 1) + 1 for size in x[2:]])
    shapes = {"X": x, "W": (filters, x[1], kernel, kernel), "b": (filters,), "dY": y}
    if not bias:
        del shapes["b"]
    details = "".join(f", {key} {value}" for key, value in args.items()) + ", no bias" * (not bias)
    summary = f"{list(x)}, {filters} filters of {kernel}x{kernel}{details}, and all gradients"
    return Workload(name, "conv", summary, shapes, args, variant="/" in name)


def _convs() -> list[Workload]:
    large = ((8, 256, 128, 128), 256, 5)
    geometries = [
        _conv(f"conv/s{s}d{d}p{p}{'b' * bias}", *large, bias, stride=s, dilation=d, pad=p)
        for s, d, p, bias in product((1, 2), (1, 2), (0, 1), (True, False))
        if (d, p, bias) != (1, 0, True)
    ]
    return [
        _conv("conv", *large),
        _conv("conv_stride2", *large, stride=2),
        *geometries,
        _conv("conv/3x3/64", (3, 64, 53, 51), 64, 3, pad=1),
        _conv("conv/3x3/odd", (5, 101, 41, 39), 77, 3),
        _conv("conv/3x3/7px", (164, 64, 7, 7), 64, 3, pad=1),
        _conv("conv/3x3/256", (41, 256, 14, 14), 256, 3, pad=1),
        _conv("conv/3x3/dilated", (2, 64, 65, 65), 64, 3, pad=2, dilation=2),
        _conv("conv/5x5/64", (1, 64, 91, 89), 67, 5, pad=2),
        _conv("conv/5x5/odd", (37, 130, 15, 15), 250, 5),
        _conv("conv/3x3/16", (32, 16, 32, 32), 16, 3, pad=1),
        _conv("conv/3x3/512", (4, 512, 7, 7), 512, 3, pad=1),
        _conv("conv/3x3/stride", (8, 128, 56, 56), 128, 3, pad=1, stride=2),
        _conv("conv/1x1", (8, 256, 28, 28), 128, 1),
        _conv("conv/7x7", (8, 3, 224, 224), 64, 7, pad=3, stride=2),
    ]


def _model(name: str, batch: int, side: int = 224) -> Workload:
    shapes: dict[str, Shape] = {"data": (batch, 3, side, side)}
    label = name if batch == 1 else f"{name}/{batch}"
    return Workload(label, "graph", f"Inference, batch {batch}", shapes, {"graph": name})


def _net_files(name: str, summary: str, **options: Any) -> Workload:
    """Each runtime fills the weights with its own random numbers, so the results differ."""
    return Workload(name, "net_files", summary, {}, options, tolerance=None)


def model_folder(folder: Path) -> Workload:
    net, init = (next(folder.resolve().glob(f"{n}_net.*"), None) for n in ("predict", "init"))
    if not (net and init):
        raise SystemExit(f"{folder} must have an init_net.* and a predict_net.*")
    return _net_files(str(folder.resolve()), "", net=str(net), init_net=str(init))


_SMALL_CNN = "nets/small_cnn.pbtxt"
_ATTENTION = (15360, 30)
_VOCABULARY = (256, 32000)


def _mapping(name: str, kind: str, op: str, shape: Shape, **options: Any) -> Workload:
    shapes = {"X": shape, "dY": shape}
    summary = f"{op} of {list(shape)}"
    if op == "EntmaxBisect":
        shapes["alpha"] = (shape[0], 1)
        summary += " with an alpha from 1.01 to 2.01 for each row"
    summary += "".join(f", {key} {value}" for key, value in options.items())
    summary += {
        "mapping": ", forward and backward",
        "mapping_in_torch": ", through doppio.torch and autograd",
        "mapping_or_softmax": ", forward and backward, beside the peer's softmax",
    }[kind]
    # The peer's bisection, and its dAlpha near alpha = 1, have few digits in float32.
    tolerance = None if kind == "mapping_or_softmax" else 0.05 if op == "EntmaxBisect" else 1e-4
    return Workload(name, kind, summary, shapes, {"op": op, **options}, tolerance=tolerance)


def _entmax() -> list[Workload]:
    # The peer is given the k of its partial sort where that helps it.
    lengths = [(8, {}), (128, {}), (1000, {"k": 64}), (100_000, {"k": 256})]
    return [
        _mapping("sparsemax", "mapping", "Sparsemax", _ATTENTION),
        _mapping("entmax15", "mapping", "Entmax15", _ATTENTION),
        *[
            _mapping(f"entmax15/{length}", "mapping", "Entmax15", (800_000 // length, length), **k)
            for length, k in lengths
        ],
        _mapping("entmax15/axis", "mapping", "Entmax15", (33, 29, 481), axis=1),
        _mapping("entmax15/softmax", "mapping_or_softmax", "Entmax15", _ATTENTION),
        _mapping("entmax_alpha", "mapping", "EntmaxBisect", _ATTENTION, n_iter=25),
        _mapping("entmax_alpha/10", "mapping", "EntmaxBisect", _ATTENTION, n_iter=10),
        _mapping("entmax15_vocab", "mapping", "Entmax15", _VOCABULARY, k=256),
        _mapping("entmax15_vocab/softmax", "mapping_or_softmax", "Entmax15", _VOCABULARY),
    ]


def _entmax_in_torch() -> list[Workload]:
    kind = "mapping_in_torch"
    return [
        _mapping("torch/sparsemax", kind, "Sparsemax", _ATTENTION),
        _mapping("torch/entmax15", kind, "Entmax15", _ATTENTION),
        _mapping("torch/entmax_alpha", kind, "EntmaxBisect", _ATTENTION, n_iter=25),
        _mapping("torch/entmax15_vocab", kind, "Entmax15", _VOCABULARY, k=256),
    ]


def _attention(name: str, shape: Shape, alpha: float | None = 1.5, **options: Any) -> Workload:
    """The peer computes softmax whatever alpha is. None stands for a learned one."""
    shapes = dict.fromkeys(("Q", "K", "V", "dY"), shape)
    summary = f"Attention of {list(shape)}, "
    if alpha is None:
        shapes["alpha"] = shape[1:2]
        summary += "a learned alpha from 1.01 to 2.01 for each head"
    else:
        summary += f"alpha {alpha:g}"
    summary += "".join(f", {key} {value}" for key, value in options.items())
    return Workload(
        name,
        "attention",
        summary + ", forward and backward, beside the peer's softmax attention",
        shapes,
        {"alpha": alpha, **options},
        tolerance=1e-4 if alpha == 1 else None,
        variant="/" in name,
    )


def _attentions() -> list[Workload]:
    usual = (2, 8, 1024, 64)
    return [
        _attention("attention", usual),
        _attention("attention_short", (64, 8, 30, 64)),
        _attention("attention_softmax", usual, alpha=1.0),
        _attention("attention/256", (8, 8, 256, 64)),
        _attention("attention/4096", (1, 2, 4096, 64)),
        _attention("attention/width32", (2, 8, 1024, 32)),
        _attention("attention/width128", (2, 4, 1024, 128)),
        _attention("attention/odd", (3, 5, 777, 50)),
        _attention("attention/causal", usual, causal=1),
        _attention("attention/alpha2", usual, alpha=2.0),
        _attention("attention/alpha1.25", usual, alpha=1.25),
        _attention("attention/learned", usual, alpha=None),
        # The scores are so close to each other that every key is in the support.
        _attention("attention/flat", usual, scale=0.001),
    ]


def _bitmask(kind: str, what: str) -> list[Workload]:
    w = (16384, 4096)
    return [
        Workload(
            kind if percent == 50 else f"{kind}/{percent}%",
            kind,
            f"{what} {list(w)}, {percent}% zeros",
            {"W": w},
            sparsity=percent / 100,
        )
        for percent in (50, 10, 90, 99)
    ]


def pruned_fc(name: str, rows: int, w: Shape, percent: int) -> Workload:
    summary = f"{rows} row{'s' * (rows != 1)} times {list(w)}, {percent}% zeros"
    shapes = {"X": (rows, w[1]), "W": w}
    return Workload(name, "bitmask_fc", summary, shapes, sparsity=percent / 100)


WORKLOADS = {
    workload.name: workload
    for workload in [
        *_broadcasts("mul_grad", "MulGradient"),
        *_broadcasts("div_grad", "DivGradient"),
        _reduction("", (100, 1000), (0, 1)),
        _reduction("/0", (100, 1000), (0,)),
        _reduction("/1", (100, 1000), (1,)),
        _reduction("/middle", (23, 101, 47), (1,)),
        Workload(
            "softmax",
            "softmax",
            "[15360, 30], and its gradient",
            {"X": (15360, 30), "dY": (15360, 30)},
        ),
        *_entmax(),
        *_attentions(),
        *_bitmask("compress", "BitmaskCompress of"),
        *_bitmask("decompress", "BitmaskDecompress to"),
        pruned_fc("bitmask_fc", 1, (16384, 4096), 50),
        pruned_fc("bitmask_fc/10%", 1, (16384, 4096), 10),
        pruned_fc("bitmask_fc/99%", 1, (16384, 4096), 99),
        pruned_fc("bitmask_fc_90", 1, (16384, 4096), 90),
        pruned_fc("bitmask_fc_90_16", 16, (4096, 1024), 90),
        pruned_fc("bitmask_fc_90_128", 128, (4096, 1024), 90),
        pruned_fc("bitmask_fc_50_16", 16, (4096, 1024), 50),
        pruned_fc("bitmask_fc/odd", 45, (1001, 2053), 80),
        Workload(
            "dot", "dot", "[1000, 2000] times [2000, 1000]", {"A": (1000, 2000), "B": (2000, 1000)}
        ),
        _fc("fc", (1000, 1000), axis=1, variant=False),
        _fc("fc/flattened", (1000, 4, 2, 3, 1000), axis=1),
        _fc("fc/last_axis", (1000, 4, 2, 3, 1000), axis=4),
        *_convs(),
        _model("resnet50", 1),
        _model("small_net", 1),
        *[
            _model(name, batch, 227 if name == "squeezenet" else 224)
            for name in ("alexnet", "inception_v1", "squeezenet", "mobilenet_v2")
            for batch in (1, 8)
        ],
        _model("vgg16", 1),
        _net_files("small_cnn", f"benchmarks/{_SMALL_CNN} as written", net=_SMALL_CNN),
        _net_files(
            "small_cnn/backward", "The same, and all gradients", net=_SMALL_CNN, backward=True
        ),
        Workload(
            "train_lstm",
            "train_lstm",
            "A training step of an LSTM: 2 layers, 256 wide, 50 steps, batch 32",
            lstm.SHAPES,
        ),
        Workload(
            "train_cnn",
            "train_cnn",
            "A training step of examples/fashion_mnist.py, batch 128",
            {
                "data": (128, 1, 28, 28),
                "conv1_w": (32, 1, 3, 3),
                "conv2_w": (64, 32, 3, 3),
                "hidden_w": (128, 3136),
                "logits_w": (10, 128),
            },
            tolerance=1e-3,
        ),
        Workload(
            "train_dlrm",
            "train_dlrm",
            "A training step of DLRM, batch 2048, with 100 lookups in each of 8 tables of "
            "[1000000, 64]",
            dlrm.SHAPES,
            min_runs=10,
        ),
        Workload(
            "op_overhead",
            "graph",
            "1000 chained Adds of 4 floats",
            {"data": (4,), "step": (4,)},
            {"graph": "adds"},
        ),
        Workload("eager_add", "eager_add", "One eager Add of 4 floats", {"A": (4,), "B": (4,)}),
        Workload(
            "eager_reduce",
            "eager_reduce",
            "An eager ReduceSum of [100, 1000] and its gradient, 10,000 times",
            {"X": (100, 1000), "dY": ()},
            min_runs=10_000,
        ),
        Workload(
            "run_net",
            "run_net",
            "One Add of 4 floats, by RunNet from Python",
            {"A": (4,), "B": (4,)},
        ),
        *_entmax_in_torch(),
        Workload(
            "transformer_step",
            "transformer_step",
            "A training step in PyTorch of a freshly initialised transformer (2 layers, 4 heads of "
            "64, batch 2, length 1024), with entmax_attention at alpha 1.5 beside softmax",
            {"X": (2, 1024, 256), "target": (2, 1024, 256)},
            {"layers": 2, "heads": 4},
            tolerance=None,
        ),
    ]
}
