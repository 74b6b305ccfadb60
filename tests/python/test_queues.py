"""Queues, counters and indexes. tests/workspace/queues_test.cc has the threads of plans."""

import os
import signal
import struct
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import doppio
from doppio import core, queue_util, workspace
from doppio.proto import caffe2_pb2


def run(op_type, inputs, outputs=(), **arguments):
    """Returns the values of the outputs whose names start with "y"."""
    op = core.CreateOperator(op_type, inputs, outputs, **arguments)
    workspace.RunOperatorOnce(op)
    return [workspace.FetchBlob(name).tolist() for name in op.output if name.startswith("y")]


def put(value):
    workspace.FeedBlob("x", value)
    run("EnqueueBlobs", ["q", "x"], "x")


def test_python_threads_share_a_queue():
    run("CreateBlobsQueue", [], "q", capacity=2)

    def produce():
        for i in range(100):
            put(np.full(2000, i, np.float32))
        run("CloseBlobsQueue", "q")

    net = core.Net("consumer")
    (value,), closed = queue_util.dequeue(net, "q", 1)
    net.Scale(value, value, scale=2.0)
    workspace.CreateNet(net)
    producer = threading.Thread(target=produce)
    producer.start()
    for i in range(100):
        workspace.RunNet(net)
        assert not workspace.FetchBlob(closed)
        assert set(workspace.FetchBlob(value)) == {2 * i}
    workspace.RunNet(net)
    producer.join()
    assert workspace.FetchBlob(closed)
    assert set(workspace.FetchBlob("x")) == {99}


def test_a_waiting_net_can_be_replaced_but_not_run_twice_and_a_fork_does_not_wait():
    run("CreateBlobsQueue", [], "q")
    net = core.Net("consumer")
    net.Const(True, "waits")
    net.DequeueBlobs("q", "y")
    workspace.CreateNet(net)
    workspace.FeedBlob("waits", np.array(False))
    consumer = threading.Thread(target=workspace.RunNet, args=[net])
    consumer.start()
    while not workspace.FetchBlob("waits"):
        time.sleep(0.001)
    with pytest.raises(doppio.Error, match="waiting on another thread"):
        workspace.RunNet(net)
    if (child := os.fork()) == 0:
        try:
            put(np.int32(3))
            workspace.RunNet(net)
            os._exit(int(workspace.FetchBlob("y")))
        finally:
            os._exit(1)
    assert os.WEXITSTATUS(os.waitpid(child, 0)[1]) == 3
    workspace.CreateNet(net, overwrite=True)
    put(np.int32(7))
    consumer.join()
    assert workspace.FetchBlob("y") == 7


