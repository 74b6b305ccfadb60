"""Convolutions and products of quantised models become integer layers."""

import numpy as np
import pytest
from models import assert_close, ints, load, model, normal, steps
from onnx.reference import ReferenceEvaluator
from qdq import Builder, integers

from doppio import workspace

IMAGE = {"x": normal(2, 4, 5, 6)}
ROWS = {"x": normal(2, 5, 8)}
SIGNS = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def in_nhwc(*inner):
    return ["Q", "ToChannelsLast", *inner, "DQ", "ToChannelsFirst"]


@SIGNS
@pytest.mark.parametrize("weights", [np.uint8, np.int8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_conv(dtype, weights, per_channel):
    b = Builder(dtype)
    w = b.filters(19, 4, 3, 3, dtype=weights, per_channel=per_channel)
    y = b.op("Conv", b.rounded("x"), w, b.bias(19), pads=[1, 0, 2, 1], strides=[2, 1])
    assert b.steps(IMAGE, b.rounded(b.op("Relu", y))) == in_nhwc("Conv+Relu+Q")


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((1, 6, 7, 7), (6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_LOWER"}),
        ((1, 6, 7, 7), (4, 3, 2, 2), {"group": 2, "dilations": [2, 3]}),
        ((2, 3, 9), (5, 3, 3), {"pads": [1, 1]}),
    ],
)
def test_kinds_of_conv_with_a_float_bias(x, w, attributes):
    b = Builder()
    bias = np.arange(w[0], dtype=np.float32) / 8
    y = b.op("Conv", b.rounded("x"), b.filters(*w), bias, **attributes)
    assert b.steps({"x": normal(*x)}, b.rounded(y)) == in_nhwc("Conv+Q")


@SIGNS
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm(dtype, transposed):
    b = Builder(dtype)
    w = b.filters(7, 8) if transposed else b.filters(8, 7, axis=-1)
    y = b.op("Gemm", b.rounded("x"), w, b.bias(7), transB=transposed)
    first, layer, last = b.steps({"x": normal(3, 8)}, b.rounded(y))
    assert (first, last) == ("Q", "DQ")
    assert layer.endswith("+Add+Q")


def test_linear_as_pytorch_exports_it_after_training():
    b = Builder()
    grid = np.float32([1 / 32, 1 / 64, 1 / 16]), np.int8([0, 0, 0])
    w = b.op("DequantizeLinear", b.op("QuantizeLinear", normal(3, 8), *grid, axis=0), *grid, axis=0)
    y = b.op("Add", normal(3), b.op("MatMul", b.rounded("x"), b.op("Transpose", w, perm=[1, 0])))
    assert b.steps(ROWS, y) == ["Q", "BatchMatMul+Add"]


@SIGNS
def test_residual_blocks(dtype):
    b = Builder(dtype)
    x = b.rounded("x")
    total = b.op("Add", b.rounded(b.conv(x), 1 / 4), b.rounded(b.conv(x), 1 / 8, 99))
    x = b.rounded(b.op("Relu", total), 1 / 64, 0)
    y = b.rounded(b.op("Add", x, b.rounded(b.conv(x), 1 / 8)))
    assert b.steps(IMAGE, y) == in_nhwc("Conv+Q", "Conv+Q+DQ+Add+Relu+Q", "Conv+Q+DQ+Add+Q")


@pytest.mark.parametrize("quantized", [False, True])
def test_residuals_that_broadcast_or_hold_nans(quantized):
    b = Builder()
    product = b.rounded(b.op("MatMul", b.rounded("x"), b.filters(8, 7, axis=1)), 1 / 8)
    y = b.rounded(b.op("Relu", b.op("Add", product, b.rounded("r") if quantized else "r")))
    predictor = None
    for shape in (2, 5, 7), (1, 1, 7), (2, 5, 1):
        for x in normal(2, 5, 8), normal(1, 1, 8):
            predictor = b.check({"x": x, "r": np.round(normal(*shape) * 16) / 16}, y)
    nans = {"x": ROWS["x"], "r": np.full((2, 5, 7), np.nan, np.float32)}
    assert "BatchMatMul+QuantizeLinear+DequantizeLinear+Add+Relu+QuantizeLinear" in steps(
        predictor, nans
    )
    assert quantized or not predictor.run(nans)[0].any()  # NaN becomes the zero point.


def dynamic_layer(b, quantized, op_type, w, per_filter):
    x, scale, zero_point = quantized
    filters = np.prod(per_filter)
    sums = b.op(op_type, x, w, zero_point, np.int8(0))
    scales = b.op("Mul", scale, np.abs(normal(*per_filter, seed=len(b.nodes))) / 100)
    y = b.op("Mul", b.op("Cast", sums, to=1), scales)
    return b.op("Add", normal(filters, seed=len(b.nodes)).reshape(per_filter), y)


def test_dynamic_attention_quantizes_once_for_q_k_and_v():
    b = Builder()
    x = b.op("DynamicQuantizeLinear", "x", outputs=3)
    heads = []
    for seed, order in enumerate([[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]]):
        y = dynamic_layer(b, x, "MatMulInteger", integers(np.int8, 8, 16, seed=seed), (16,))
        heads.append(b.op("Transpose", b.op("Reshape", y, ints(0, 0, 2, 8)), perm=order))
    y = b.op("MatMul", b.op("Softmax", b.op("MatMul", *heads[:2])), heads[2])
    layer, attention = b.steps(ROWS, y)
    assert layer == "DynamicQ" + "+MatMulInteger+Cast+Mul+Add" * 3
    assert "Softmax" in attention


def test_dynamic_conv_with_a_residual():
    b = Builder()
    x = b.op("DynamicQuantizeLinear", "x", outputs=3)
    y = dynamic_layer(b, x, "ConvInteger", integers(np.int8, 4, 4, 1, 1), (4, 1, 1))
    found = b.steps(IMAGE, b.op("Relu", b.op("Add", y, "x")))
    assert found[1:-1] == ["DynamicQ+ConvInteger+Cast+Mul+Add+Add+Relu"]


@SIGNS
def test_qlinear_operators(dtype):
    b = Builder(dtype)
    grid = b.grid(1 / 32, 128)
    x = b.op("QuantizeLinear", "x", *grid)
    for seed in 0, 1:
        w = integers(np.int8, 4, 4, 1, 1, seed=seed), np.float32(2**-8), np.int8(0)
        x = b.op("QLinearConv", x, *grid, *w, *grid, np.int32([100, -2000, 0, 7]))
        x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 1])
    layer = "ConvInteger+Add+Cast+Mul+Q"
    found = b.steps(IMAGE, b.op("DequantizeLinear", x, *grid))
    assert found == in_nhwc(layer, "MaxPool", layer, "MaxPool")


