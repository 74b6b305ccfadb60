"""Caffe2's less common operators on images, beside plain references."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from operator_checks import check, floats, run

from doppio import core, workspace

ORDERS = ["NCHW", "NHWC"]


def in_order(order, x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if order == "NHWC" else x


def windows(x, order, kernel, stride=1, pad=0, dilation=1):
    """[N, C, rows, columns, kernel, kernel]"""
    x = np.pad(np.moveaxis(x, -1, 1) if order == "NHWC" else x, [(0, 0)] * 2 + [(pad, pad)] * 2)
    all_windows = sliding_window_view(x, [(kernel - 1) * dilation + 1] * 2, (2, 3))
    return all_windows[:, :, ::stride, ::stride, ::dilation, ::dilation]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "args",
    [
        {"kernel": 3, "pad": 1},
        {"kernel": 2, "stride": 3, "pad": 4},
        {"kernel": 3, "dilation": 2, "stride": 2, "pad": 1},
    ],
)
def test_columns(order, channels, args):
    def columns(x):
        all_windows = windows(x, order, **args)
        n, _, height, width = all_windows.shape[:4]
        if order == "NHWC":
            return all_windows.transpose(0, 2, 3, 4, 5, 1).reshape(n, height, width, -1)
        return all_windows.transpose(0, 1, 4, 5, 2, 3).reshape(n, -1, height, width)

    check("Im2Col", [in_order(order, floats(2, channels, 37, 41))], columns, order=order, **args)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("p", [1.0, 2.0, 2.5])
def test_lp_pool(order, p):
    args = {"kernel": 3, "stride": 2, "pad": 1}

    def norms(x):
        return in_order(order, (abs(windows(x, order, **args)) ** p).sum((4, 5)) ** (1 / p))

    check("LpPool", [in_order(order, floats(2, 3, 7, 8))], norms, order=order, p=p, **args)


def test_space_to_batch_pads_each_side():
    def blocks(x):
        x = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 3)])
        return np.concatenate([x[..., i::3, j::3] for i in range(3) for j in range(3)])

    check("SpaceToBatch", [floats(2, 3, 5, 7)], blocks, block_size=3, pad_t=1, pad_l=2, pad_r=3)
    with pytest.raises(RuntimeError, match="does not split into blocks"):
        run("BatchToSpace", [floats(3, 1, 2, 2)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_a_negative_pad_crops(mode):
    def padded(x):
        return np.pad(x, [(0, 0), (0, 0), (0, 2), (3, 0)], mode)[..., 2:, :-1]

    check("PadImage", [floats(2, 3, 4, 5)], padded, pads=[-2, 3, 2, -1], mode=mode)
    with pytest.raises(RuntimeError, match="at least 6 pixels"):
        run("PadImage", [floats(2, 3, 4, 5)], pad=-3, mode=mode)


@pytest.mark.parametrize("scales", [(2.0, 2.0), (0.5, 3.5), (1.0, 1.0), (0.2, 1.5)])
def test_upsample_bilinear(scales):
    def along(size, scale):
        positions = np.linspace(0, size - 1, int(size * scale))
        return np.maximum(1 - abs(positions[:, None] - np.arange(size)), 0)

    def upsampled(x, *_):
        return along(6, scales[0]) @ x @ along(7, scales[1]).T

    check("UpsampleBilinear", [floats(2, 3, 6, 7), np.float32(scales)], upsampled)


def test_repeating_and_narrowing():
    x = floats(2, 3, 4, 5)
    check("UpsampleNearest", [x], lambda x: x.repeat(3, -1).repeat(3, -2), scale=3)
    check("SpatialNarrowAs", [x, floats(2, 3, 2)], lambda x, _: x[..., :3, :2])
    scales = {"temporal_scale": 2.0, "height_scale": 0.5, "width_scale": 3.0}
    check(
        "ResizeNearest3D", [x[None]], lambda x: x.repeat(2, 2)[:, :, :, ::2].repeat(3, 4), **scales
    )


@pytest.mark.parametrize("order", ORDERS)
def test_two_batches_are_normalised_as_one(order):
    x, dy = (in_order(order, half) for half in floats(2, 4, 3, 5, 7))
    scale, bias, mean, variance = floats(4, 3) + 3
    whole = run("SpatialBN", [x, scale, bias, mean, variance], 5, order=order)
    gradients = run("SpatialBNGradient", [x, scale, dy, *whole[3:]], 3, order=order)

    halves = [slice(0, 2), slice(2, 4)]
    sums = np.add(*(run("ChannelStats", [x[half]], 2, order=order) for half in halves))
    args = {"order": order, "num_batches": 2}
    shared = run("SpatialBN", [x[:2], scale, bias, mean, variance, *sums], 5, **args)
    parts = [
        run("ChannelBackpropStats", [x[h], *shared[3:], dy[h]], 2, order=order) for h in halves
    ]
    shared += run(
        "SpatialBNGradient", [x[:2], scale, dy[:2], *shared[3:], *np.add(*parts)], 3, **args
    )
    expected = [whole[0][:2], *whole[1:], gradients[0][:2], gradients[1] / 2, gradients[2] / 2]
    for got, want in zip(shared, expected):
        np.testing.assert_allclose(got, want, atol=2e-5)


def test_stylizer():
    first = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess"
    image, mean = np.uint8(floats(2, 5, 7, 4) * 60 + 128), np.float32([100, 110, 120])
    (drawn,) = run(first, [image, mean], noise_std=5.0)
    noise = workspace.FetchBlob("__CAFFE2_STYLIZER_NOISE__")
    assert noise.shape == (491,)
    assert 4 < noise.std() < 6
    np.testing.assert_array_equal(run(first, [image, mean])[0], drawn)

    (x,) = run(first, [image, mean], noise_size=11)
    expected = image[..., :3] - mean + np.resize(noise[:11], (5, 7, 3))
    np.testing.assert_allclose(np.moveaxis(x, 1, -1), expected)
    (styled,) = run("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", [2 * x, mean])
    np.testing.assert_array_equal(styled[..., :3], np.uint8(np.clip(2 * expected + mean, 0, 255)))
    assert (styled[..., 3] == 255).all()


def test_a_predictor_takes_the_stylizers_noise_from_its_init_net():
    image = np.uint8(floats(1, 5, 7, 4) * 60 + 128)
    init, net = core.Net("init"), core.Net("style")
    init.ConstantFill([], "mean", shape=[3], value=100.0)
    init.GivenTensorFill([], "__CAFFE2_STYLIZER_NOISE__", shape=[3], values=[1.0, 2.0, 9.0])
    net.PackedInt8BGRANHWCToNCHWCStylizerPreprocess(["image", "mean"], "y", noise_size=2)
    (y,) = workspace.Predictor(init, net).run([image])
    expected = image[..., :3] - 100.0 + np.resize([1, 2], (5, 7, 3))
    np.testing.assert_array_equal(np.moveaxis(y, 1, -1), expected)

    net.PackedInt8BGRANHWCToNCHWCStylizerPreprocess(["image", "mean"], "y", noise_size=4)
    with pytest.raises(RuntimeError, match=r"NOISE__' is .* but must be at least 4 of float32"):
        workspace.Predictor(init, net).run([image])


def test_a_synonym_is_checked_and_optimised_like_its_operator():
    x, w = floats(1, 16, 6, 6), floats(16, 16, 3, 3)
    with pytest.raises(RuntimeError, match="only for its default"):
        run("Conv2D", [x, w], activation="Relu")
    init, net = core.Net("init"), core.Net("net")
    init.GivenTensorFill([], "w", shape=w.shape, values=w.ravel())
    net.AveragePool2D(net.Relu(net.Conv2D(["x", "w"])), "y", kernel=2)
    profile = workspace.Predictor(init, net).profile({"x": x}, runs=1)
    types = [op["type"] for op in profile.to_dict()["operators"]]
    assert types[1:3] == ["Conv2D+Relu", "AveragePool2D"]
