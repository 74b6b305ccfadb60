"""Operators that take or make indices."""

import numpy as np
import pytest
from models import check, ints, node, normal

X = normal(3, 4, 5)


def indices(size, *shape):
    return np.random.default_rng(size).integers(-size, size, shape)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gathers(axis):
    check(node("Gather", "x i", axis=axis), {"x": X, "i": indices(3, 2, 6)})
    check(node("Gather", "x i", axis=axis), {"x": X, "i": np.int32(-1)})
    i = indices(3, *X.shape)
    want = np.take_along_axis(X, i, axis)
    check(node("GatherElements", "x i", axis=axis), {"x": X, "i": i}, want=[want])
    check(node("GatherND", "x i", batch_dims=abs(axis)), {"x": X, "i": indices(3, 3, 6, 2)})


@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.bool_])
@pytest.mark.parametrize(
    ("reduction", "combine"),
    [("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("min", np.minimum)],
)
def test_scatters_reduce_repeated_indices(reduction, combine, dtype):
    x, updates = ((normal(*shape) * 2).round().astype(dtype) for shape in ((3, 5), (7, 5)))
    rows = indices(3, 7, 1)
    want = x.copy()
    combine.at(want, rows[:, 0], updates)
    for op, i in (("ScatterND", rows), ("ScatterElements", rows.repeat(5, 1))):
        check(node(op, "x i u", reduction=reduction), {"x": x, "i": i, "u": updates}, want=[want])


def test_scatters_assign():
    feeds = {"x": X[0], "i": ints([3, -1], [0, 1]), "u": normal(2, 2)}
    check(node("ScatterElements", "x i u", axis=1), feeds)
    want = X[0].copy()
    np.put_along_axis(want[:2], feeds["i"], feeds["u"], 1)
    check(node("Scatter", "x i u", axis=1), feeds, want=[want], opset=9)
    feeds = {"x": X, "u": normal(3, 2, 5), "i": ints(0, 3, 9)}
    check(node("TensorScatter", "x u i", mode="circular"), feeds, opset=24)


def test_one_hot():
    feeds = {"i": indices(6, 2, 3).astype(np.float32), "d": np.int32(4), "v": np.int8([3, -1])}
    check(node("OneHot", "i d v", axis=1), feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int64])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_gives_a_tie_to_the_earlier(dtype, largest):
    x = np.abs(indices(9, 40, 3)).astype(dtype)
    order = np.argsort(x * (-1.0 if largest else 1.0), 0, kind="stable")
    op = node("TopK", "x k", "y i", axis=0, largest=largest)
    for k in (0, 3, 40):
        want = [np.take_along_axis(x, order[:k], 0), order[:k]]
        check(op, {"x": x}, "y i", {"k": ints(k)}, want=want)


def test_old_top_k_has_an_attribute():
    order = np.argsort(-X)[..., :2]
    want = [np.take_along_axis(X, order, -1), order]
    check(node("TopK", "x", "y i", k=2), {"x": X}, "y i", want=want, opset=9)


def test_selections_by_value():
    rounded = X.round()
    check(node("NonZero", "x"), {"x": rounded})
    check(node("Compress", "x c", axis=-1), {"x": X, "c": [False, True, True]})
    check(node("Compress", "x c"), {"x": X, "c": [False, False]})
    for x, axis in ((rounded, {}), (X[:, :, [1, 0, 1, 1]] > 0, {"axis": 2})):
        want = np.unique(x, True, True, True, **axis)
        want = [want[0], *(part.ravel() for part in want[1:])]
        check(node("Unique", "x", "y i j n", **axis), {"x": x}, "y i j n", want=want)


def test_triangles_and_sequences():
    check(node("Trilu", "x k", upper=0), {"x": X > 0, "k": np.int64(-1)})
    check(node("Trilu", "x k"), {"x": X}, weights={"k": np.int64(2)})
    check(node("ReverseSequence", "x n", batch_axis=0, time_axis=1), {"x": X, "n": ints(4, 1, 2)})


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered):
    feeds = {"b": np.abs(normal(2, 30, 4)), "s": normal(2, 3, 30)}
    limits = {"n": ints(6), "iou": np.float32([0.2]), "least": np.float32([-0.3])}
    op = node("NonMaxSuppression", "b s n iou least", center_point_box=centered)
    check(op, feeds, weights=limits)
