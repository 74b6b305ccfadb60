"""Quantising, dequantising, and the operators on quantised tensors."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from models import check, load, model, node, normal
from onnx import TensorProto, helper

import doppio

SIGNS = [np.uint8, np.int8]
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
SMALL_FLOATS = ["8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "4_e2m1fn"]
BLOCK_BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
BLOCK_BYTES |= {"iq4_nl": 18, "mxfp4": 17, "q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176}
BLOCK_BYTES |= {"q6_k": 210, "q8_k": 292}


def levels(dtype, *shape, seed=0):
    info, rng = ml_dtypes.iinfo(dtype), np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(info.min, info.max + 1, shape)).astype(dtype)


def scales(*shape, around=-4):
    """Powers of two, so that ties are ties in any order of arithmetic."""
    return np.asarray(2.0 ** (around + levels(np.uint8, *shape) % 3.0), np.float32)


def quantized(x, scale, zero_point):
    info = np.iinfo(zero_point.dtype)
    return np.clip(np.rint(x / scale) + zero_point, info.min, info.max).astype(zero_point.dtype)


def real(q, scale, zero_point):
    return (q.astype(np.float32) - zero_point) * scale


def check_both_ways(op_type, inputs, want=None, **attributes):
    """With all inputs but the first as weights, and then as inputs. None leaves one out."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = " ".join(f"x{i}" if x is not None else "-" for i, x in enumerate(inputs))
    one = node(op_type, names, **attributes)
    want = None if want is None else [want]
    check(one, given, want=want)
    check(one, {"x0": given.pop("x0")}, weights=given, want=want)


def check_contrib(op_type, inputs, want, **attributes):
    check_both_ways(op_type, inputs, want, domain="com.microsoft", **attributes)


@pytest.mark.parametrize("dtype", [*SIGNS, np.uint16, np.int16, *SMALL_INTEGERS])
@pytest.mark.parametrize(
    ("shape", "attributes"), [((), {}), ((5,), {"axis": 0}), ((5, 3), {"block_size": 4})]
)
def test_there_and_back(dtype, shape, attributes):
    weights = {"s": scales(*shape), "z": levels(dtype, *shape)}
    back = node("DequantizeLinear", "q s z", **attributes)
    nodes = [node("QuantizeLinear", "x s z", "q", **attributes), back]
    check(nodes, {"x": 9 * normal(5, 11)}, weights=weights, opset=25)
    check(back, {}, weights={"q": levels(dtype, 5, 11), **weights}, opset=25)


@pytest.mark.parametrize("number", [TensorProto.INT8, TensorProto.UINT16, TensorProto.INT4])
def test_output_dtype(number):
    nodes = [
        node("QuantizeLinear", "x s", "q", output_dtype=number),
        node("DequantizeLinear", "q s", output_dtype=TensorProto.FLOAT16),
    ]
    check(nodes, {"x": 9 * normal(3, 7)}, weights={"s": scales()})


def test_int32():
    x = np.int32([-70000, -3, 0, 5, 1 << 20])
    check_both_ways("DequantizeLinear", [x, scales(5)], axis=0)
    check_both_ways(
        "QuantizeLinear", [x, np.float32(2), np.int8(1)], np.int8([-128, -1, 1, 3, 127])
    )


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_small_float(name):
    dtype = getattr(ml_dtypes, "float" + name)
    w = np.arange(2 ** int(name[0]), dtype=np.uint8).view(dtype).reshape(2, -1)
    weights = {"w": w, "s": scales(2), "z": np.zeros(2, dtype)}
    want = w.astype(np.float32) * weights["s"][:, None]
    proto = model(node("DequantizeLinear", "w s z", axis=0), {}, weights=weights)
    np.testing.assert_array_equal(load(proto).run({})[0], want)


