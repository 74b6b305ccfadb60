"""minidb, LMDB and LevelDB: written from Python, read by nets, and as checkpoints."""

import os
import resource
import signal
import subprocess
import sys

import lmdb
import numpy as np
import pytest
from test_process import in_a_child

import doppio
from doppio import core, utils, workspace
from doppio.proto import caffe2_pb2

C = workspace.C
each_type = pytest.mark.parametrize("db_type", ["minidb", "lmdb", "leveldb"])
each_folder_type = pytest.mark.parametrize("db_type", ["lmdb", "leveldb"])
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(op_type, inputs=(), outputs=(), **args):
    workspace.RunOperatorOnce(core.CreateOperator(op_type, list(inputs), list(outputs), **args))


def protos(*arrays):
    tensors = [utils.NumpyArrayToCaffe2Tensor(np.asarray(array)) for array in arrays]
    return caffe2_pb2.TensorProtos(protos=tensors).SerializeToString()


def write(db_type, values, mode=C.Mode.new, first=0):
    transaction = C.create_db(db_type, "db", mode).new_transaction()
    for i, value in enumerate(values, first):
        transaction.put(f"key{i:03}", value)


def read(db_type, name="db"):
    cursor = C.create_db(db_type, name, C.Mode.read).new_cursor()
    while cursor.valid():
        yield cursor.key(), cursor.value()
        cursor.next()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def numbered_net(db_type, width=2000, **args):
    write(db_type, [protos(np.full(width, i, np.float32), np.int32(i)) for i in range(20)])
    run("CreateDB", [], ["reader"], db="db", db_type=db_type, **args)
    net = core.Net("input")
    net.TensorProtosDBInput("reader", ["x", "y"], batch_size=6)
    workspace.CreateNet(net)
    return net


def next_labels(net):
    workspace.RunNet(net)
    x, y = workspace.FetchBlobs(["x", "y"])
    assert (x == y[:, None]).all()
    return y.tolist()


@each_type
def test_records_are_added_and_reading_writes_nothing(db_type, tmp_path):
    assert db_type in C.registered_dbs()
    write(db_type, [b"a\0", "b"])
    write(db_type, [b"c"], C.Mode.write, first=2)
    before = contents(tmp_path)
    assert list(read(db_type)) == [(b"key000", b"a\0"), (b"key001", b"b"), (b"key002", b"c")]
    assert contents(tmp_path) == before
    for wanted in ("minidb", "lmdb", "leveldb"):
        run("DBExists", [], ["exists"], db_name="db", db_type=wanted)
        assert workspace.FetchBlob("exists") == (wanted == db_type)
    run("DBExists", [], ["exists"], db_name="other", db_type=db_type)
    assert not workspace.FetchBlob("exists")


@each_folder_type
def test_more_than_one_batch_of_writes(db_type):
    values = [np.random.default_rng(i).bytes(1 << 20) for i in range(40)]
    write(db_type, values)
    assert [value for _, value in read(db_type)] == values
    with pytest.raises(doppio.Error, match="is there already"):
        write(db_type, [b"x"])


def test_misuse_is_an_error():
    db = C.create_db("LMDB", "db", C.Mode.new)
    transaction = db.new_transaction()
    with pytest.raises(doppio.Error, match="must have 1 to"):
        transaction.put("k" * 600, b"v")
    with pytest.raises(doppio.Error, match="not open for reading"):
        db.new_cursor()
    db.close()
    with pytest.raises(doppio.Error, match="not open for writing"):
        transaction.put("k", b"v")
    with pytest.raises(doppio.Error, match="past the last record"):
        C.create_db("lmdb", "db", C.Mode.read).new_cursor().key()
    run("CreateDB", [], ["reader"], db="db")
    with pytest.raises(doppio.Error, match="db: it has no records"):
        run("TensorProtosDBInput", ["reader"], ["x"])
    with pytest.raises(doppio.Error, match="nowhere: No such file"):
        run("CreateDB", [], ["reader"], db="nowhere")
    with pytest.raises(doppio.Error, match="must be minidb, lmdb or leveldb"):
        C.create_db("rocksdb", "other", C.Mode.new)


@pytest.mark.parametrize("options", [{}, {"subdir": False}, {"writemap": True}])
def test_an_lmdb_with_a_history_of_changes(options):
    random = np.random.default_rng(0)
    with lmdb.open("db", map_size=1 << 26, sync=False, **options) as environment:
        for _ in range(6):
            with environment.begin(write=True) as transaction:
                for key in random.integers(0, 3000, 1000):
                    transaction.put(b"%0200d" % key, bytes(int(random.choice([0, 50, 5000]))))
                for key in random.integers(0, 3000, 700):
                    transaction.delete(b"%0200d" % key)
        assert environment.stat()["depth"] >= 3
        with environment.begin() as transaction:
            expected = list(transaction.cursor())
        if options.get("subdir", True):
            os.mkdir("compact")
        environment.copy("compact", compact=True)
    assert list(read("lmdb")) == list(read("lmdb", "compact")) == expected


