"""Caffe2's Int8 operators beside their float32 twins, and the quantised blob."""

import numpy as np
import pytest

import doppio
from doppio import core, workspace
from doppio import functional as F
from doppio.proto import caffe2_pb2
from doppio.workspace import Int8Tensor

RANDOM = np.random.default_rng(0)
Y = {"Y_scale": 0.125, "Y_zero_point": 90}
NHWC = {"order": "NHWC"}


def quantized(*shape, scale=0.0625, zero_point=120):
    return Int8Tensor(RANDOM.integers(0, 256, shape, np.uint8), scale, zero_point)


def weights(*shape):
    return quantized(*shape, scale=2.0**-9, zero_point=131)


def bias(size):
    return Int8Tensor(RANDOM.integers(-9999, 9999, size, np.int32), 2.0**-13, 0)


def real(q):
    return np.float32((q.data.astype(int) - q.zero_point) * q.scale)


def assert_nearest(q, reals):
    """Each element is the nearest that `q` can hold, though a tie may go either way."""
    steps = np.clip(reals / q.scale + q.zero_point, 0, 255)
    assert q.data.dtype == np.uint8
    assert q.data.shape == reals.shape
    assert np.abs(q.data - steps).max(initial=0) <= 0.501


def assert_same(got, expected):
    assert isinstance(got, Int8Tensor)
    assert got[1:] == expected[1:]
    np.testing.assert_array_equal(got.data, expected.data, strict=True)


IMAGE = quantized(2, 7, 6, 6)
OTHER = quantized(2, 7, 6, 6, scale=0.03, zero_point=3)
# The float32 operator, the inputs, and the arguments of both.
ROUNDING = [
    ("Conv", [IMAGE, weights(19, 3, 3, 6), bias(19)], {**NHWC, "pad": 1, "stride": 2}),
    ("Conv", [IMAGE, weights(6, 3, 3, 1), bias(6)], {**NHWC, "pad": 2, "group": 6, "dilation": 2}),
    ("Conv", [quantized(0, 3, 3, 6), weights(4, 1, 1, 3)], {**NHWC, "group": 2}),
    ("ConvRelu", [IMAGE, weights(4, 2, 1, 3)], {**NHWC, "group": 2}),
    ("ConvTranspose", [IMAGE, weights(6, 3, 4, 5), bias(5)], {**NHWC, "stride": 2, "adj": 1}),
    ("ConvTranspose", [IMAGE, weights(6, 2, 2, 2)], {**NHWC, "stride": 3, "pad": 3, "group": 2}),
    ("ConvTranspose", [IMAGE, weights(6, 3, 3, 1)], {**NHWC, "stride": 2, "group": 6}),
    ("FC", [IMAGE, weights(21, 252), bias(21)], {}),
    ("FC", [IMAGE, weights(2, 2, 6), bias(4)], {"axis": 3, "axis_w": 2}),
    ("FC", [quantized(3, 0), weights(4, 0), bias(4)], {}),
    ("LeakyRelu", [IMAGE], {"alpha": 0.3}),
    ("Add", [IMAGE, OTHER], {}),
    ("AddRelu", [IMAGE, OTHER], {}),
    ("Sum", [IMAGE], {}),
    ("SumRelu", [IMAGE, OTHER, IMAGE], {}),
    ("AveragePool", [IMAGE], {**NHWC, "global_pooling": 1}),
    ("AveragePoolRelu", [IMAGE], {**NHWC, "kernel": 3, "pad": 1, "count_include_pad": 0}),
    ("Concat", [IMAGE, quantized(2, 7, 6, 1, scale=0.125, zero_point=90), OTHER], NHWC),
    ("Concat", [IMAGE, OTHER], {"axis": 2, "add_axis": 1}),
]
KEEPING = [
    ("Relu", {}),
    ("MaxPool", {**NHWC, "kernel": 3, "stride": 2, "pad": 1}),
    ("MaxPoolRelu", {**NHWC, "kernel": 2, "stride": 2, "legacy_pad": 3}),
    ("Flatten", {"axis": 2}),
    ("Reshape", {"shape": [0, -1, 3]}),
    ("Transpose", {"axes": [0, 3, 1, 2]}),
    ("Slice", {"starts": [0, 2], "ends": [-1, 5]}),
    ("ChannelShuffle", {**NHWC, "group": 2}),
    ("ResizeNearest", {**NHWC, "height_scale": 2.0, "width_scale": 0.7}),
]


