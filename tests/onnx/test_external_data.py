"""Weights in files beside the model."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import assert_close, ints, load, model, node, normal

import doppio
from doppio import workspace

X, W = normal(2, 40), normal(40, 50)


def external(shape=W.shape, nodes=None, feeds=None, **entries):
    proto = model(nodes or node("MatMul", "x w"), feeds or {"x": X})
    tensor = proto.graph.initializer.add(name="w", dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights"} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    return proto


def opened(folder, proto):
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return workspace.Predictor.from_onnx(folder / "model.onnx")


@pytest.fixture
def folder(tmp_path):
    """The model's. There is a file of weights in it, and another outside."""
    (tmp_path / "model").mkdir()
    for place in tmp_path, tmp_path / "model":
        W.tofile(place / "weights")
    return tmp_path / "model"


@pytest.mark.parametrize("one_file", [True, False])
def test_as_the_onnx_package_saves_them(tmp_path, monkeypatch, one_file):
    nodes = [node("MatMul", "x w", "h"), node("Add", "h b")]
    proto = model(nodes, {"x": X}, weights={"b": W[0], "w": W})
    options = {"all_tensors_to_one_file": one_file, "size_threshold": 0}
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, **options)
    monkeypatch.chdir(tmp_path)
    assert_close(workspace.Predictor.from_onnx("model.onnx").run([X])[0], X @ W + W[0])


@pytest.mark.parametrize("offset", [0, 1, 4, 4099])
def test_at_any_offset(folder, offset):
    (folder / "sub").mkdir()
    (folder / "sub/data").write_bytes(b"\xff" * offset + W.tobytes() + b"\xff")
    predictor = opened(folder, external(location="sub/data", offset=offset, length=W.nbytes))
    assert_close(predictor.run([X])[0], X @ W)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"offset": 4}, "may be cut short"),
        ({"offset": 2**64 - 4}, "may be cut short"),
        ({"offset": -4}, "no number of bytes"),
        ({"length": 8}, "but has 8 bytes"),
        ({"location": "absent"}, "absent: No such file"),
        ({"location": "."}, "not a regular file|must lie in"),
        ({"location": ""}, "must lie in the model's folder"),
        ({"location": "../weights"}, "must lie in the model's folder"),
        ({"location": "weights\0x"}, "must lie in the model's folder"),
    ],
)
def test_a_bad_entry_is_refused(folder, entries, cause):
    with pytest.raises(doppio.Error, match=cause):
        opened(folder, external(**entries))


def test_no_path_or_link_leads_out_of_the_folder(folder):
    (folder / "link").symlink_to("../weights")
    (folder / "up").symlink_to("..")
    for location in folder.parent / "weights", "link", "up/weights", "absent/../link":
        with pytest.raises(doppio.Error, match=r"must lie in the model's folder|No such file"):
            opened(folder, external(location=location))


def test_a_pipe_is_not_waited_for(folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(doppio.Error, match="not a regular file"):
        opened(folder, external(location="pipe"))


def test_a_model_from_bytes_has_no_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(doppio.Error, match="must be loaded by its path"):
        load(external())


def test_a_hubs_cache_links_both_files_to_its_store(folder):
    (folder / "4f2a").write_bytes(external(location="model.data").SerializeToString())
    snapshot = folder.parent / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../model/4f2a")
    (snapshot / "model.data").symlink_to("../model/weights")
    assert_close(workspace.Predictor.from_onnx(snapshot / "model.onnx").run([X])[0], X @ W)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_a_table_beyond_2_gib_is_mapped_and_not_copied(folder):
    offset, rows, row = 2**32 + 64, 3 * 2**18, normal(1024)
    with (folder / "weights").open("wb") as file:  # The hole takes no room on the disk.
        file.seek(offset + (rows - 1) * row.nbytes)
        file.write(row.tobytes())
    before = resident_bytes()
    lookup = external((rows, 1024), node("Gather", "w i"), {"i": ints(0)}, offset=offset)
    predictor = opened(folder, lookup)
    assert_close(predictor.run([ints(rows - 1, 0)])[0], np.stack([row, 0 * row]))
    assert resident_bytes() - before < 2**28


def test_a_pointer_of_git_lfs_is_not_taken_for_weights(tmp_path):
    (tmp_path / "weights").write_text("version https://git-lfs." + "x" * 100)
    with pytest.raises(doppio.Error, match="git lfs pull"):
        opened(tmp_path, external(shape=(2,)))
