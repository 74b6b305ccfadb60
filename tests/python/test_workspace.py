import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doppio
from doppio import core, workspace
from doppio.proto import caffe2_pb2

FOREVER = 10**15
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


def round_trip(value):
    workspace.FeedBlob("x", value)
    return workspace.FetchBlob("x")


def counter():
    workspace.FeedBlob("n", np.int64(0))
    workspace.FeedBlob("one", np.int64(1))
    net = core.Net("counter")
    net.Add(["n", "one"], "n")
    workspace.CreateNet(net)
    return net


@pytest.mark.parametrize(
    "array",
    [
        *[
            GRID.astype(t)
            for t in ("f2", "f8", "i1", "i2", "i4", "i8", "q", "u1", "u2", "?", ">f4")
        ],
        GRID.T,
        GRID[::-1, ::2],
        np.broadcast_to(GRID[0], (3, 6)),
        np.frombuffer(GRID.tobytes(), np.float32),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
        np.array(2.5, np.float32),
        np.float32(2.5),
        np.zeros((0, 3), np.int32),
    ],
)
def test_arrays_feed_correctly(array):
    fetched = round_trip(array)
    assert (fetched.dtype.name, fetched.shape) == (array.dtype.name, array.shape)
    np.testing.assert_array_equal(fetched, array)


def test_lists_and_strings():
    assert round_trip([[1, 2]]).tolist() == [[1, 2]]
    assert round_trip(np.array([["café", ""]])).tolist() == [["café".encode(), b""]]
    assert round_trip(b"a\0").tolist() == b"a\0"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros(2, np.complex64), "complex64"),
        (np.zeros(2, np.uint32), "uint32"),
        (None, "NoneType"),
        (np.zeros([1] * 17), "limit is 16"),
    ],
)
def test_what_no_tensor_holds(value, cause):
    with pytest.raises(doppio.Error, match=cause):
        workspace.FeedBlob("x", value)
    assert not workspace.HasBlob("x")


def test_fed_and_fetched_arrays_are_copies():
    fed = np.float32([-1, 2])
    fetched = round_trip(fed)
    workspace.RunOperatorOnce(core.CreateOperator("Relu", "x", "x"))
    workspace.ResetWorkspace()
    assert fed.tolist() == fetched.tolist() == [-1, 2]
    assert fetched.flags.writeable


def test_workspaces_are_separate():
    workspace.FeedBlob("outer", GRID)
    with workspace.WorkspaceGuard("other"):
        workspace.FeedBlob("inner", GRID)
        assert (workspace.CurrentWorkspace(), workspace.Blobs()) == ("other", ["inner"])
    assert workspace.Blobs() == ["outer"]
    with pytest.raises(doppio.Error, match="create_if_missing"):
        workspace.SwitchWorkspace("absent")


def test_every_way_to_name_a_net():
    net = counter()
    workspace.RunNet(net)
    workspace.RunNet(net.Proto(), 2)
    workspace.RunNet(net.Name())
    workspace.RunNetOnce(net.Proto().SerializeToString())
    workspace.RunOperatorsOnce([net.Proto().op[0], net.Proto().op[0].SerializeToString()])
    workspace.RunOperatorsOnce([])
    assert workspace.FetchBlob("n") == 7


def test_an_error_is_one_short_exception():
    net = core.Net("mismatch")
    net.Add(["a", "b"], "c")
    workspace.CreateNet(net, input_blobs=["a", "b"])
    workspace.FeedBlob("a", GRID)
    workspace.FeedBlob("b", GRID.T)
    with pytest.raises(RuntimeError) as caught:
        workspace.RunNet(net)
    assert str(caught.value) == (
        "op 0 (Add -> c): 'a' float32[4, 6] and 'b' float32[6, 4] do not broadcast"
    )
    assert not workspace.RunNet(net, allow_fail=True)


def test_warnings_go_to_logging(caplog):
    workspace.RunOperatorOnce(core.CreateOperator("ConstantFill", [], "y", valeu=1))
    assert "did you mean 'value'?" in caplog.text


def test_benchmark_net(capsys):
    net = counter()
    assert len(workspace.BenchmarkNet(net.Name(), 1, 5, False)) == 1
    times = workspace.BenchmarkNet(net.Name(), 0, 5, True)
    assert len(times) == 2
    assert min(times) > 0
    assert "(5 runs)" in capsys.readouterr().out