def in_float32(op, inputs, args):
    if op.endswith("Relu") and op not in ("Relu", "LeakyRelu"):
        return F.Relu(in_float32(op.removesuffix("Relu"), inputs, args))
    return getattr(F, op)(*map(real, inputs), **args)


@pytest.mark.parametrize(("op", "inputs", "args"), ROUNDING)
def test_operators_that_round(op, inputs, args):
    y = getattr(F, "Int8" + op)(*inputs, **args, **Y)
    assert y[1:] == (0.125, 90)
    assert_nearest(y, in_float32(op, inputs, args))


@pytest.mark.parametrize(("op", "args"), KEEPING)
def test_operators_that_keep_the_scale(op, args):
    run = getattr(F, "Int8" + op)
    y = run(IMAGE, **args, Y_scale=0.0625, Y_zero_point=120)
    np.testing.assert_array_equal(real(y), in_float32(op, [IMAGE], args))
    assert_same(run(IMAGE, **args, **Y, engine="DNNLOWP"), y)
    with pytest.raises(doppio.Error, match=r"must be those of .*scale 0.0625, zero point 120"):
        run(IMAGE, **args, **Y)


def test_conversions_and_probabilities():
    q = F.Int8Quantize(np.float32([0.0625, 0.1875, -0.0625, -99, 99, np.nan]), **Y)
    assert q.data.tolist() == [90, 92, 90, 0, 255, 90]
    np.testing.assert_array_equal(F.Int8Dequantize(IMAGE), real(IMAGE))
    assert F.Int8Sigmoid(IMAGE)[1:] == F.Int8Softmax(IMAGE)[1:] == (1 / 256, 0)
    assert_nearest(F.Int8Sigmoid(IMAGE), F.Sigmoid(real(IMAGE)))
    assert_nearest(F.Int8Softmax(IMAGE, axis=3), F.Softmax(real(IMAGE), axis=3))


def test_arguments_that_the_twins_lack():
    assert_same(F.Int8Slice(IMAGE, dim=2, start_idx=1), IMAGE._replace(data=IMAGE.data[:, :, 1:]))
    assert_same(
        F.Int8ResizeNearest(IMAGE, output_size=[14, 3]),
        IMAGE._replace(data=IMAGE.data.repeat(2, 1)[:, :, ::2]),
    )


def test_roi_align():
    rois, args = np.float32([[1, 0.5, 1, 4, 5]]), {"pooled_h": 2, "pooled_w": 3}
    y = F.Int8RoIAlign(IMAGE, rois, **args, **Y)
    assert_nearest(y, F.RoIAlign(real(IMAGE), rois, **args, **NHWC))


@pytest.mark.parametrize(("engine", "counted", "axis"), [("", 1, 0), ("DNNLOWP", 0, 1)])
def test_defaults_follow_the_engine(engine, counted, axis):
    args = {**NHWC, "kernel": 3, "pad": 1}
    y = F.Int8AveragePool(IMAGE, **args, **Y, engine=engine)
    assert_nearest(y, F.AveragePool(real(IMAGE), **args, count_include_pad=counted))
    assert F.Int8Concat(IMAGE, IMAGE, **Y, engine=engine).data.shape[axis] == (4, 14)[axis]


def test_an_average_counts_what_legacy_pad_adds():
    x = F.Int8Quantize(np.full((1, 4, 4, 1), 90, np.float32), Y_scale=1.0, Y_zero_point=0)
    y = F.Int8AveragePool(x, **NHWC, kernel=3, stride=2, legacy_pad=3, Y_scale=1.0, Y_zero_point=0)
    assert y.data.ravel().tolist() == [90, 60, 60, 40]


