"""DLRM, the click model, with the sizes of its authors' benchmark and plain SGD."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

TABLES, ROWS, WIDTH = 8, 1_000_000, 64
BATCH, LOOKUPS = 2048, 100
RATE = 0.01
# The pairs of vectors that interact: the bottom MLP's result and a sum from each table.
PAIRS = np.tril_indices(TABLES + 1, -1)
WIDTHS = {"bottom": (512, 512, WIDTH), "top": (WIDTH + len(PAIRS[0]), 1024, 1024, 1024, 1)}
LAYERS = {name: [f"{name}{i}" for i in range(len(widths) - 1)] for name, widths in WIDTHS.items()}

SHAPES: dict[str, tuple[int, ...]] = {
    "dense": (BATCH, WIDTHS["bottom"][0]),
    "target": (BATCH, 1),
    # Tables repeat these rows, since drawing 2 GB of numbers would take longer than the race.
    "rows": (TABLES, 1009, WIDTH),
    **{
        layer: (after, before)
        for name, widths in WIDTHS.items()
        for layer, before, after in zip(LAYERS[name], widths, widths[1:])
    },
}
# What the contenders must agree on after a step, beside the loss.
CHECKED = ["bottom0", "top0"]


def layer(inputs: dict[str, Any], name: str) -> tuple[Any, Any]:
    """The first weights and biases."""
    after, before = SHAPES[name]
    return inputs[name] * (2 / (before + after)) ** 0.5, np.zeros(after, np.float32)


def tables(inputs: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each table, and the LOOKUPS indices of each sample, one table at a time to save memory."""
    random = np.random.RandomState(0)
    for rows in inputs["rows"]:
        yield np.resize(rows / LOOKUPS, (ROWS, WIDTH)), random.randint(0, ROWS, BATCH * LOOKUPS)


def training_net(core: Any, workspace: Any, inputs: dict[str, Any]) -> Any:
    """Feeds the blobs, and builds the operators that dlrm_s_caffe2.py does."""
    net, feed = core.Net("dlrm"), workspace.FeedBlob
    dense: list[str] = []

    def mlp(x: Any, name: str, last: str) -> Any:
        for fc in LAYERS[name]:
            dense.extend([fc, f"{fc}_b"])
            for blob, array in zip(dense[-2:], layer(inputs, fc)):
                feed(blob, array)
            activation = getattr(net, last if fc == LAYERS[name][-1] else "Relu")
            x = activation(net.FC([x, *dense[-2:]], f"{fc}_y"), f"{fc}_z")
        return x

    feed("dense", inputs["dense"])
    feed("target", np.float32(inputs["target"] > 0))
    feed("lengths", np.full(BATCH, LOOKUPS, np.int32))
    feed("pairs", PAIRS[0] * (TABLES + 1) + PAIRS[1])
    feed("one", np.ones(1, np.float32))
    feed("iteration", np.zeros(1, np.int64))
    sums = []
    for i, (table, indices) in enumerate(tables(inputs)):
        feed(f"table{i}", table)
        feed(f"indices{i}", indices)
        sums.append(net.SparseLengthsSum([f"table{i}", f"indices{i}", "lengths"], f"sum{i}"))
    x = mlp("dense", "bottom", "Relu")
    vectors, _ = net.Concat([x, *sums], ["vectors", "vector_sizes"], axis=1, add_axis=1)
    products = net.Flatten(net.BatchMatMul([vectors, vectors], "products", trans_b=1), "flat")
    pairs = net.BatchGather([products, "pairs"], "interactions")
    features, _ = net.Concat([x, pairs], ["features", "feature_sizes"], axis=1)
    errors = net.SquaredL2Distance([mlp(features, "top", "Sigmoid"), "target"], "errors")
    loss = net.AveragedLoss(net.Scale(errors, "squares", scale=2.0), "loss")

    net.Iter("iteration", "iteration")
    rate = net.LearningRate("iteration", "rate", base_lr=-RATE, policy="fixed")
    gradients = net.AddGradientOperators([loss])
    for blob in dense:
        net.WeightedSum([blob, "one", gradients[blob], rate], blob)
    for i in range(TABLES):
        net.ScatterWeightedSum([f"table{i}", "one", *gradients[f"table{i}"], rate], f"table{i}")
    return net
