"""Between convolutions, images keep their channels last."""

import numpy as np
import pytest
from models import check, ints, node, normal, steps


def run_between_convolutions(nodes, weights, spatial=(6, 7)):
    """`nodes` make b from a. Returns the steps that only change the order of axes."""
    feeds = {"x": normal(2, 4, *spatial)}
    weights = weights | {"w": normal(4, 4, *(1 for _ in spatial))}
    predictor = check([node("Conv", "x w", "a"), *nodes, node("Conv", "b w")], feeds, "y", weights)
    return [step for step in steps(predictor, feeds) if step.startswith(("ToChannels", "Transp"))]


CASES = {
    "resize": ([node("Resize", "a - s", "b", mode="linear")], {"s": np.float32([1, 1, 2, 1.5])}),
    "resize by its own shape": (
        [
            node("Shape", "a", "front", end=2),
            node("Concat", "front back", "sizes", axis=0),
            node("Resize", "a - - sizes", "b"),
        ],
        {"back": ints(12, 21)},
    ),
    "squeeze and excite": (
        [node("ReduceMean", "a axes", "mean"), node("Mul", "a mean", "b")],
        {"axes": ints(-1, 2)},
    ),
    "split": (
        [node("Split", "a sizes", "p q", axis=1), node("Concat", "q p", "b", axis=-3)],
        {"sizes": ints(1, 3)},
    ),
    "pad and slice": (
        [node("Pad", "a pads", "p", mode="reflect"), node("Slice", "p starts ends", "b")],
        {"pads": ints(0, 1, 2, 0, 0, 0, 1, 3), "starts": ints(0, 1, 1), "ends": ints(2, 5, -1)},
    ),
    "instance norm": ([node("InstanceNormalization", "a g g", "b")], {"g": normal(4)}),
    "group norm, as PyTorch exports it": (
        [
            node("Reshape", "a grouping", "groups"),
            node("InstanceNormalization", "groups ones zeros", "normed"),
            node("Shape", "a", "shape"),
            node("Reshape", "normed shape", "image"),
            node("Mul", "image gamma", "scaled"),
            node("Add", "scaled beta", "b"),
        ],
        {
            "grouping": ints(0, 2, -1),
            "ones": np.ones(2, np.float32),
            "zeros": np.zeros(2, np.float32),
            "gamma": normal(4, 1, 1),
            "beta": normal(4, 1, 1, seed=1),
        },
    ),
    "a block of ConvNeXt": (
        [
            node("Transpose", "a", "rows", perm=[0, 2, 3, 1]),
            node("LayerNormalization", "rows g g", "normed"),
            node("MatMul", "normed m", "mixed"),
            node("Transpose", "mixed", "image", perm=[0, 3, 1, 2]),
            node("Mul", "image gamma", "scaled"),
            node("Add", "scaled a", "b"),
        ],
        {"g": normal(4), "m": normal(4, 4), "gamma": normal(4, 1, 1)},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_only_the_ends_are_reordered(name):
    assert run_between_convolutions(*CASES[name]) == ["ToChannelsLast", "ToChannelsFirst"]


def test_one_spatial_axis():
    nodes = [
        node("MaxPool", "a", "pooled", kernel_shape=[2]),
        node("Mul", "pooled gamma", "scaled"),
        node("Transpose", "scaled", "rows", perm=[0, 2, 1]),
        node("LayerNormalization", "rows g g", "normed"),
        node("Transpose", "normed", "b", perm=[0, 2, 1]),
    ]
    weights = {"g": normal(4), "gamma": normal(4, 1)}
    assert run_between_convolutions(nodes, weights, (9,)) == ["ToChannelsLast", "ToChannelsFirst"]


@pytest.mark.parametrize(("axes", "reorders"), [((2, 3), 0), ((1,), 0), ((-1,), 1), ((0,), 1)])
def test_a_reduction_that_drops_its_axes(axes, reorders):
    feeds = {"x": normal(2, 4, 6, 7)}
    nodes = [node("Conv", "x w", "a"), node("ReduceSum", "a axes", keepdims=0)]
    predictor = check(nodes, feeds, weights={"w": normal(5, 4, 1, 1), "axes": ints(*axes)})
    assert steps(predictor, feeds).count("ToChannelsFirst") == reorders