@pytest.mark.parametrize(
    ("op", "inputs", "args", "message"),
    [
        ("Int8Add", [IMAGE, IMAGE], {"engine": "DNNLOWP"}, "needs Y_scale"),
        ("Int8Add", [IMAGE, IMAGE], {**Y, "engine": "DNNLOWP_16"}, "16 bits"),
        ("Int8Add", [IMAGE, IMAGE], {**Y, "dequantize_output": 1}, "only for its default"),
        ("Int8Add", [IMAGE, IMAGE], {"Y_scale": 0.0}, "scale is 0"),
        ("Int8Add", [IMAGE, quantized(6)], Y, "same shape"),
        ("Int8Relu", [real(IMAGE)], {}, "must be a tensor of quint8"),
        ("Transpose", [IMAGE], {}, "not quantised"),
        ("Int8Conv", [IMAGE, weights(1, 7, 1, 1)], Y, "NHWC"),
        ("Int8FC", [IMAGE, weights(2, 252), bias(3)], Y, "each of the 2 channels"),
        ("Int8GivenTensorFill", [], {"shape": [3], "values": b"ab"}, "takes 3 values"),
        ("Int8GivenIntTensorFill", [], {"shape": [1], "values": [2**31]}, "does not fit"),
        ("Int8Relu", [IMAGE._replace(zero_point=-1)], {}, "from 0 to 255"),
    ],
)
def test_refusals(op, inputs, args, message):
    with pytest.raises(doppio.Error, match=message):
        getattr(F, op)(*inputs, **args)


def init_net_of(**blobs):
    net = core.Net("init")
    for name, (data, scale, zero_point) in blobs.items():
        args = {"shape": data.shape, "Y_scale": scale, "Y_zero_point": zero_point}
        if data.dtype == np.uint8:
            net.Int8GivenTensorFill([], name, values=data.tobytes(), **args)
        else:
            net.Int8GivenIntTensorFill([], name, values=data.tolist(), **args)
    return net


def test_fetching_and_copying():
    b = bias(3)
    net = init_net_of(x=IMAGE, b=b)
    net.Copy("x", "copy")
    net.Alias("b", "alias")
    net.Int8Dequantize("x", "reals")
    assert workspace.InferShapesAndTypes([net])[1]["copy"] == core.DataType.UINT8
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchInt8Blob("copy"), IMAGE)
    assert_same(workspace.FetchInt8Blob("alias"), b)
    np.testing.assert_array_equal(workspace.FetchInt8BlobRealVal("x"), real(IMAGE), strict=True)
    with pytest.raises(TypeError, match="FetchInt8Blob"):
        workspace.FetchBlob("x")
    with pytest.raises(TypeError, match="use FetchBlob"):
        workspace.FetchInt8Blob("reals")


def test_new_weights_and_scales_reach_a_created_net():
    net = core.Net("layer")
    net.Int8FC(["x", "w", "b"], "x", **Y)
    inputs = {"x": quantized(2, 5), "w": weights(5, 5), "b": bias(5)}
    for name, value in inputs.items():
        workspace.FeedBlob(name, value)
    workspace.CreateNet(net)
    for name, value in [("b", bias(5)), ("b", bias(5)), ("w", quantized(5, 5, scale=2.0**-8))]:
        inputs[name] = value
        workspace.FeedBlob(name, value)
        workspace.RunNet(net)
        inputs["x"] = F.Int8FC(*inputs.values(), **Y)
        assert_same(workspace.FetchInt8Blob("x"), inputs["x"])


@pytest.mark.parametrize("file", ["blobs.minidb", "blobs.safetensors"])
def test_checkpoints(tmp_path, file):
    blobs = {"x": IMAGE._replace(scale=float(np.float32(0.1))), "b": bias(3), "e": quantized(0, 2)}
    workspace.ResetWorkspace(tmp_path)
    workspace.RunNetOnce(init_net_of(**blobs))
    workspace.RunOperatorOnce(core.CreateOperator("Save", list(blobs), [], db=file, chunk_size=2))
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], db=file, load_all=1))
    for name, value in blobs.items():
        assert_same(workspace.FetchInt8Blob(name), value)