def test_small_integers_keep_their_type_when_moved():
    zero = helper.make_tensor("z", TensorProto.INT4, [1, 3], [-8, 7, 1])  # Not as raw bytes.
    nodes = [
        node("Constant", "", "z", value=zero),
        node("Transpose", "z", "column"),
        node("Squeeze", "column", "zeros"),
        node("QuantizeLinear", "x s zeros", "q"),
        node("Cast", "q", to=TensorProto.INT32),
    ]
    x = np.float32([[-1, -20, 3], [20, 1, -3]])
    want = np.int32([[-8, -8, 4], [7, 7, -2]])
    check(nodes, {"x": x}, weights={"s": np.ones(3, np.float32)}, want=[want])


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (node("QuantizeLinear", "x s int4"), "int4 is not supported as the output"),
        (node("QuantizeLinear", "x s float8"), "quantising to float8e5m2"),
        (node("QuantizeLinear", "x s", output_dtype=TensorProto.INT32), "quantising to int32"),
        (node("QuantizeLinear", "x s int4", output_dtype=TensorProto.INT8), "output_dtype"),
        (node("QuantizeLinear", "x s", precision=TensorProto.FLOAT16), "precision of float16"),
        (node("DequantizeLinear", "float8 s float8"), "must be a constant 0"),
        (node("CastLike", "x int4"), "int4 is not supported here"),
        (node("Cast", "x", to=TensorProto.UINT4), "uint4"),
        (node("DequantizePacked", "bytes", format="gguf:iq1_s", shape=[256]), "gguf:iq1_s"),
    ],
)
def test_refusals(refused, words):
    weights = {"s": scales(), "int4": np.ones((), ml_dtypes.int4), "bytes": levels(np.uint8, 50)}
    weights["float8"] = np.ones((), ml_dtypes.float8_e5m2)
    with pytest.raises(doppio.Error, match=words):
        load(model(refused, {"x": normal(3)}, weights=weights))


@pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="needs a newer onnx")
@pytest.mark.parametrize(("name", "size"), BLOCK_BYTES.items())
def test_packed_blocks(name, size):
    shape = [2, 512] if name.endswith("_k") else [2, 64]
    feeds = {"x": levels(np.uint8, 4 * size)}
    unpack = node("DequantizePacked", "x", format="gguf:" + name, shape=shape)
    check(unpack, feeds, opset=29, tolerance=0)


def test_a_dynamic_range():
    check(node("DynamicQuantizeLinear", "x", "y s z"), {"x": normal(7, 33)}, "y s z")


@pytest.mark.parametrize("dtype", SIGNS)
@pytest.mark.parametrize(
    ("a", "rows", "b", "columns"),
    [
        ((4, 9), (), (9, 5), (5,)),
        ((4, 9), (4,), (9, 4), (1,)),
        ((2, 4, 9), (2, 4, 1), (2, 9, 5), (2, 1, 5)),
        ((9,), (1,), (9,), (1,)),
    ],
)
def test_products(dtype, a, rows, b, columns):
    a = [levels(dtype, *a), scales(*rows), levels(dtype, *rows, seed=1)]
    b = [levels(np.int8, *b, seed=2), scales(*columns), levels(np.int8, *columns, seed=3)]
    y = [np.float32(2), dtype(9)]
    upright = [a[0], *(v[:, None] if v.shape == (4,) else v for v in a[1:])]
    check_both_ways("QLinearMatMul", a + b + y, quantized(real(*upright) @ real(*b), *y))
    want = a[0].astype(np.int32) @ (b[0].astype(np.int32) - b[2])
    check_both_ways("MatMulInteger", [a[0], b[0], None, b[2]], want)


@pytest.mark.parametrize("dtype", SIGNS)
@pytest.mark.parametrize("channels", [(), (6,)])
def test_convolution(dtype, channels):
    x = [levels(dtype, 2, 4, 6, 6), scales(), levels(dtype, seed=1)]
    w = [levels(np.int8, 6, 2, 3, 3), scales(*channels), levels(np.int8, *channels, seed=2)]
    rest = [np.float32(4), dtype(30), 50 * levels(np.int8, 6).astype(np.int32)]
    check_both_ways("QLinearConv", x + w + rest, group=2, pads=[1, 0, 1, 2], strides=[1, 1])


