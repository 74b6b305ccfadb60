"""net.Python."""

import numpy as np
import pytest

import doppio
from doppio import core, workspace
from doppio.net_builder import NetBuilder, ops


def double(inputs, outputs):
    outputs[0].feed(2 * inputs[0].data)


def run(function, inputs, outputs, **options):
    net = core.Net("python")
    net.Python(function, **options)(inputs, outputs)
    workspace.RunNetOnce(net)


def in_two_threads(net):
    return core.Plan(core.execution_step("both", net, num_concurrent_instances=2))


def test_the_ways_to_write_a_tensor():
    def write(inputs, outputs):
        assert inputs[0] is outputs[0]
        assert inputs[0].shape == [2, 2]
        inputs[0].data[0] += 1
        outputs[0].reshape([4])
        outputs[1].reshape([2])
        outputs[1].data[...] = 1.5
        outputs[2].init([1, 2], core.DataType.INT32)
        outputs[3].feed(np.array([b"a", b"bc"], object))

    workspace.FeedBlob("x", np.int64([[1, 2], [3, 4]]))
    run(write, ["x"], ["x", "a", "b", "c"])
    results = workspace.FetchBlobs(["x", "a", "b", "c"])
    assert [r.tolist() for r in results] == [[2, 3, 3, 4], [1.5, 1.5], [[0, 0]], [b"a", b"bc"]]
    assert [r.dtype for r in results] == [np.int64, np.float32, np.int32, object]


def test_gradient_of_chosen_inputs_and_outputs_inside_a_loop():
    class Product:
        def __init__(self, _):
            pass

        def forward(self, inputs, outputs):
            outputs[0].feed(np.int32(0))
            outputs[1].feed(inputs[0].data * inputs[1].data)

        def backward(self, inputs, outputs):
            factor, _, _, _, dy = inputs
            (dx,) = outputs
            dx.feed(factor.data * dy.data)

    chosen = {"grad_input_indices": [1], "grad_output_indices": [1]}
    with NetBuilder(initial_scope=["w", "x"], _use_control_ops=True) as builder, ops.WhileNet():
        with ops.Condition():
            ops.LT(["x", ops.Const(20.0)])
        ops.Python(None, python_func_type=Product, **chosen)(["w", "x"], ["unused", "x"])
    (net,) = builder.get()
    gradients = net.AddGradientOperators(["x"])
    workspace.FeedBlob("w", np.float32(3))
    workspace.FeedBlob("x", np.float32(2))
    workspace.RunNetOnce(net)
    assert "w" not in gradients
    assert workspace.FetchBlobs(["x", gradients["x"]]) == [54, 27]


def test_the_workspace_in_a_function():
    kept = []

    def use(_, outputs, ws):
        kept.append(ws)
        ws.create_blob("new").feed(ws.blobs["x"].fetch() + 1)
        ws.run(core.CreateOperator("Negative", "new", "new"))
        outputs[0].feed(workspace.FetchBlob("new"))

    workspace.FeedBlob("x", np.float32([1]))
    run(use, [], "y", pass_workspace=True)
    assert workspace.FetchBlob("y") == [-2]
    with pytest.raises(doppio.Error, match="only during its call"):
        kept[0].fetch_blob("x")

    net = core.Net("net")
    net.Python(use, pass_workspace=True)([], "y")
    with pytest.raises(doppio.Error, match="needs pass_workspace"):
        workspace.RunPlan(in_two_threads(net))


def test_an_exception_reaches_the_caller_as_it_is():
    def fail(*_):
        raise ZeroDivisionError("mine")

    inner, net = core.Net("inner"), core.Net("net")
    inner.Python(fail)([], [])
    net.If(net.Const(True), [], then_net=inner.Proto())
    for action in lambda: workspace.RunNetOnce(net), lambda: workspace.RunPlan(in_two_threads(net)):
        with pytest.raises(ZeroDivisionError, match="mine") as caught:
            action()
        assert caught.traceback[-1].name == "fail"


def test_a_net_runs_only_what_the_program_has_registered():
    def refused(words, op_type="Python", **arguments):
        with pytest.raises(doppio.Error, match=words):
            workspace.RunOperatorOnce(core.CreateOperator(op_type, [], [], **arguments))

    refused("has not registered", token="os.getpid")
    refused("pickled_builder is refused", pickled_builder=b"anything")
    refused("no grad_f", "PythonGradient", arg=core.CreatePythonOperator(double, [], []).arg)


def test_a_builder_tuple_in_a_predictor():
    net = core.Net("net")
    net.Relu("x", "y")
    net.Python((lambda function: function, [double], {}))("y", "y")
    net.Negative("y", "z")
    predictor = workspace.Predictor(core.Net("init"), net)
    for x in [1, 2], [3]:
        assert predictor.run([np.float32(x)])[0].tolist() == [-2 * value for value in x]
