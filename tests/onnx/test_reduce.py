"""Reductions, the positions of extremes, and running totals."""

import numpy as np
import pytest
from models import check, ints, node, normal, steps

REDUCTIONS = {
    "ReduceL1": lambda x, **axes: np.abs(x).sum(**axes),
    "ReduceL2": lambda x, **axes: np.sqrt((x * x).sum(**axes)),
    "ReduceLogSum": lambda x, **axes: np.log(x.sum(**axes)),
    "ReduceLogSumExp": lambda x, **axes: np.log(np.exp(x).sum(**axes)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **axes: (x * x).sum(**axes),
}


def check_all(inputs, feeds, weights, axis, keepdims, opset=23, **attributes):
    x = feeds["x"]
    nodes = [node(t, inputs, t, keepdims=keepdims, **attributes) for t in REDUCTIONS]
    want = [
        np.asarray(reduce(x.astype(np.float64), axis=axis, keepdims=bool(keepdims))).astype(x.dtype)
        for reduce in REDUCTIONS.values()
    ]
    check(nodes, feeds, " ".join(REDUCTIONS), weights, want=want, opset=opset)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_each_way_to_give_axes(dtype, keepdims):
    x = {"x": (1 + np.abs(normal(2, 3, 2))).astype(dtype)}
    axes = {"axes": ints(-1, 0)}
    check_all("x", x, {}, None, keepdims)
    check_all("x", x, {}, (0, 2), keepdims, opset=11, axes=[-1, 0])
    check_all("x axes", x, axes, (0, 2), keepdims)
    check_all("x axes", x | axes, {}, (0, 2), keepdims)
    check_all("x axes", x | {"axes": ints()}, {}, None, keepdims)
    check_all("x axes", x | {"axes": ints()}, {}, (), keepdims, noop_with_empty_axes=1)
    check_all("x", x, {}, (), keepdims, noop_with_empty_axes=1)


def test_constant_axes_make_one_step():
    feeds = {"x": normal(3, 5)}
    predictor = check(node("ReduceMean", "x axes"), feeds, weights={"axes": ints(-1)})
    assert steps(predictor, feeds) == ["ReduceMean"]


@pytest.mark.parametrize(
    ("dtype", "least", "most"),
    [(np.float32, -np.inf, np.inf), (np.int8, -128, 127), (np.uint8, 0, 255), (bool, 0, 1)],
)
def test_extremes_of_no_elements(dtype, least, most):
    nodes = [node("ReduceMax", "x"), node("ReduceMin", "x", "z")]
    want = [np.array([least], dtype), np.array([most], dtype)]
    check(nodes, {"x": np.zeros(0, dtype)}, "y z", want=want)


def test_log_sum_exp_neither_overflows_nor_makes_nans():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]])
    want = [np.float32([1000 + np.log(2), -np.inf, np.inf, np.nan])]
    check(node("ReduceLogSumExp", "x", axes=[1], keepdims=0), {"x": x}, want=want, opset=13)


@pytest.mark.parametrize("last", [0, 1])
def test_positions_of_tied_extremes(last):
    nodes = [node(t, "x", t, select_last_index=last) for t in ["ArgMax", "ArgMin"]]
    check(nodes, {"x": normal(9, 4).astype(np.int8)}, "ArgMax ArgMin")


@pytest.mark.parametrize("op_type", ["CumSum", "CumProd"])
@pytest.mark.parametrize("attributes", [{}, {"exclusive": 1, "reverse": 1}])
def test_running_totals(op_type, attributes):
    x, axis = {"x": normal(3, 5, 2)}, {"axis": np.int64(-2)}
    check(node(op_type, "x axis", **attributes), x, weights=axis, opset=26)
    check(node(op_type, "x axis", **attributes), x | axis, opset=26)


def test_log_cum_sum_exp():
    x = normal(3, 5) * 100
    want = [np.logaddexp.accumulate(x, axis=1)]
    check(node("LogCumSumExp", "x", axis=1), {"x": x}, want=want, opset=29)