def test_ctrl_c_and_the_exit_end_a_wait():
    script = """
import threading
from doppio import core, workspace
workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "q"))
net = core.Net("net")
net.DequeueBlobs("q", "y")
threading.Thread(target=workspace.RunNetOnce, args=[net], daemon=True).start()
plan = core.Plan(core.execution_step("two", net, num_concurrent_instances=2))
for action in lambda: workspace.RunNetOnce(net), lambda: workspace.RunPlan(plan):
    try:
        print("waiting", flush=True)
        action()
    except KeyboardInterrupt:
        print(workspace.HasBlob("q"))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            for expected in b"waiting\n", b"True\n", b"waiting\n":
                assert process.stdout.readline() == expected
                if expected == b"waiting\n":
                    time.sleep(0.1)
                    process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == b"True\n"
            assert process.returncode == 0
        finally:
            process.kill()


def test_a_counter():
    run("CreateCounter", [], "c", init_count=1)
    steps = ["CheckCounterDone", "CountDown", "CheckCounterDone", "CountDown", "CountUp"]
    assert [run(op_type, "c", "y")[0] for op_type in steps] == [False, False, True, True, -1]
    assert run("ResetCounter", "c", "y", init_count=9) == [0]
    assert run("RetrieveCount", "c", "y") == [9]


def test_atomics():
    run("CreateMutex", [], "m")
    for op_type, dtype in ("AtomicFetchAdd", np.int32), ("AtomicFetchAdd64", np.int64):
        workspace.FeedBlob("y", dtype([3]))
        workspace.FeedBlob("b", dtype(4))
        assert run(op_type, ["m", "y", "b"], ["y", "y_before"]) == [7, 3]
    run("CreateAtomicBool", [], "flag")
    for condition, expected in (False, False), (True, True), (False, True):
        workspace.FeedBlob("b", np.array(condition))
        run("ConditionalSetAtomicBool", ["flag", "b"])
        assert run("CheckAtomicBool", "flag", "y") == [[expected]]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("Int", np.int32([7, -9, 0, 4])),
        ("Long", np.int64([7, 1 << 40, 0, 4])),
        ("String", np.array([b"a", b"", b"c", b"d"], object)),
    ],
)
def test_an_index(kind, keys):
    def get(*positions):
        workspace.FeedBlob("keys", keys[np.array(positions, int)])
        return run("IndexGet", ["index", "keys"], "y")[0]

    run(f"{kind}IndexCreate", [], "index", max_elements=4)
    assert get([1, 0], [1, 2]) == [[1, 2], [1, 3]]
    assert get() == []
    with pytest.raises(doppio.Error, match="full"):
        get(3)
    run("IndexFreeze", "index", "index")
    workspace.FeedBlob("index", workspace.FetchBlob("index"))
    assert get(3, 0) == [0, 2]
    assert run("IndexSize", "index", "y") == [4]
    assert run("IndexStore", "index", "y") == [keys[[1, 0, 2]].tolist()]
    workspace.FeedBlob("all", keys)
    run("IndexLoad", ["index", "all"], "index", skip_first_entry=1)
    for bad, words in (keys[[0, 0]], "repeats"), (np.float32([1]), "the index has"):
        workspace.FeedBlob("all", bad)
        with pytest.raises(doppio.Error, match=words):
            run("IndexLoad", ["index", "all"], "index")
    assert get(0, 1, 3) == [0, 1, 3]


def test_a_large_index_numbers_keys_as_they_first_come():
    keys = np.random.default_rng(0).integers(-3000, 3000, 20001) << 32
    workspace.FeedBlob("keys", keys)
    run("LongIndexCreate", [], "index")
    ids = {}
    expected = [ids.setdefault(key, len(ids) + 1) for key in keys.tolist()]
    assert run("IndexGet", ["index", "keys"], "y") == [expected]


def read_minidb(path):
    content, blobs = path.read_bytes(), {}
    while content:
        key, value = struct.unpack_from("ii", content)
        blob = caffe2_pb2.BlobProto.FromString(content[8 + key : 8 + key + value])
        blobs[blob.name], content = blob, content[8 + key + value :]
    return blobs


def test_counters_and_indexes_are_saved_as_caffe2_does(tmp_path):
    workspace.ResetWorkspace(str(tmp_path))
    workspace.FeedBlob("old", np.int64([5]))  # What a counter became in earlier releases.
    run("CreateCounter", [], "c", init_count=3)
    run("LongIndexCreate", [], "index", max_elements=9)
    run("IndexGet", ["index", "old"], "y")
    run("Save", ["c", "index", "old"], db="saved", db_type="minidb")
    blobs = read_minidb(tmp_path / "saved")
    assert [(b.type, b.tensor.int64_data, b.content) for b in (blobs["c"], blobs["index"])] == [
        ("std::unique_ptr<Counter<int64_t>>", [3], b""),
        ("std::unique_ptr<caffe2::IndexBase>", [5], b"9 0"),
    ]
    workspace.ResetWorkspace(str(tmp_path))
    run("Load", [], db="saved", db_type="minidb", load_all=1)
    run("CreateCounter", "old", "old")
    assert run("CountUp", "c", "y") + run("CountUp", "old", "y") == [3, 5]
    assert run("IndexStore", "index", "y") == [[5]]


def test_a_predictor_keeps_the_objects_of_its_init_net():
    init, net = core.Net("init"), core.Net("net")
    init.CreateCounter([], "c")
    init.LongIndexCreate([], "index")
    init.CreateBlobsQueue([], "q", capacity=2)
    init.EnqueueBlobs(["q", init.Const([0], "first")], "first")
    net.IndexGet(["index", "x"], "ids")
    net.EnqueueBlobs(["q", "ids"], "ids")
    net.AddExternalOutput(net.CountUp("c", "calls"), net.DequeueBlobs("q", "delayed"))
    predictor = workspace.Predictor(init, net)
    results = [[y.tolist() for y in predictor.run({"x": np.int64([x])})] for x in (8, 9, 8)]
    assert results == [[0, [0]], [1, [1]], [2, [2]]]


def test_assert_fail_and_free():
    workspace.FeedBlob("x", np.int32([[1, 2], [0, 3]]))
    with pytest.raises(doppio.Error, match="element 2 of 'x' is 0: too few"):
        run("Assert", "x", error_msg="too few")
    with pytest.raises(doppio.Error, match="asks to fail"):
        run("Fail", [])
    run("Free", "x", "x")
    with pytest.raises(doppio.Error, match="no value"):
        workspace.FetchBlob("x")
