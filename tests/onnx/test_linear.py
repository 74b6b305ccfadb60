"""Products, and the norms of rows."""

import numpy as np
import pytest
from models import check, node, normal


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 5), (5, 17)),
        ((2, 3, 5), (5, 4)),
        ((5,), (5, 4)),
        ((3, 5), (5,)),
        ((5,), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((0, 5), (5, 4)),
        ((3, 0), (0, 4)),
    ],
)
def test_matmul_follows_numpy(a, b, constant):
    a, b = normal(*a), normal(*b, seed=1)
    feeds, weights = ({"a": a}, {"b": b}) if constant else ({"a": a, "b": b}, {})
    check(node("MatMul", "a b"), feeds, weights=weights, want=[a @ b])


@pytest.mark.parametrize("c", [None, (), (1,), (4,), (3, 1), (3, 4)])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (0.5, 2.0), (1.0, 0.0)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(c, alpha, beta, trans_a, trans_b):
    weights = {"b": normal(4, 5) if trans_b else normal(5, 4)}
    if c is not None:
        weights["c"] = normal(*c)
    options = {"alpha": alpha, "beta": beta, "transA": trans_a, "transB": trans_b}
    a = normal(5, 3) if trans_a else normal(3, 5)
    check(node("Gemm", " ".join(["a", *weights]), **options), {"a": a}, weights=weights)


@pytest.mark.parametrize("a", [(5,), (2, 5, 5)])
@pytest.mark.parametrize("trans_a", [0, 1])
def test_gemm_takes_any_leading_axes(a, trans_a):
    a, weights = normal(*a), {"b": normal(5, 4), "c": normal(4)}
    want = (a.swapaxes(-1, -2) if trans_a and a.ndim > 1 else a) @ weights["b"] + weights["c"]
    check(node("Gemm", "a b c", transA=trans_a), {"a": a}, "y", weights, want=[want], opset=29)


@pytest.mark.parametrize(
    ("axis", "scale"),
    [(-1, (7,)), (-1, (1,)), (-1, (3, 1)), (1, (3, 7)), (1, (7,)), (0, (2, 3, 7))],
)
def test_norms_of_rows(axis, scale):
    x, weights = normal(2, 3, 7), {"s": normal(*scale), "b": normal(*scale, seed=1)}
    over_rows = {"axis": tuple(range(axis % 3, 3)), "keepdims": True}
    mean = x.mean(**over_rows)
    inverse = 1 / np.sqrt(((x - mean) ** 2).mean(**over_rows) + np.float32(0.1))
    scaled = (x - mean) * inverse * weights["s"]
    attributes = {"axis": axis, "epsilon": 0.1}
    layer = node("LayerNormalization", "x s b", "y mean inverse", **attributes)
    check(layer, {"x": x}, "y mean inverse", weights, want=[scaled + weights["b"], mean, inverse])
    check(layer, {"x": x}, "y", weights, want=[scaled + weights["b"]])
    check(node("LayerNormalization", "x s", **attributes), {"x": x}, "y", weights, want=[scaled])
    want = x / np.sqrt((x * x).mean(**over_rows) + np.float32(0.1)) * weights["s"]
    check(node("RMSNormalization", "x s", **attributes), {"x": x}, "y", weights, want=[want])
