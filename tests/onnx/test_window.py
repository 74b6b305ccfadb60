"""Convolution and pooling."""

import numpy as np
import pytest
from models import check, ints, load, model, node, normal

import doppio


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 19), (6, 4, 3), {"strides": [2], "pads": [1, 2]}),
        ((1, 32, 9), (32, 16, 4), {"group": 2, "auto_pad": "SAME_LOWER"}),
        ((2, 5, 600), (5, 1, 7), {"group": 5, "pads": [6, 0]}),
        ((1, 3, 1100), (3, 1, 4), {"group": 3, "strides": [2], "dilations": [3], "pads": [2, 5]}),
        ((1, 3, 7, 8), (5, 3, 2, 3), {"auto_pad": "SAME_UPPER", "kernel_shape": [2, 3]}),
        ((1, 3, 7, 8), (5, 3, 2, 3), {"auto_pad": "VALID", "dilations": [2, 1]}),
        ((1, 9, 8, 10), (9, 1, 7, 7), {"group": 9, "pads": [3, 3, 3, 3]}),
        ((1, 2, 3, 4, 5), (3, 2, 2, 2, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ],
)
def test_conv(x, w, attributes, constant):
    weights = {"w": normal(*w), "b": normal(w[0])}
    feeds = {"x": normal(*x)} | ({} if constant else weights)
    check(node("Conv", "x w b", **attributes), feeds, weights=weights if constant else None)


def spread(x, w, stride, dilation, first, length):
    """A transposed convolution along one axis: `length` elements from `first` on."""
    y = np.zeros((len(x), w.shape[1], 99), np.float32)
    for i, tap in np.ndindex(x.shape[2], w.shape[2]):
        y[..., i * stride + tap * dilation] += x[..., i] @ w[..., tap]
    return y[..., first : first + length]


@pytest.mark.parametrize(
    ("stride", "dilation", "attributes", "first", "length"),
    [
        (2, 1, {"pads": [1, 2], "output_padding": [1]}, 1, 9),
        (1, 4, {"pads": [1, 0], "output_padding": [3]}, 1, 15),
        (2, 1, {"auto_pad": "SAME_UPPER"}, 0, 10),
        (2, 1, {"auto_pad": "SAME_LOWER"}, 1, 10),
        (4, 1, {"auto_pad": "SAME_UPPER"}, 0, 20),
        (2, 1, {"output_shape": [8]}, 2, 8),
        (2, 1, {"output_shape": [8], "auto_pad": "SAME_UPPER"}, 1, 8),
        (3, 2, {"output_shape": [19]}, 0, 19),
    ],
)
def test_conv_transpose(stride, dilation, attributes, first, length):
    x, w = normal(2, 3, 5), normal(3, 4, 3)
    layer = node("ConvTranspose", "x w", strides=[stride], dilations=[dilation], **attributes)
    want = [spread(x, w, stride, dilation, first, length)]
    check(layer, {"x": x, "w": w}, want=want)
    check(layer, {"x": x}, weights={"w": w}, want=want)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    "attributes",
    [{"strides": [2, 2], "ceil_mode": 1}, {"dilations": [2, 1]}, {"auto_pad": "VALID"}],
)
def test_pools(op, attributes):
    check(node(op, "x", kernel_shape=[3, 2], **attributes), {"x": normal(2, 3, 7, 6)})


def test_ceil_mode_counts_the_padding_but_not_what_hangs_over_it():
    attributes = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    x = np.float32([[[3, 6, 9, 12]]])
    pool = node("AveragePool", "x", count_include_pad=1, **attributes)
    check(pool, {"x": x}, want=[np.float32([[[3, 9, 6]]])])
    check(node("AveragePool", "x", **attributes), {"x": x}, want=[np.float32([[[4.5, 9, 12]]])])


def test_global_pools():
    x = normal(2, 3, 4, 5)
    norms = (np.abs(x) ** 3).sum((2, 3), keepdims=True) ** np.float32(1 / 3)
    check(node("GlobalAveragePool", "x"), {"x": x})
    check(node("GlobalMaxPool", "x"), {"x": x}, want=[x.max((2, 3), keepdims=True)])
    check(node("GlobalLpPool", "x", p=3), {"x": x}, want=[norms])


def test_max_pool_of_bytes():
    x = np.uint8([[[1, 255, 3, 2]]])
    check(node("MaxPool", "x", kernel_shape=[2]), {"x": x}, want=[np.uint8([[[255, 255, 3]]])])


def test_unpooling_puts_the_maxima_back():
    x, window = normal(2, 3, 5, 4), {"kernel_shape": [2, 2], "strides": [2, 2]}
    blocks = x[:, :, :4].reshape(2, 3, 2, 2, 2, 2)
    want = np.zeros_like(x)
    want[:, :, :4] = (blocks * (blocks == blocks.max((3, 5), keepdims=True))).reshape(2, 3, 4, 4)
    nodes = [node("MaxPool", "x", "m i", **window), node("MaxUnpool", "m i shape", **window)]
    check(nodes, {"x": x}, weights={"shape": ints(*x.shape)}, want=[want])


def test_col2im():
    feeds = {"x": normal(2, 12, 15), "image": ints(5, 7), "block": ints(2, 3)}
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    check(node("Col2Im", "x image block", **window), feeds)


def test_a_divisor_that_runtimes_disagree_on_is_refused():
    pool = node(
        "AveragePool", "x", kernel_shape=[2], dilations=[2], ceil_mode=1, count_include_pad=1
    )
    with pytest.raises(doppio.Error, match="divisor"):
        load(model(pool, {"x": normal(1, 1, 5)}))
