"""The importer's core: functions, inputs, outputs and weights, and what it refuses."""

import time

import ml_dtypes
import numpy as np
import onnx
import pytest
from models import OPSET, assert_close, check, ints, load, model, node, normal
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import doppio.onnx
from doppio import workspace

X, W = normal(2, 3), normal(2, 3, seed=1)
OPSETS = [helper.make_opsetid("", OPSET), helper.make_opsetid("own", 1)]


def refusal(proto):
    with pytest.raises(doppio.Error) as error:
        load(proto)
    return str(error.value)


def function(name, nodes, inputs="x", **options):
    return helper.make_function("own", name, inputs.split(), ["y"], nodes, OPSETS, **options)


def call(name, inputs="x", outputs="y", /, **attributes):
    return node(name, inputs, outputs, domain="own", **attributes)


def referring(made, attribute, to):
    made.attribute.add(name=attribute, ref_attr_name=to, type=AttributeProto.FLOAT)
    return made


def test_functions_pass_attributes_down_and_have_defaults():
    leaky = [referring(node("LeakyRelu", "x", name="relu"), "alpha", "slope")]
    functions = [
        function("Plain", leaky, attributes=["slope"]),
        function("Inner", leaky, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Outer", [referring(call("Inner"), "slope", "s")], attributes=["s"]),
    ]
    calls = [call("Outer", "x", "a", s=3.0, name="top"), call("Outer", "x", "b"), call("Plain")]
    want = [np.where(X < 0, slope * X, X) for slope in (3.0, 0.5, 0.01)]
    check(calls, {"x": X}, "a b y", want=want, functions=functions)
    net = doppio.onnx.load(model(calls, {"x": X}, "a", functions=functions)).net
    assert net.op[0].name == "top/Inner/relu"


def test_a_function_has_names_and_constants_of_its_own():
    constant = node("Constant", "", "t", value=numpy_helper.from_array(W))
    scaled = function("Scaled", [constant, node("Mul", "x t")])
    calls = [call("Scaled", "x", "t"), call("Scaled", "t")]
    check(calls, {"x": X}, "y t", want=[X * W * W, X * W], functions=[scaled])
    peeking = model(call("F", "t"), {"t": X}, functions=[function("F", [node("Relu", "t")])])
    assert "'t' is not an input" in refusal(peeking)


def test_overloads_and_inputs_that_are_left_out():
    clip = function("F", [node("Clip", "x low")], "x low", overload="clip")
    calls = [call("F", "x", "a", overload="clip"), call("F")]
    functions = [clip, function("F", [node("Neg", "x")])]
    check(calls, {"x": X}, "a y", want=[X, -X], functions=functions)


def doubling(name, callee):
    return function(name, [call(callee, "x", "t"), call(callee, "t")])


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([doubling("F0", "F0")], "nested over 30 deep"),
        ([doubling("F0", "F1"), doubling("F1", "F0")], "nested over 30 deep"),
        (
            [
                *(doubling(f"F{i}", f"F{i + 1}") for i in range(28)),
                function("F28", [node("Relu", "x")]),
            ],
            "over 500000 nodes",
        ),
    ],
)
def test_functions_without_end_are_refused_quickly(functions, cause):
    start = time.process_time()
    assert cause in refusal(model(call("F0"), {"x": X}, functions=functions))
    assert time.process_time() - start < 1


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("raw", [True, False])
def test_halves_are_computed_in_float32_and_rounded_once(dtype, raw):
    x, w = X.astype(dtype), W.astype(dtype)
    proto = model([node("Mul", "x w", "t"), node("Add", "t w")], {"x": x}, "y w x", {"w": w})
    if not raw:
        proto.graph.initializer[0].ClearField("raw_data")
        proto.graph.initializer[0].int32_data.extend(w.view(np.uint16).ravel().tolist())
    want = [(np.float32(x) * np.float32(w) + np.float32(w)).astype(dtype), w, x]
    for got, expected in zip(load(proto).run([x]), want, strict=True):
        assert (got.dtype, got.tobytes()) == (dtype, expected.tobytes())


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "?"])
def test_weights_come_from_bytes_and_from_lists(dtype):
    w = np.array([[-3, 0, 100]]).astype(dtype)
    proto = model([], {}, "raw listed", {"raw": w})
    kind = helper.np_dtype_to_tensor_dtype(w.dtype)
    proto.graph.initializer.append(helper.make_tensor("listed", kind, w.shape, w.ravel().tolist()))
    for got in load(proto).run([]):
        assert_close(got, w)


