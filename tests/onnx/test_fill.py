"""Tensors made from shapes and a few numbers, or at random."""

import numpy as np
import pytest
from models import check, ints, load, model, node, normal
from onnx import TensorProto, numpy_helper

from doppio import Error


@pytest.mark.parametrize(
    "value", [np.float32(-np.inf), np.float64(0.1), np.float16(2), np.int64(2**62 + 1), np.True_]
)
def test_constant_of_shape_keeps_every_bit(value):
    op = node("ConstantOfShape", "s", value=numpy_helper.from_array(np.array([value])))
    for shape in ((2, 3), (), (0,)):
        check(op, {"s": ints(*shape)}, want=[np.full(shape, value)], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_range_follows_its_inputs(dtype):
    feeds = dict.fromkeys("abc", np.ones((), dtype))
    predictor = load(model(node("Range", "a b c"), feeds))
    for bounds in ((1, 8, 3), (5, -30, -2), (3, 3, 1), (1, 8, 3)):
        (y,) = predictor.run({k: np.array(v, dtype) for k, v in zip("abc", bounds, strict=True)})
        np.testing.assert_array_equal(y, np.arange(*bounds, dtype=dtype), strict=True)


def test_eye_like():
    check(node("EyeLike", "x", k=-1, dtype=TensorProto.INT32), {"x": normal(4, 3)})


@pytest.mark.parametrize(
    ("op", "mean", "deviation"),
    [
        (node("RandomUniform", "", low=1.0, high=3.0, shape=[200, 100]), 2, 3**-0.5),
        (node("RandomUniformLike", "x"), 0.5, 12**-0.5),
        (node("RandomNormal", "", mean=-1.0, scale=0.5, shape=[200, 100]), -1, 0.5),
        (node("RandomNormalLike", "x"), 0, 1),
        (node("Bernoulli", "x", dtype=TensorProto.INT32), 0.2, 0.4),
    ],
)
def test_random_numbers_are_new_at_each_call(op, mean, deviation):
    predictor = load(model(op, {}, weights={"x": np.full((200, 100), 0.2, np.float32)}))
    (first,), (second,) = predictor.run({}), predictor.run({})
    assert first.shape == (200, 100)
    assert not np.array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.06)


def test_multinomial_samples_the_softmax():
    feeds = {"x": np.float32([[0, -np.inf, np.log(3)]])}
    (y,) = load(model(node("Multinomial", "x", sample_size=20000), feeds)).run(feeds)
    assert (y.dtype, y.shape) == (np.int32, (1, 20000))
    assert not (y == 1).any()
    assert (y == 2).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("attributes", "message"), [({"seed": 1.0}, "seed"), ({"dtype": TensorProto.DOUBLE}, "float64")]
)
def test_what_random_fills_refuse(attributes, message):
    with pytest.raises(Error, match=message):
        load(model(node("RandomNormal", "", shape=[2], **attributes), {}))
