import numpy as np
import pytest
from google.protobuf import text_format

import doppio
from doppio import core, workspace
from doppio.proto import caffe2_pb2


def argument(value):
    (arg,) = core.CreateOperator("Relu", "x", "y", a=value).arg
    arg.ClearField("name")
    return text_format.MessageToString(arg, as_one_line=True, use_short_repeated_primitives=True)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "i: 1"),
        (np.int64(3), "i: 3"),
        (core.DataType.INT32, "i: 2"),
        (np.float32(0.5), "f: 0.5"),
        ("NCHW", 's: "NCHW"'),
        (core.BlobReference("w"), 's: "w"'),
        ((1, 2), "ints: [1, 2]"),
        (range(2), "ints: [0, 1]"),
        ([1, 0.5], "floats: [1.0, 0.5]"),
        (["a", b"b"], 'strings: "a" strings: "b"'),
        ([], ""),
        (np.array([[1.0], [2.0]]).T, "floats: [1.0, 2.0]"),
        (np.array([True, False]), "ints: [1, 0]"),
        (caffe2_pb2.NetDef(name="n"), 'n { name: "n" }'),
    ],
)
def test_arguments(value, text):
    assert argument(value) == text


def test_an_argument_of_no_known_type():
    with pytest.raises(TypeError, match="'a' cannot hold dict"):
        argument({1: 2})


def test_create_operator():
    op = core.CreateOperator("Add", ["a", b"b"], "c", engine="CUDNN", axis=None, random_seed=7)
    assert (op.input, op.output, op.engine, op.arg) == (["a", "b"], ["c"], "CUDNN", [])
    assert op.device_option.random_seed == 7
    assert core.IsOperator("Add")
    assert not core.IsOperator("Ad")


def test_a_blob_reference_is_its_string():
    blob = core.BlobReference("scope/w")
    assert {"scope/w": 1}[blob] == {blob: 1}["scope/w"]
    assert blob != "w"
    assert (blob + "_grad", blob.GetUnscopedName()) == ("scope/w_grad", "w")


def test_scopes():
    net = core.Net("scoped")
    gpu = core.DeviceOption(caffe2_pb2.CUDA, 1)
    with core.NameScope("a"), core.DeviceScope(gpu):
        y = net.Relu("x", "y")
        with core.NameScope("b"):
            net.Add([y, "x"], "z")
    net.Relu(y, "out")
    first, second, third = net.Proto().op
    assert (first.input, second.input, second.output) == (["a/x"], ["a/y", "a/b/x"], ["a/b/z"])
    assert second.device_option == gpu
    assert not third.HasField("device_option")


def test_undefined_inputs_become_external():
    net = core.Net("inputs")
    net.Mul([net.Add(["x", "x"], "y"), "w"], "x")
    assert net.Proto().external_input == ["x", "w"]


def test_outputs_are_named_counted_or_made_up():
    net = core.Net("outputs")
    left, right = net.Split("x", 2)
    made_up = left.Add(right)
    assert len({left, right, made_up}) == 3
    assert net.Proto().op[1].input == [left, right]
    net.AddExternalOutput(made_up)
    with pytest.raises(doppio.Error, match="no blob 'absent'"):
        net.AddExternalOutput("absent")
    with pytest.raises(AttributeError, match="did you mean 'Relu'"):
        net.ReLU("x")


def test_edits_to_the_proto_count():
    net = core.Net("edited")
    net.ConstantFill([], "a", value=1.0)
    proto = net.Proto()
    proto.op[0].arg[0].f = -2
    net.Relu("a", "b")
    proto.op.append(core.CreateOperator("Add", ["a", "a"], "c"))
    net.Sub(["b", "c"], "d")
    assert proto.external_input == []
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("d") == 4


def test_names_are_unique_and_clones_independent():
    net = core.Net("twin")
    net.Relu("x", "y")
    net.Relu("y", "z")
    clone = net.Clone("twin", {"x": "input"}, op_id_mask=[0])
    assert (net.Name(), clone.Name(), core.Net("twin").Name()) == ("twin", "twin_1", "twin_2")
    assert [op.input for op in clone.Proto().op] == [["input"]]
    assert (clone.Proto().external_input, net.Proto().op[0].input) == (["input"], ["x"])


@pytest.mark.parametrize(("ys", "dx"), [("y", [2, 4]), (["y"], [2, 4]), ({"y": "dy"}, [20, 0])])
def test_gradients(ys, dx):
    net = core.Net("square")
    net.Mul(["x", "x"], "y")
    gradients = net.AddGradientOperators(ys)
    workspace.FeedBlob("x", np.float32([1, 2]))
    workspace.FeedBlob("dy", np.float32([10, 0]))
    workspace.RunNetOnce(net)
    assert gradients["x"] == "x_grad"
    assert workspace.FetchBlob(gradients["x"]).tolist() == dx


def test_gradients_skip_leading_operators():
    net = core.Net("skip")
    net.Relu("x", "h").Relu([], "y")
    assert set(net.AddGradientOperators(["y"], skip=1)) == {"h", "y"}


def test_gradients_give_an_operator_the_output_that_they_need():
    net = core.Net("further")
    net.Relu("x", "y_support")
    net.Attention(["y_support"] * 3, "y", alpha=1.5)
    gradients = net.AddGradientOperators(["y"], skip=1)
    assert net.Proto().op[1].output == ["y", "y_support_0"]
    assert net.Proto().external_input == ["x"]
    workspace.FeedBlob("x", np.ones((1, 1, 8, 2), np.float32))
    workspace.RunNetOnce(net)
    np.testing.assert_allclose(workspace.FetchBlob(gradients["y_support"]), 1, atol=1e-5)


def test_an_absent_gpu_is_a_clear_error():
    net = core.Net("gpu")
    net.ConstantFill([], "y")
    net.RunAllOnGPU(99)
    with pytest.raises(doppio.Error, match="CUDA device 99 was asked for, but"):
        workspace.RunNetOnce(net)


def test_data_types_are_the_schemas():
    for dtype in core.DataType:
        assert caffe2_pb2.TensorProto.DataType.Value(dtype.name) == dtype