def declared():
    proto = model(node("Add", "x w"), {"x": X, "unused": ints(1)}, weights={"w": W[0]})
    proto.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["batch", None, 3]))
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, ["batch", -1, 3]))
    return load(proto)


def test_inputs_and_outputs_are_listed():
    predictor = declared()
    shape = ("batch", None, 3)
    assert predictor.inputs == [("x", np.float32, shape), ("unused", np.int64, None)]
    assert predictor.outputs == [("y", np.float32, shape)]
    assert_close(predictor.run([X[None], ints(7)])[0], X[None] + W[0])


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ([X, ints(1)], r"'x' is float32\[2, 3\], but must be float32\[batch, \?, 3\]"),
        ([normal(1, 2, 4), ints(1)], r"'x' is float32\[1, 2, 4\]"),
        ([np.float64(X[None]), ints(1)], "'x' is float64"),
        ([X[None]], "needs the input 'unused'"),
        ([X[None], ints(1), W], "3 inputs are given"),
        ({"x": X[None], "unused": ints(1), "w": W[0]}, "'w' is not an input"),
        ({"x": X[None], "unsued": ints(1)}, "did you mean 'unused'"),
    ],
)
def test_a_wrong_feed_is_refused(feeds, cause):
    predictor = declared()
    with pytest.raises(doppio.Error, match=cause):
        predictor.run(feeds)
    assert_close(predictor.run([X[None], ints(1)])[0], X[None] + W[0])


@pytest.mark.parametrize("version", [3, 4])
def test_an_initializer_that_is_an_input(version):
    w, other = normal(3, 40), normal(3, 40, seed=1)
    proto = model(node("MatMul", "x w"), {"w": w, "x": X}, "y w", {"w": w}, ir_version=version)
    predictor = load(proto)
    assert [port.name for port in predictor.inputs] == ["x"]
    assert_close(predictor.run([X])[0], X @ w)
    if version == 3:
        with pytest.raises(doppio.Error, match="'w' is not an input"):
            predictor.run({"x": X, "w": other})
    else:
        assert_close(predictor.run({"x": X, "w": other})[0], X @ other)
    assert_close(predictor.run([X])[0], X @ w)
    assert_close(predictor.run([X])[1], w)


def sparse(indices, values=(5, 7)):
    proto = model(node("Add", "x w"), {"x": X})
    parts = numpy_helper.from_array(np.float32(values), "w"), numpy_helper.from_array(indices)
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    return proto


def test_sparse_initializers():
    for indices in ints(1, 5), ints([0, 1], [1, 2]):
        assert_close(load(sparse(indices)).run([X])[0], X + np.float32([[0, 5, 0], [0, 0, 7]]))
    assert_close(load(sparse(ints(), ())).run([X])[0], X)
    assert "has the index 6" in refusal(sparse(ints(1, 6)))
    assert "has the index -1" in refusal(sparse(ints([0, -1], [1, 2])))
    assert "has 2 values, but its indices are int64[3]" in refusal(sparse(ints(0, 1, 2)))


def test_outputs_may_be_inputs_weights_or_repeated():
    nodes = [node("Neg", "x"), node("Identity", "y", "same"), node("Identity", "x", "copy")]
    want = [X, W, -X, -X, -X, X, W]
    predictor = check(nodes, {"x": X}, "x w y y same copy w", {"w": W}, want=want)
    for output in predictor.run([X]):
        assert not np.shares_memory(output, X)
        output[:] = 0
    assert_close(predictor.run([X])[1], W)


def test_a_model_of_no_nodes():
    check([], {"x": X}, "x", want=[X])


