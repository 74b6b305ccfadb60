"""Arithmetic, logic, casts and activations."""

import math

import numpy as np
import pytest
from models import check, ints, load, model, node, normal, steps
from onnx import TensorProto

import doppio

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]
FLOATS = [np.float16, np.float32, np.float64]


def numbers(dtype, *shape):
    """None is zero. Those of a signed type have either sign."""
    x = normal(*shape) * 40
    x = np.copysign(np.abs(x).clip(1, 120), x)
    return (np.abs(x) if np.dtype(dtype).kind == "u" else x).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_pairs_of_every_type_broadcast(dtype):
    feeds = {"a": numbers(dtype, 3, 1, 5), "b": numbers(dtype, 4, 1)}
    types = ["Add", "Sub", "Mul", "Div", "Max", "Min", "Mod", "Equal", "Less", "GreaterOrEqual"]
    if dtype in INTEGERS:
        types += ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    check([node(t, "a b", t) for t in types], feeds, " ".join(types), opset=28)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float64])
def test_signs_of_other_numbers(dtype):
    types = ["Abs", "Neg", "Sign", "Relu"]
    check([node(t, "x", t) for t in types], {"x": numbers(dtype, 9)}, " ".join(types))


def test_integer_division_does_not_trap():
    least = np.iinfo(np.int64).min
    feeds = {"a": ints(least), "b": ints(-1)}
    for op_type, want in [("Div", least), ("Mod", 0)]:
        predictor = check(node(op_type, "a b"), feeds, want=[ints(want)])
        with pytest.raises(doppio.Error, match="division by zero"):
            predictor.run({"a": ints(1), "b": ints(0)})


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_inputs(op_type):
    feeds = {"a": normal(2, 3, 4), "b": normal(3, 1), "c": normal(4)}
    check(node(op_type, "a b c"), feeds)
    check(node(op_type, "a"), feeds)


@pytest.mark.parametrize("exponent", [np.float32(2), ints(3).reshape(1, 1, 1), np.float64(0.1)])
def test_pow_with_a_constant_exponent(exponent):
    check(node("Pow", "x e"), {"x": np.abs(normal(5))}, weights={"e": exponent})


def test_pow_of_mixed_types_loses_no_bits():
    feeds = {"x": np.float32([-1, 2]), "e": ints(2**24 + 1, 3)}
    check(node("Pow", "x e"), feeds, want=[np.float32([-1, 8])])
    check(node("Pow", "x e"), {"x": ints(3), "e": np.int32([39])}, want=[ints(3**39)])


def test_clip():
    x = np.float32([-np.inf, -2, 0.5, 3, np.inf, np.nan])
    bounds = {"low": np.float32(-1), "high": np.float32(1)}
    for inputs in ["x low high", "x high low", "x low", "x - high"]:
        check(node("Clip", inputs), {"x": x, **bounds})
        assert steps(check(node("Clip", inputs), {"x": x}, weights=bounds), {"x": x}) == ["Clip"]
    check(node("Clip", "x", min=-1.0, max=2.0), {"x": x}, opset=7)


def test_where_broadcasts_all_three():
    feeds = {"c": normal(2, 1, 5) > 0, "a": ints(1, 2, 3).reshape(3, 1), "b": np.int64(-1)}
    check(node("Where", "c a b"), feeds)