def test_records_as_caffe2_writes_them(tmp_path):
    def load(**changes):
        fields = {"dims": [2], "data": [0, 200], "data_type": caffe2_pb2.TensorProto.UINT8}
        fields |= {"precision": 8, "scale": 0.5, "bias": 3, "is_signed": False, **changes}
        blob = caffe2_pb2.BlobProto(name="q", type="Int8TensorCPU", qtensor=fields)
        value = blob.SerializeToString()
        (tmp_path / "q").write_bytes(np.int32([1, len(value)]).tobytes() + b"q" + value)
        workspace.RunOperatorOnce(core.CreateOperator("Load", [], "q", db="q"))
        return workspace.FetchInt8Blob("q")

    workspace.ResetWorkspace(tmp_path)
    assert_same(load(), Int8Tensor(np.uint8([0, 200]), 0.5, 3))
    for changes, message in [
        ({"dims": [2**40]}, "holds 2 values"),
        ({"data": [0, 256]}, "cannot hold 256"),
        ({"bias": 0.5}, "whole number"),
        ({"scale": float("nan")}, "scale is nan"),
        ({"data_type": caffe2_pb2.TensorProto.FLOAT}, "uint8 or int32"),
        ({"is_multiparam": True}, "one scale"),
    ]:
        with pytest.raises(doppio.Error, match=message):
            load(**changes)


def test_a_predictor_fuses_epilogues():
    init_net = init_net_of(w=weights(6, 3, 3, 6), b=bias(6), f=weights(9, 252), c=bias(9))
    conv = {**NHWC, "pad": 1, **Y}
    net = core.Net("blocks")
    net.Int8Conv(["x", "w", "b"], "a", **conv)
    net.Int8Relu("a", "a", **Y)
    net.Int8Conv(["a", "w", "b"], "t", **conv)
    net.Int8SumRelu(["x", "t"], "s", Y_scale=0.25, Y_zero_point=7)
    net.Int8Conv(["s", "w", "b"], "t", **conv)
    net.Int8Add(["t", "a"], "t", Y_scale=0.5, Y_zero_point=30)
    net.Int8Relu("t", "t")
    net.Int8Conv(["t", "w", "b"], "u", **conv)
    net.Int8Sum(["u", "t"], "u", **Y)
    net.Int8Flatten("u", "u")
    net.Int8FC(["u", "f", "c"], "y", Y_scale=1.0, Y_zero_point=128)
    net.Int8Relu("y", "y")
    net.AddExternalOutputs("u", "y")
    predictor = workspace.Predictor(init_net, net)
    workspace.RunNetOnce(init_net)
    for x in (IMAGE, quantized(1, 7, 6, 6, scale=0.25, zero_point=0)):
        workspace.FeedBlob("x", x)
        workspace.RunNetOnce(net)
        for name, got in zip("uy", predictor.run({"x": x})):
            assert_same(got, workspace.FetchInt8Blob(name))
    profile = predictor.profile({"x": IMAGE}, warmup=0, runs=1)
    assert [op["type"] for op in profile.to_dict()["operators"]] == [
        "Int8Conv+Int8Relu",
        "Int8Conv+Int8SumRelu",
        "Int8Conv+Int8Add+Int8Relu",
        "Int8Conv+Int8Sum",
        "Int8Flatten",
        "Int8FC+Int8Relu",
    ]


def test_a_branch_hands_on_the_scale():
    then_net, else_net, net = core.Net("then"), core.Net("else"), core.Net("choice")
    then_net.Int8Sum(["x"], "y", **Y)
    else_net.Copy("x", "y")
    net.IsEmpty("like", "flag")
    net.If("flag", "y", then_net=then_net.Proto(), else_net=else_net.Proto())
    net.Int8Relu("y", "z")
    net.AddExternalOutputs("z")
    predictor = workspace.Predictor(core.Net("init"), net)
    for size, y in [(0, F.Int8Sum(IMAGE, **Y)), (1, IMAGE), (0, F.Int8Sum(IMAGE, **Y))]:
        assert_same(predictor.run({"x": IMAGE, "like": np.zeros(size)})[0], F.Int8Relu(y))