def test_one_error_lists_all_that_cannot_run():
    branch = helper.make_graph(
        [node("Frob", "x", "z")], "branch", [], [onnx.ValueInfoProto(name="z")]
    )
    nodes = [
        node("Frob", "x", "a"),
        node("Frob", "a", "b"),
        node("If", "b", "c", then_branch=branch, else_branch=branch),
        call("F", "c", "d"),
        node("Relu", "x", "e", name="first", slope=1),
        node("Relu", "x", "f", slope=1),
        node("Relu", "e"),
    ]
    feeds = {"x": X, "wide": np.ones(1, np.uint64)}
    assert refusal(model(nodes, feeds, functions=[function("F", [call("G")])])).splitlines() == [
        "the model cannot run:",
        "  missing operators: Frob (4), own::G (1)",
        "  Relu 'first' and 1 more: the attribute slope is not supported",
        "  the input 'wide': the element type uint64 is not supported",
    ]


def sequence():
    return helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: m.graph.node.pop(0), "'t' is not an input, a weight, or the output of an"),
        (lambda m: m.graph.node.append(m.graph.node[0]), "'t' is defined twice"),
        (lambda m: m.graph.input.append(m.graph.input[0]), "'x' is defined twice"),
        (lambda m: m.graph.initializer.append(m.graph.initializer[0]), "'w': it is defined twice"),
        (lambda m: m.graph.node[0].input.pop(), "input 1"),
        (lambda m: m.graph.node[1].output.append("z"), "output 1 is not supported"),
        (lambda m: m.graph.ClearField("output"), "no outputs"),
        (lambda m: m.graph.output.add(name="z"), "the output 'z'"),
        (lambda m: m.graph.input[0].ClearField("type"), "it has no type"),
        (lambda m: m.graph.input[0].CopyFrom(sequence()), "only tensors"),
        (lambda m: setattr(m.graph.output[0].type.tensor_type, "elem_type", 7), "as int64"),
        (lambda m: m.graph.initializer[0].dims.append(2), "has 24 bytes"),
        (lambda m: m.graph.initializer[0].dims.extend([-1, -1]), "the tensor 'w'"),
        (lambda m: m.graph.initializer[0].dims.extend([2**62, 2**62]), "the tensor 'w'"),
        (lambda m: m.graph.initializer[0].ClearField("raw_data"), "has 0 elements"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", 99), "element type 99"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99"),
        (lambda m: m.ClearField("opset_import"), "not a whole ONNX model"),
    ],
)
def test_a_damaged_model_is_refused(damage, cause):
    proto = model([node("Add", "x w", "t"), node("Relu", "t")], {"x": X}, weights={"w": W})
    damage(proto)
    assert cause in refusal(proto)


def test_a_damaged_file_is_refused(tmp_path):
    whole = model(node("Add", "x w"), {"x": X}, weights={"w": W}).SerializeToString()
    cases = [(whole[:size], "not a whole ONNX model") for size in range(1, len(whole))]
    cases += [(b"", "is empty"), (b"version https://git-lfs.", "Git LFS"), (b"PK\3\4", "zip")]
    cases += [(b"<\n  ir_version: 8", "as text"), (b"\x14\0\0\0ORTM", "Runtime's own format")]
    for content, cause in cases:
        with pytest.raises(doppio.Error, match=f"{cause}|opset 0"):
            workspace.Predictor.from_onnx(content)
    with pytest.raises(doppio.Error, match="absent: No such file"):
        workspace.Predictor.from_onnx(tmp_path / "absent")
    with pytest.raises(TypeError, match="not int"):
        workspace.Predictor.from_onnx(3)


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    branch = helper.make_graph(
        [node("Neg", "b", "z")], "branch", [], [onnx.ValueInfoProto(name="z")]
    )
    choose = node("If", "flag", then_branch=branch, else_branch=branch)
    nodes = [choose, node("Add", "a x", "b"), node("Relu", "x", "a")]
    check(nodes, {"x": X, "flag": True}, want=[-np.maximum(X, 0) - X])
    with pytest.raises(doppio.Error, match="earlier node"):
        load(model([node("Relu", "y", "a"), node("Relu", "a")], {"x": X}))