@pytest.mark.parametrize(("negative", "positive"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_infinities_and_nans(negative, positive):
    nodes = [
        node("IsInf", "x", detect_negative=negative, detect_positive=positive),
        node("IsNaN", "x", "z"),
    ]
    check(nodes, {"x": np.float32([-np.inf, 0, np.nan, np.inf])}, "y z")


def test_a_cast_to_16_bits_rounds():
    nodes = [node("Cast", "x", "half", to=TensorProto.FLOAT16), node("CastLike", "half x")]
    check(nodes, {"x": normal(9)}, tolerance=0)


def test_bit_cast_of_16_bit_floats():
    x = normal(9, dtype=np.float16)
    for a, b, to in [(x, x.view(np.int16), "INT16"), (x.view(np.int16), x, "FLOAT16")]:
        check(node("BitCast", "x", to=getattr(TensorProto, to)), {"x": a}, want=[b], opset=26)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


ACTIVATIONS = [
    ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
    ("Celu", {"alpha": -2.0}, lambda x: np.where(x < 0, -2 * np.expm1(x / -2), x)),
    ("Gelu", {}, gelu),
    (
        "Gelu",
        {"approximate": "tanh"},
        lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    ("HardSigmoid", {"alpha": 0.25}, lambda x: np.clip(x / 4 + 0.5, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Reciprocal", {}, lambda x: 1 / x),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x)),
    ("Shrink", {"bias": 1.0}, lambda x: np.where(np.abs(x) > 0.5, x - np.sign(x), 0)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Swish", {"alpha": 0.5}, lambda x: x * sigmoid(x / 2)),
    ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize(("op_type", "attributes", "value"), ACTIVATIONS)
def test_activations(op_type, attributes, value, dtype, tolerance):
    x = normal(37, dtype=dtype) * 3
    want = [value(x.astype(np.float64)).astype(dtype)]
    check(node(op_type, "x", **attributes), {"x": x}, want=want, tolerance=tolerance, opset=29)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_keep_their_digits(dtype):
    x = np.array([-np.inf, -2.5, -1e-20, 0, 1e-20, 0.5, 1, 30, np.inf, np.nan], dtype)
    types = "Acos Acosh Asin Asinh Atan Atanh Ceil Cosh Exp Expm1 Floor Log Log1p Round Sinh Tan"
    nodes = [node(t, "x", t) for t in types.split()]
    results = load(model(nodes, {"x": x}, types, opset=29)).run({"x": x})
    for op_type, got in zip(types.split(), results, strict=True):
        with np.errstate(all="ignore"):
            want = getattr(np, op_type.lower().replace("a", "arc", op_type[0] == "A"))(x)
        np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps, err_msg=op_type)


@pytest.mark.parametrize("op_type", ["Gelu", "HardSigmoid", "HardSwish", "Mish", "Swish", "PRelu"])
def test_common_activations_are_one_step(op_type):
    feeds = {"x": normal(2, 3, 4, 5)}
    inputs = "x slope" if op_type == "PRelu" else "x"
    proto = model(node(op_type, inputs), feeds, weights={"slope": normal(3, 1, 1)}, opset=24)
    assert steps(load(proto), feeds) == [op_type]


@pytest.mark.parametrize("op_type", ["PRelu", "Max"])
@pytest.mark.parametrize("shape", [(16, 1, 1), (16,), (1, 1, 16, 1), ()])
def test_broadcasting_between_convolutions(op_type, shape):
    nodes = [node("Conv", "x w", "a"), node(op_type, "a s", "b"), node("Conv", "b w")]
    weights = {"w": normal(16, 16, 1, 1), "s": normal(*shape)}
    x = normal(1, 16, 16, 16)
    a = np.einsum("oi,nihw->nohw", weights["w"][..., 0, 0], x)
    b = np.maximum(a, weights["s"]) if op_type == "Max" else np.where(a < 0, a * weights["s"], a)
    want = [np.einsum("oi,nihw->nohw", weights["w"][..., 0, 0], b)]
    check(nodes, {"x": x}, weights=weights, want=want)


def test_dropout_drops_nothing():
    x = normal(2, 3)
    check(node("Dropout", "x", "y mask"), {"x": x}, "y mask", want=[x, x == x])
    check(node("Dropout", "x", "y mask"), {"x": x}, "y mask", want=[x, np.ones_like(x)], opset=7)
    with pytest.raises(doppio.Error, match="training_mode"):
        load(model(node("Dropout", "x - on"), {"x": x}, weights={"on": True}))


@pytest.mark.parametrize(
    ("op_type", "window"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
def test_windows(op_type, window):
    for periodic in [0, 1]:
        want = [window(9 + periodic)[:9].astype(np.float32)]
        check(node(op_type, "n", periodic=periodic), {"n": np.int32(9)}, want=want, opset=29)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_abs_of_integers(dtype):
    x = np.array([5, 1, 0, np.iinfo(dtype).max, np.iinfo(dtype).min + 1], dtype)
    check(node("Abs", "x"), {"x": x}, want=[np.abs(x)])