@each_type
def test_batches_go_round_their_shard(db_type):
    net = numbered_net(db_type, num_shards=3, shard_id=2)
    assert [next_labels(net) for _ in range(4)] == [[2, 5, 8, 11, 14, 17]] * 4
    with pytest.raises(doppio.Error, match="20 records are too few for shard 20"):
        run("CreateDB", [], ["reader"], db="db", num_shards=30, shard_id=20)


def test_strings_and_a_record_without_a_batch():
    record = caffe2_pb2.TensorProtos()
    record.protos.add(data_type=caffe2_pb2.TensorProto.STRING, dims=[2], string_data=[b"a", b"bc"])
    record.protos.add(data_type=caffe2_pb2.TensorProto.BYTE, dims=[1, 2], byte_data=b"\1\xff")
    write("minidb", [record.SerializeToString()])
    run("CreateDB", [], ["reader"], db="db")
    run("TensorProtosDBInput", ["reader"], ["words", "bytes"], batch_size=2)
    assert workspace.FetchBlob("words").tolist() == [[b"a", b"bc"]] * 2
    run("TensorProtosDBInput", ["reader"], ["words", "bytes"])
    assert workspace.FetchBlob("bytes").tolist() == [[1, 255]]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"\xff\xff", "no TensorProtos"),
        (protos(np.float32([1]), np.int32(1)), r"float32\[1\] for output 0.*float32\[9000\]"),
        (protos(np.int32(1)), "1 tensors for 2 outputs"),
    ],
    ids=["bytes", "shape", "count"],
)
def test_a_damaged_record_is_named_and_its_batch_used_up(bad, reason):
    good = [protos(np.full(9000, i, np.float32), np.int32(i)) for i in range(12)]
    write("lmdb", [*good[:7], bad, *good[8:]])
    run("CreateDB", [], ["reader"], db="db")
    net = core.Net("input")
    net.TensorProtosDBInput("reader", ["x", "y"], batch_size=2)
    workspace.CreateNet(net)
    assert [next_labels(net) for _ in range(3)] == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(doppio.Error, match=f"db: the record 'key007': .*{reason}"):
        workspace.RunNet(net)
    assert next_labels(net) == [8, 9]


@each_type
def test_a_forked_child_and_its_parent_each_go_on(db_type):
    net = numbered_net(db_type, width=50_000)
    for _ in range(3):
        next_labels(net)
    in_the_child = in_a_child(lambda: [next_labels(net) for _ in range(5)])
    assert in_the_child[0] == [18, 19, 0, 1, 2, 3]
    assert [next_labels(net) for _ in range(5)] == in_the_child