def test_new_shapes_and_ranks_restore_the_weights():
    b = Builder()
    shared = b.filters(8, 8, axis=1, dtype=np.uint8)
    y = b.op("MatMul", b.rounded(b.op("MatMul", b.rounded("x"), shared)), shared)
    proto = model(b.nodes, ROWS, y, b.weights)
    predictor = load(proto)
    for shape in (2, 5, 8), (1, 70, 8), (2, 0, 8), (3, 8), (8,):
        feeds = {"x": normal(*shape)}
        assert_close(predictor.run(feeds)[0], ReferenceEvaluator(proto).run(None, feeds)[0])


@pytest.mark.parametrize(("channels", "group"), [(64, 1), (1, 64), (32, 2)])
def test_packed_filters_are_restored_for_another_rank(channels, group):
    b = Builder()
    w = b.filters(64, channels, 3, 3)
    y = b.op("Add", b.op("Conv", b.rounded("x", 1 / 2), w, group=group), "r")
    feeds = {"x": normal(1, 64, 8, 8), "r": np.float32([0])}
    predictor = b.check(feeds, y)
    assert_close(predictor.run(feeds | {"r": np.float32([[0]])})[0], predictor.run(feeds)[0], 0)


def test_layers_are_fused_after_a_shape_that_only_a_run_can_tell():
    b = Builder(np.int8)
    x = b.op("Transpose", b.rounded(b.op("Compress", "x", "keep", axis=0)), perm=[1, 0, 2])
    y = b.rounded(b.op("MatMul", x, b.filters(8, 7, axis=1)))
    found = b.steps(ROWS | {"keep": np.array([False, True])}, y)
    assert found[-4:] == ["Q", "Transpose", "BatchMatMul+Q", "DQ"]


def test_a_layer_costs_a_byte_for_each_integer():
    b = Builder()
    y = b.rounded(b.op("MatMul", b.rounded("x"), b.filters(8, 7, axis=1)))
    predictor = b.check(ROWS, y)
    assert steps(predictor, ROWS, "flops")[1] == 10 * 7 * (2 * 8 + 1)
    assert steps(predictor, ROWS, "bytes")[1] == 10 * 8 + 8 * 7 + 2 * 4 * 7 + 10 * 7


def test_weights_alone_fold_to_float32():
    b = Builder()
    assert b.steps(ROWS, b.op("MatMul", "x", b.filters(8, 7, axis=1))) == ["BatchMatMul"]


def test_scales_along_the_depth_run_in_float32():
    b = Builder()
    y = b.op("MatMul", b.rounded("x"), b.filters(8, 8, axis=0))
    assert b.steps(ROWS, y) == ["Q", "DQ", "BatchMatMul"]


def test_a_sum_beyond_int32_does_not_wrap():
    b = Builder()
    w = b.op("DequantizeLinear", np.full((40000, 1), 255, np.uint8), np.float32(1))
    y = b.op("MatMul", b.rounded("x", 1, 0), w)
    b.check({"x": np.full((1, 40000), 255, np.float32)}, y, want=[np.float32([[40000 * 255**2]])])


@pytest.mark.parametrize("scale", [0, -0.25, np.nan, np.inf, 1e38, 1e-44])
@pytest.mark.parametrize("odd", ["x", "w", "y"])
def test_odd_scales_give_what_the_operators_do(odd, scale):
    """Scales that are inputs keep the operators apart."""
    b = Builder()
    w = b.op("DequantizeLinear", integers(np.int8, 8, 7), "w_scale")
    x = b.op("DequantizeLinear", b.op("QuantizeLinear", "x", "x_scale"), "x_scale")
    y = b.op("QuantizeLinear", b.op("MatMul", x, w), "y_scale")
    scales = {
        f"{name}_scale": np.array(scale if name == odd else 1 / 8, np.float32) for name in "xwy"
    }
    apart = load(model(b.nodes, ROWS | scales, y, b.weights)).run(ROWS | scales)
    b.weights |= scales
    b.check(ROWS, y, want=apart)


def test_keep_float32_leaves_a_layer_unfused():
    b = Builder()
    first = b.op("MatMul", b.rounded("x"), b.filters(8, 8, axis=1))
    y = b.op("MatMul", b.rounded(first), b.filters(8, 8, axis=1))
    proto = model(b.nodes, ROWS, y, b.weights).SerializeToString()
    predictor = workspace.Predictor.from_onnx(proto, keep_float32=[first])
    found = steps(predictor, ROWS)
    assert found == [
        "QuantizeLinear",
        "DequantizeLinear",
        "BatchMatMul",
        "QuantizeLinear",
        "BatchMatMul",
    ]
    assert_close(predictor.run(ROWS)[0], b.check(ROWS, y).run(ROWS)[0])
