"""Where nets may write, and checksums beside the safetensors package."""

import numpy as np
import pytest
import safetensors.numpy

import doppio
from doppio import core, utils, workspace
from doppio.proto import caffe2_pb2

W = np.arange(6, dtype=np.float32)


@pytest.fixture
def outside(tmp_path):
    workspace.ResetWorkspace(tmp_path / "root")
    workspace.FeedBlob("w", W)
    yield tmp_path / "outside"
    workspace.ResetWorkspace(".")


def parsed_save(path):
    """A net as it comes from a file."""
    args = [utils.MakeArgument("db", str(path)), utils.MakeArgument("absolute_path", 1)]
    return caffe2_pb2.NetDef(op=[caffe2_pb2.OperatorDef(type="Save", input=["w"], arg=args)])


def test_a_parsed_net_writes_only_where_it_is_allowed(outside):
    net = parsed_save(outside)
    for run in [
        lambda: workspace.RunNetOnce(net),
        lambda: workspace.RunNetOnce(net.SerializeToString()),
        lambda: workspace.RunOperatorOnce(net.op[0]),
        lambda: workspace.RunOperatorOnce(core.CreateOperator("Save", "w", [], arg=net.op[0].arg)),
        lambda: workspace.RunPlan(core.execution_step("step", core.Net(net))),
    ]:
        with pytest.raises(doppio.Error, match="AllowWrites"):
            run()
    assert not outside.exists()

    outside.mkdir()
    workspace.AllowWrites(outside)
    workspace.RunNetOnce(parsed_save(outside / "w"))
    assert doppio.load_safetensors(outside / "w")["w"].tolist() == W.tolist()
    with pytest.raises(doppio.Error, match="outside the root folder"):
        workspace.RunNetOnce(parsed_save(outside / "../beside"))


def test_a_script_writes_to_the_paths_that_it_names(outside):
    net = core.Net("save")
    net.Save("w", [], db=str(outside), absolute_path=1)
    workspace.RunPlan(core.execution_step("step", net.Clone("clone")))
    assert doppio.load_safetensors(outside)["w"].tolist() == W.tolist()
    with pytest.raises(doppio.Error, match="outside the root folder"):
        workspace.RunNetOnce(parsed_save(outside.with_name("beside")))


def test_a_missing_weight_keeps_its_value_only_if_asked(tmp_path):
    doppio.save_safetensors(tmp_path / "file", {"a": W})
    net = core.Net("net")
    net.Add(["a", "b"], "y")
    workspace.FeedBlob("b", W)
    with pytest.raises(doppio.Error, match="lacks 'b'"):
        workspace.LoadWeights(tmp_path / "file", net)
    assert workspace.LoadWeights(tmp_path / "file", net, allow_incomplete=True) == ["a"]


def test_a_checksum_neither_stops_the_package_nor_outlives_its_file(tmp_path):
    path = tmp_path / "file"
    doppio.save_safetensors(path, {"w": W})
    with safetensors.safe_open(path, "np") as file:
        w, metadata = file.get_tensor("w"), file.metadata()
    assert w.tolist() == W.tolist()
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    with pytest.raises(doppio.Error, match="checksum"):
        doppio.load_safetensors(path)

    safetensors.numpy.save_file({"w": -w}, path, {"doppio.crc32": metadata["doppio.crc32"]})
    assert doppio.load_safetensors(path)["w"].tolist() == (-W).tolist()


def test_a_missing_weight_is_found_behind_a_transpose_or_before_the_data(tmp_path, caplog):
    doppio.save_safetensors(tmp_path / "file", {"b": W})
    transposed, on_the_left = core.Net("transposed"), core.Net("on_the_left")
    transposed.FC(["x", transposed.Transpose("w"), "b"], "y")
    on_the_left.Add([on_the_left.MatMul(["w", "x"]), "b"], "y")
    workspace.FeedBlob("w", W)
    with pytest.raises(doppio.Error, match="lacks 'w'"):
        workspace.LoadWeights(tmp_path / "file", transposed)
    workspace.LoadWeights(tmp_path / "file", on_the_left)
    assert "lacks 'w'" in caplog.text