@pytest.mark.parametrize("dtype", SIGNS)
def test_float_operators_of_onnx_runtime(dtype):
    a = [levels(dtype, 2, 3, 4, 4), np.float32(1 / 32), dtype(100)]
    b = [levels(dtype, 2, 3, 4, 4, seed=1), np.float32(1 / 16), dtype(3)]
    y = [np.float32(1 / 64), dtype(20)]
    x, other, mask = real(*a), real(*b), a[0] % 2 == 0
    powers = np.exp(x)
    pooled = x.reshape(2, 3, 2, 2, 2, 2).mean((3, 5))
    for name, inputs, want, attributes in [
        ("Add", a + b + y, x + other, {}),
        ("Mul", a + b + y, x * other, {}),
        ("Sigmoid", a + y, 1 / (1 + np.exp(-x)), {}),
        ("LeakyRelu", a + y, np.maximum(x, x / 4), {"alpha": 0.25}),
        ("Softmax", a + y, powers / powers.sum(2, keepdims=True), {"axis": 2, "opset": 13}),
        ("Softmax", a + y, powers / powers.sum((2, 3), keepdims=True), {"axis": 2, "opset": 11}),
        ("Concat", y + a + b, np.concatenate([x, other], 1), {"axis": 1}),
        ("Where", [mask, *a, *b, *y], np.where(mask, x, other), {}),
        ("AveragePool", a + y, pooled, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("GlobalAveragePool", a + y, x.mean((2, 3), keepdims=True), {}),
        ("GlobalAveragePool", a + y, x.mean((1, 2), keepdims=True), {"channels_last": 1}),
    ]:
        check_contrib("QLinear" + name, inputs, quantized(want, *y), **attributes)
    want = quantized(a[0] * a[1], y[0], dtype(0))
    check_contrib("QLinearLeakyRelu", [*a[:2], None, y[0]], want, alpha=1.0)


def test_products_of_onnx_runtime():
    a = [levels(np.uint8, 4, 9), scales(), np.uint8(77)]
    b = [levels(np.int8, 9, 5), scales(5), levels(np.int8, 5)]
    y = [np.float32(1), np.uint8(128)]
    product, bias, sums = real(*a) @ real(*b), normal(5), np.int32([9, -900, 0, 70, 4000])
    want = (product + real(sums, a[1] * b[1], np.float32(0))) / 2
    check_contrib("QGemm", [*a, b[0].T, *b[1:], sums], want, alpha=0.5, transB=1)
    check_contrib("QGemm", [a[0].T, *a[1:], *b, None, *y], quantized(product, *y), transA=1)
    inputs = [a[0], b[0], a[1], b[1], a[2], b[2], bias]
    check_contrib("MatMulIntegerToFloat", inputs, product + bias)
    a[0][0, :2] = 0, 255  # So that quantising finds the same scale and zero point.
    check_contrib("DynamicQuantizeMatMul", [real(*a), *b, bias], real(*a) @ real(*b) + bias)


def packed(codes, bits):
    """Each row, from the low bits of a byte up."""
    each = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(each.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("symmetric", [False, True])
def test_weights_of_n_bits(bits, symmetric):
    codes, zeros = (levels(np.uint8, *shape) >> (8 - bits) for shape in [(5, 3, 16), (5, 3)])
    if symmetric:
        zeros[:] = 1 << (bits - 1)
    scale, x, bias = scales(5, 3), normal(2, 3, 40), normal(5)
    w = real(codes, scale[..., None], zeros[..., None]).reshape(5, -1)[:, :40]
    weights = {"b": packed(codes, bits), "s": scale.ravel(), "z": packed(zeros, bits), "c": bias}
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "domain": "com.microsoft"}
    product = node("MatMulNBits", "x b s - - c" if symmetric else "x b s z - c", **sizes)
    check(product, {"x": x}, weights=weights, want=[x @ w.T + bias])
    with pytest.raises(doppio.Error, match="input 1 must be a constant of"):
        load(model(product, {"x": x}, weights={**weights, "b": weights["b"][1:]}))


@pytest.mark.parametrize("dtype", SIGNS)
def test_other_operators_take_bytes(dtype):
    x = levels(dtype, 1, 2, 4, 4)
    doubled = np.float32([1, 1, 2, 2])
    check_both_ways("MaxPool", [x], kernel_shape=[2, 2], strides=[2, 2])
    check_both_ways("Resize", [x, None, doubled])
    check_both_ways("Resize", [x, None, doubled], mode="linear")
    check_both_ways("Concat", [x, x], axis=1)
    check_both_ways("Pad", [x, np.int64([0, 0, 1, 2, 0, 0, 0, 1]), dtype(7)])
    check_both_ways("Gather", [x, np.int64([3, 0])], axis=2)
    check_both_ways("Transpose", [x], perm=[0, 2, 3, 1])
    check_both_ways("Clip", [x, dtype(3), dtype(90)])
    check_both_ways("Relu", [x])
