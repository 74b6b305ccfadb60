"""Between integer layers, activations stay in 8 bits, with their channels last."""

import numpy as np
import pytest
from models import ints, load, model, normal
from qdq import Builder, integers

IMAGE = {"x": normal(2, 4, 4, 8)}


def gelu(b, x):
    share = b.op("Add", b.op("Erf", b.op("Div", x, np.float32(2**0.5))), np.float32(1))
    return b.op("Mul", b.op("Mul", x, share), np.float32(0.5))


def reshaped_by_its_shape(b, x):
    return b.op("Reshape", x, b.op("Shape", x))


def concat(b, x, scale):
    other = b.rounded(b.conv(x), scale)
    pieces = [b.op("Slice", piece, ints(1), ints(3), ints(1)) for piece in (x, other)]
    return b.op("Concat", *pieces, axis=1)


# What lies between two convolutions, and the steps that it becomes.
CASES = {
    "a redundant pair": (lambda b, x: x, []),
    "another quantisation": (lambda b, x: b.rounded(x, 1 / 4, 3), ["DQ+Q+DQ+Q"]),
    "max pool": (lambda b, x: b.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), ["MaxPool"]),
    "average pool": (
        lambda b, x: b.op("AveragePool", x, kernel_shape=[2, 2], pads=[1] * 4),
        ["AveragePool+Q"],
    ),
    "global pool": (lambda b, x: b.op("GlobalAveragePool", x), ["AveragePool+Q"]),
    "mean": (lambda b, x: b.op("ReduceMean", x, ints(-1, 2)), ["ReduceMean+Q"]),
    "pad": (lambda b, x: b.op("Pad", x, ints(0, 0, 1, 2, 0, 0, 0, 1)), ["Pad"]),
    "resize": (lambda b, x: b.op("Resize", x, "-", np.float32([1, 1, 2, 1.5])), ["Resize"]),
    "split": (
        lambda b, x: b.op("Concat", *b.op("Split", x, ints(1, 3), axis=1, outputs=2)[::-1], axis=1),
        ["Split", "Concat"],
    ),
    "equal pieces": (
        lambda b, x: concat(b, x, 1 / 32),
        ["Conv+Q", "StridedSlice", "StridedSlice", "Concat"],
    ),
    "unequal pieces": (
        lambda b, x: concat(b, x, 1 / 8),
        ["Conv+Q", "StridedSlice", "StridedSlice", "DQ+Q", "Concat"],
    ),
    "a function": (lambda b, x: b.op("Tanh", x), ["DQ+Tanh+Q"]),
    "gelu": (gelu, ["DQ+Div+Erf+Add+Mul+Mul+Q"]),
    "silu, quantised within": (
        lambda b, x: b.op("Mul", x, b.rounded(b.op("Sigmoid", x), 1 / 256, 0)),
        ["DQ+Sigmoid+Q+DQ+Mul+Q"],
    ),
    "add": (
        lambda b, x: b.op("Relu", b.op("Add", x, b.rounded(b.op("Abs", b.conv(x)), 1 / 8))),
        ["Conv", "Abs", "Q", "Add+Relu+Q"],
    ),
    "add with broadcasting": (
        lambda b, x: b.op("Add", b.rounded(b.op("GlobalAveragePool", x), 1 / 64), x),
        ["AveragePool+Q", "Add+Q"],
    ),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("name", CASES)
def test_between_convolutions(name, dtype):
    between, expected = CASES[name]
    b = Builder(dtype)
    y = b.conv(b.rounded(between(b, b.rounded(b.conv(b.rounded("x"))))))
    found = b.steps(IMAGE, y)
    assert found == ["Q", "ToChannelsLast", "Conv+Q", *expected, "Conv", "ToChannelsFirst"]


def test_views_and_shapes_need_no_float32():
    b = Builder(np.int8)
    x = b.op("Transpose", reshaped_by_its_shape(b, b.rounded("x")), perm=[0, 3, 1, 2])
    y = b.op("MatMul", b.rounded(b.op("Flatten", x, axis=2)), b.filters(16, 3, axis=1))
    assert [s for s in b.steps(IMAGE, y) if s != "Shape"] == ["Q", "Transpose", "BatchMatMul"]


def test_signed_inputs_and_outputs_keep_their_type():
    b = Builder(np.int8)
    x = b.op("DequantizeLinear", "x", *b.grid(1 / 32, 100))
    y = b.op("QuantizeLinear", b.op("Abs", x), *b.grid(1 / 16, 9))
    assert b.steps({"x": integers(np.int8, 300)}, y) == ["FlipSign", "DQ+Abs+Q", "FlipSign"]


def test_a_model_may_come_to_nothing():
    b = Builder()
    y = b.op("QuantizeLinear", b.op("DequantizeLinear", "x", *b.grid(0.1, 7)), *b.grid(0.1, 7))
    assert b.steps({"x": integers(np.uint8, 300)}, y) == []


def test_resizing_integers_needs_no_cast():
    b = Builder(np.int8)
    grid = b.grid(1 / 32, 100)
    x = b.op("Resize", b.op("QuantizeLinear", "x", *grid), "-", np.float32([1, 1, 2, 2]))
    assert b.steps(IMAGE, b.op("DequantizeLinear", x, *grid)) == ["Q", "Resize", "DQ"]


def test_an_average_whose_window_hangs_over_the_padding():
    b = Builder()
    window = {"kernel_shape": [4, 4], "strides": [4, 4], "pads": [1] * 4, "ceil_mode": 1}
    x = b.op("AveragePool", b.rounded("x"), count_include_pad=1, **window)
    want = load(model(b.nodes, IMAGE, x, b.weights)).run(IMAGE)[0]  # In float32.
    b.check(IMAGE, b.rounded(x), want=[np.round(want * 32) / 32])


def test_a_float_reader_keeps_its_value():
    b = Builder()
    x = b.op("Tanh", b.rounded(b.conv(b.rounded("x"))))
    b.check(IMAGE, f"{x} {b.conv(b.rounded(x))}")


def test_a_mean_without_its_axes_and_of_no_pixels():
    b = Builder()
    y = b.rounded(b.op("ReduceMean", b.rounded("x"), ints(2, 3), keepdims=0))
    assert "ReduceMean+Q" in b.steps(IMAGE, y)
    b.check({"x": normal(2, 4, 0, 3)}, y, want=[np.zeros((2, 4), np.float32)])


@pytest.mark.parametrize(
    "between",
    [
        lambda b, x: b.op("MaxPool", x, kernel_shape=[2, 2], dilations=[2, 2]),
        lambda b, x: b.op("Pad", x, ints(0, 0, 1, 2, 0, 0, 0, 1), np.float32(0.3)),
        lambda b, x: b.op("Resize", x, "-", np.float32([1, 1, 2, 1]), mode="linear"),
        lambda b, x: b.op("Mul", x, np.float32([2, 1, -1, 0.5]).reshape(4, 1, 1)),
        lambda b, x: b.op("Mul", x, np.float32([[[[[2]]]]])),
        lambda b, x: b.op("MatMul", x, b.rounded(b.op("Transpose", x, perm=[0, 1, 3, 2]))),
    ],
)
def test_the_rest_runs_in_float32(between):
    b = Builder()
    assert "DQ" in b.steps(IMAGE, b.rounded(between(b, b.rounded("x")), 1 / 8))[:-1]