def test_ctrl_c_and_exit_while_a_batch_is_on_its_way():
    write("leveldb", [protos(np.zeros(20_000, np.float32))])
    script = """
import os, signal, threading
from doppio import core, workspace
workspace.RunOperatorOnce(core.CreateOperator("CreateDB", [], "reader", db="db"))
net = core.Net("input")
net.TensorProtosDBInput("reader", "x", batch_size=100)
workspace.CreateNet(net)
try:
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    workspace.RunNet(net, 10**12)
except KeyboardInterrupt:
    workspace.RunNet(net, 3)
    print(workspace.FetchBlob("x").shape)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"(100, 20000)\n", b"")


@each_type
def test_a_checkpoint_replaces_the_last_and_loads_by_path_or_reader(db_type, tmp_path):
    # Their names are on both sides of the list of contents, and the zeros compress well.
    blobs = {"a": np.arange(25, dtype=np.float32), "z": np.zeros(3_000_000, np.uint8)}
    workspace.FeedBlob("old", np.float32([1]))
    run("Save", ["old"], db="saved", db_type=db_type)
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)
    run("Save", blobs, db="saved/" if db_type == "lmdb" else "saved", db_type=db_type)
    assert os.listdir(tmp_path) == ["saved"]
    workspace.ResetWorkspace()
    run("Load", db="saved", db_type=db_type, load_all=1)
    assert workspace.Blobs() == ["a", "z"]
    run("CreateDB", [], ["reader"], db="saved")
    run("Load", ["reader"], ["again"], source_blob_names=["a"])
    for name, value in {**blobs, "again": blobs["a"]}.items():
        np.testing.assert_array_equal(workspace.FetchBlob(name), value)


@each_folder_type
def test_a_save_that_fails_changes_nothing(db_type, tmp_path):
    workspace.FeedBlob("w", np.float32([1]))
    run("Save", ["w"], db="saved", db_type=db_type)
    before = contents(tmp_path)
    workspace.FeedBlob("w", np.random.default_rng(0).random(100_000))

    def save_on_a_full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(doppio.Error, match="cannot write") as error:
            run("Save", ["w"], db="saved", db_type=db_type)
        return str(error.value)

    assert "saved" in in_a_child(save_on_a_full_disk)
    assert contents(tmp_path) == before
    (tmp_path / "saved/notes.txt").write_text("mine")
    with pytest.raises(doppio.Error, match=r"notes\.txt, which is no part of a database"):
        run("Save", ["w"], db="saved", db_type=db_type)
    with pytest.raises(doppio.Error, match="is the root folder"):
        run("Save", ["w"], db=".", db_type=db_type)
    assert os.listdir(tmp_path) == ["saved"]


@each_folder_type
def test_a_damaged_checkpoint_is_refused(db_type, tmp_path):
    value = np.random.default_rng(0).random(5000, np.float32)
    workspace.FeedBlob("a", value)
    run("Save", ["a"], db="saved", db_type=db_type)
    file = max((tmp_path / "saved").iterdir(), key=lambda path: path.stat().st_size)
    whole = file.read_bytes()
    at = whole.index(value[100:104].tobytes())
    for damaged in (whole[:at], whole[:at] + b"\0\0" + whole[at + 2 :]):
        file.write_bytes(damaged)
        with pytest.raises(doppio.Error, match=r"cannot read .*saved"):
            run("Load", db="saved", load_all=1)


def test_leveldb_is_not_led_outside_its_files(tmp_path):
    workspace.FeedBlob("a", np.float32([1]))
    run("Save", ["a"], db="saved", db_type="leveldb")
    (tmp_path / "saved/CURRENT").write_text("../other/MANIFEST-000002\n")
    with pytest.raises(doppio.Error, match="CURRENT does not name a manifest"):
        run("Load", db="saved", load_all=1)


def test_a_leveldb_table_with_a_huge_index_is_refused(tmp_path):
    workspace.FeedBlob("a", np.float32([1]))
    run("Save", ["a"], db="saved", db_type="leveldb")
    C.create_db("leveldb", "saved", C.Mode.write).close()  # Turns the log into a table.
    for table in (tmp_path / "saved").glob("*.ldb"):
        whole = table.read_bytes()
        handles = bytes(3) + b"\xfb" + b"\xff" * 8 + b"\x01"  # The last size is 2^64 - 5.
        table.write_bytes(whole[:-48] + handles.ljust(40, b"\0") + whole[-8:])
    with pytest.raises(doppio.Error, match="outside its table"):
        run("Load", db="saved", load_all=1)


def test_a_dequeue_that_times_out_loses_no_record():
    run("CreateBlobsQueue", [], ["queue"], capacity=2)
    for value in (1, 2):
        workspace.FeedBlob("x", np.float32([value]))
        run("EnqueueBlobs", ["queue", "x"], ["x"])
    with pytest.raises(doppio.Error, match="still empty"):
        run("SafeDequeueBlobs", ["queue"], ["y", "closed"], num_records=3, timeout_secs=0.01)
    run("SafeDequeueBlobs", ["queue"], ["y", "closed"], num_records=2, timeout_secs=0.01)
    assert workspace.FetchBlob("y").tolist() == [1, 2]


def test_checkpoint_saves_every_so_often(tmp_path):
    workspace.ResetWorkspace(str(tmp_path / "root"))
    pattern = str(tmp_path / "100%%_%03d.lmdb")
    for i in range(1, 6):
        workspace.FeedBlob("i", np.int64([i]))
        run("Checkpoint", ["i"], db=pattern, db_type="lmdb", every=2, absolute_path=1)
    assert sorted(path.name for path in tmp_path.glob("*.lmdb")) == [
        "100%_002.lmdb",
        "100%_004.lmdb",
    ]
    run("Load", [], ["i"], db=str(tmp_path / "100%_004.lmdb"), absolute_path=1)
    assert workspace.FetchBlob("i") == [4]
    for bad in ("%s", "%d%d", "%", "%999999d"):
        with pytest.raises(doppio.Error, match="may only have one field"):
            run("Checkpoint", ["i"], db=bad)
    with pytest.raises(doppio.Error, match="outside the root folder"):
        run("Checkpoint", ["i"], db="../%d")
