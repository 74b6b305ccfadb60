"""Caffe2's calls for editing, inspecting and checking nets."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import doppio
from doppio import core, dyndep, experiment_util, net_drawer, net_printer, scope, utils, workspace
from doppio.gradient_checker import GradientChecker, NetGradientChecker
from doppio.onnx import frontend
from doppio.proto import caffe2_pb2

X = np.float32([[0.5, -1, 2], [3, 0.25, -2]])


def chain(name="chain"):
    net = core.Net(name)
    net.Add([net.Mul([net.Tanh("x", "h"), "w"], "y"), "h"], "z")
    return net


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.5, "float32"), ([1, 2], "int64"), (np.int32(3), "int32"), (True, "bool"), (b"a", "object")],
)
def test_constants(value, dtype):
    net = core.Net("constants")
    blob = net.Const(value)
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(blob).dtype == dtype
    assert workspace.FetchBlob(blob).tolist() == value


def test_new_blobs_are_never_given_twice():
    net = chain()
    with core.NameScope("a"):
        assert [net.NextScopedBlob("h"), net.NextScopedBlob("h")] == ["a/h", "a/h_auto_0"]
        with scope.EmptyNameScope():
            assert net.NextScopedBlob("h") == "h_auto_0"


def test_an_appended_net_reads_what_the_first_wrote():
    first = core.Net("first")
    first.Const(X, "x")
    first.AppendNet(chain(), core.DeviceOption(caffe2_pb2.CPU, 1))
    assert first.Proto().external_input == ["w"]
    assert [op.device_option.device_id for op in first.Proto().op] == [0, 1, 1, 1]


def test_a_part_of_a_net_is_cloned():
    part, (z,) = chain().ClonePartial("part", {"h": "given"}, ["z"])
    assert (z, part.Proto().external_input) == ("part/z", ["given", "w"])
    workspace.blobs["given"] = workspace.blobs["w"] = X
    workspace.RunNetOnce(part)
    np.testing.assert_array_equal(workspace.blobs[z], X * X + X)


def test_a_clone_renames_blobs_in_nested_nets():
    net = core.Net("outer")
    net.If("condition", "z", then_net=chain().Proto())
    (op,) = net.Clone("clone", {"z": "result"}).Proto().op
    assert op.output == op.arg[0].n.op[-1].output == ["result"]


def test_ssa_counts_the_writes():
    net = core.Net("ssa")
    net.Relu(net.Relu("x", "x"), "y")
    ssa, versions = core.get_ssa(net)
    assert ssa == [([("x", 0)], [("x", 1)]), ([("x", 1)], [("y", 1)])]
    assert core.get_undefined_blobs(ssa) == {"x"}
    assert core.get_op_ids_in_path(ssa, versions, ["x"], ["y"]) == [1]


def test_a_workspace_object_is_apart_from_the_current_one():
    ws = workspace.C.Workspace()
    ws.create_blob("x").feed(X)
    ws.run(core.CreateOperator("Copy", "x", "w"))
    ws.create_net(chain()).run()
    ws.run(core.execution_step("step", chain()))
    np.testing.assert_allclose(ws.blobs["z"].fetch(), np.tanh(X) * (X + 1), 1e-6)
    assert "absent" not in ws.blobs
    assert workspace.Blobs() == []
    core.C.Workspace.current.feed_blob("y", X)
    assert list(workspace.blobs) == ["y"]


def test_created_nets_are_listed_until_a_reset():
    net = chain()
    workspace.CreateNet(net, input_blobs=["x", "w"])
    assert workspace.Nets() == [net.Name()]
    workspace.ResetWorkspace()
    assert workspace.Nets() == []


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "bool", "S"]
)
def test_arrays_become_tensor_protos_and_come_back(dtype):
    array = np.abs(X).T.astype(dtype)
    content = utils.NumpyArrayToCaffe2Tensor(array, "x").SerializeToString()
    back = utils.Caffe2TensorToNumpyArray(
        utils.TryReadProtoWithClass(caffe2_pb2.TensorProto, content)
    )
    assert back.dtype == (object if dtype == "S" else dtype)
    assert back.tolist() == array.tolist()


def test_small_utilities():
    op = core.CreateOperator("Relu", "x", "y", name="one", a=1, b=[0.5], c=[])
    assert utils.ArgsToDict(op.arg) == {"a": 1, "b": [0.5], "c": None}
    other = utils.TryReadProtoWithClass(caffe2_pb2.OperatorDef, str(op).replace("one", "two"))
    assert utils.OpAlmostEqual(op, other, "name")
    assert not utils.OpAlmostEqual(op, other)
    assert utils.NHWC2NCHW(np.empty((1, 2, 3, 4))).shape == (1, 4, 2, 3)
    init, net = core.Net("init"), core.Net("count")
    assert utils.BuildUniqueMutexIter(init, net) == utils.BuildUniqueMutexIter(init, net)
    for each in (init, net, net):
        workspace.RunNetOnce(each)
    assert workspace.FetchBlob("optimizer_iteration") == 2


def test_a_library_is_loaded_only_if_it_is_a_file(tmp_path):
    dyndep.InitOpsLibrary("@/caffe2/caffe2/distributed:file_store_handler_ops")
    (tmp_path / "empty.so").touch()
    with pytest.raises(doppio.Error, match=r"empty\.so"):
        dyndep.InitOpsLibrary(str(tmp_path / "empty.so"))


def test_the_export_to_onnx_says_that_it_is_missing():
    with pytest.raises(NotImplementedError, match="no export to ONNX"):
        frontend.Caffe2Frontend().caffe2_net_to_onnx_model(chain().Proto())


def test_a_plan_prints_as_code():
    net = core.Net("printed")
    net.Conv(["x", "w"], "y", kernels=[1, 2], order="NCHW", ratio=0.1)
    assert net_printer.to_string(core.Plan(core.execution_step("twice", net, 2))).splitlines() == [
        "with step('twice', num_iter=2):",
        "    printed = core.Net('printed')",
        "    printed.Conv(['x', 'w'], ['y'], kernels=[1, 2], order='NCHW', ratio=0.1)",
    ]


def test_a_drawing_has_a_node_for_each_value():
    graph = net_drawer.GetPydotGraph(chain())
    assert (len(graph.get_nodes()), len(graph.get_edges())) == (8, 8)
    for minimal, edges in [(False, 3), (True, 2)]:
        graph = net_drawer.GetPydotGraphMinimal(chain(), minimal_dependency=minimal)
        assert len(graph.get_edges()) == edges
    graph = net_drawer.GetPlanGraph(core.Plan(core.execution_step("step", chain())).Proto())
    assert len(graph.get_edges()) == 1


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_drawing_shows_names_as_they_are():
    names = ["a:b", '"]; x [label="y', "<<b>bold</b>>", "back\\N\\", "&lt;", "node"]
    graph = net_drawer.GetPydotGraph([core.CreateOperator("Sum", names, "y", name='<">')], '"{')
    drawn = ElementTree.fromstring(graph.create_svg()).iterfind(".//{*}text")
    assert {text.text for text in drawn} == {*names, "y", '<">/Sum (op#0)'}


def test_the_checkers_accept_right_gradients_and_no_others():
    checker = GradientChecker(1e-2, 1e-2)
    gather = core.CreateOperator("Gather", ["x", "ids"], "y")
    right, gradient, _ = checker.CheckSimple(gather, [X, np.int32([1, 1])], 0, [0])
    assert right
    np.testing.assert_array_equal(gradient, X * [[0], [2]])
    assert not GradientChecker(1, 1e-2).CheckSimple(
        core.CreateOperator("Exp", "x", "y"), [X], 0, [0]
    )[0]

    values = {"x": X, "w": X}
    NetGradientChecker.Check(chain(), ["z"], values, "x", step_size=1e-2, threshold=1e-3)
    NetGradientChecker.CompareNets([chain(), chain()], [["z"], ["z"]], [0], ["x"], values)
    stopped = core.Net("stopped")
    stopped.Add([stopped.Mul([stopped.StopGradient(stopped.Tanh("x", "h")), "w"]), "h"], "z")
    with pytest.raises(AssertionError, match="gradient of 'x'"):
        NetGradientChecker.Check(stopped, ["z"], values, "x", step_size=1e-2)
    with pytest.raises(AssertionError, match="gradient of x"):
        NetGradientChecker.CompareNets([chain(), stopped], [["z"], ["z"]], [0], ["x"], values)


def test_a_training_log_has_a_header_and_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = experiment_util.ModelTrainerLog("run", {"rate": 1})
    log.log(10, 1, {"loss": 2})
    log.log(30, 2, {"loss": 1})
    comment, header, _, last = (tmp_path / log.filename).read_text().splitlines()
    row = dict(zip(header.split(","), last.split(",")))
    assert (comment, row["input_count"], row["loss"]) == ("# {'rate': 1}", "20", "1")


def test_a_block_that_takes_too_long_ends_the_process():
    script = """
import signal, time
from doppio.timeout_guard import CompleteInTimeOrDie
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
with CompleteInTimeOrDie(60):
    print("in time", flush=True)
with CompleteInTimeOrDie(0.01):
    time.sleep(60)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (result.stdout, result.returncode != 0) == ("in time\n", True)
    assert "not finished after 0.01 s" in result.stderr