def test_infer_shapes_and_types():
    init, net = core.Net("init"), core.Net("infer")
    net.Concat([net.FC(["x", init.XavierFill([], "w", shape=[5, 6])], "y")], ["z", "sizes"])
    workspace.FeedBlob("x", GRID)
    shapes, types = workspace.InferShapesAndTypes([init, net])
    assert (shapes["z"], types["sizes"]) == ([4, 5], caffe2_pb2.TensorProto.INT32)
    assert workspace.InferShapesAndTypes([init, net], {"x": [9, 6]})[0]["z"] == [9, 5]
    assert workspace.Blobs() == ["x"]


def test_threads_can_be_set(capsys):
    doppio.set_num_threads(3)
    workspace.BenchmarkNet(counter(), 0, 1, False)
    assert "3 threads" in capsys.readouterr().out
    core.GlobalInit(["caffe2", "--caffe2_log_level=0", "--caffe2_omp_num_threads=1"])
    assert doppio.get_num_threads() == 1
    with pytest.raises(doppio.Error, match="thread count"):
        doppio.set_num_threads(-1)


def test_a_run_releases_the_gil_and_ctrl_c_stops_it():
    net = counter()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        workspace.RunNet(net, FOREVER)
    assert workspace.RunNet(net)


def test_threads_take_turns():
    net = counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: workspace.RunNet(net, 1000), range(40)))
    assert workspace.FetchBlob("n") == 40_000


def test_predictor():
    init, net = core.Net("init"), core.Net("predict")
    init.GivenTensorFill([], "w", shape=[1, 2], values=np.float32([[1, 2]]))
    init.GivenTensorFill([], "b", shape=[1], values=[0.5])
    net.AddExternalInput("w", "b", "x")
    net.AddExternalOutput(net.FC(["x", "w", "b"], "y"))
    predictor = workspace.Predictor(init.Proto().SerializeToString(), net.Proto())
    (first,) = predictor.run({"x": np.float32([[3, 4]])})
    (second,) = predictor.run([np.float32([[1, 0], [0, 1]])])
    assert (first.tolist(), second.tolist()) == ([[11.5]], [[1.5], [2.5]])
    assert workspace.Blobs() == []
    with pytest.raises(TypeError, match="list or a dict"):
        predictor.run(GRID)


def test_a_predictor_from_a_safetensors_file(tmp_path):
    doppio.save_safetensors(tmp_path / "weights", {"w": np.float32([[1, 2]])})
    net = core.Net("net")
    net.Relu("x", "x").FC(["w"], "y")
    x = np.float32([[-3, 4]])
    assert workspace.Predictor.from_weights(tmp_path / "weights", net).run([x])[0].item() == 8
    assert x[0, 0] == -3


def test_a_mutex_can_be_fetched_and_fed_again():
    workspace.RunOperatorOnce(core.CreateOperator("CreateMutex", [], "mutex"))
    workspace.FeedBlob("again", workspace.FetchBlob("mutex"))
    workspace.FeedBlob("text", "no mutex")
    workspace.FeedBlob("n", np.int64(1))
    workspace.RunOperatorOnce(core.CreateOperator("AtomicIter", ["again", "n"], "n"))
    assert workspace.FetchBlob("n") == 2
    with pytest.raises(doppio.Error, match="must be an object of type"):
        workspace.RunOperatorOnce(core.CreateOperator("AtomicIter", ["text", "n"], "n"))


def test_the_gradient_of_an_if_follows_the_branch_that_ran():
    square, negate, net = core.Net("square"), core.Net("negate"), core.Net("net")
    square.Sqr("x", "y")
    negate.Negative("x", "y")
    net.If(["c", "x"], "y", then_net=square.Proto(), else_net=negate.Proto())
    gradients = net.AddGradientOperators(["y"])
    workspace.FeedBlob("x", GRID)
    for condition, expected in [(True, 2 * GRID), (False, -np.ones_like(GRID))]:
        workspace.FeedBlob("c", np.array(condition))
        workspace.RunNetOnce(net)
        np.testing.assert_array_equal(workspace.FetchBlob(gradients["x"]), expected)
