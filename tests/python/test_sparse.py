"""Bitmask tensors, checkpoints and entmax, as Python has them."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import doppio
from doppio import BitmaskTensor, core, functional, workspace


def pruned(shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).clip(0).astype(dtype)


def keys_of(prefix, w):
    """The documented layout, made with NumPy."""
    counts = (w != 0).sum(-1)
    return {
        f"{prefix}.compressed": w[w != 0],
        f"{prefix}.bitmask": np.packbits(w != 0, axis=-1, bitorder="little"),
        f"{prefix}.row_offsets": counts.cumsum(0) - counts if w.ndim > 1 else np.array(0),
        f"{prefix}.shape": np.array(w.shape),
    }


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "?", ml_dtypes.bfloat16])
def test_a_bitmask_tensor_round_trips(dtype):
    dense = pruned((21, 6), dtype).T
    sparse = BitmaskTensor.from_dense(dense)
    assert (sparse.shape, sparse.dtype) == (dense.shape, dense.dtype)
    assert sparse.to_dense().tobytes() == dense.tobytes()
    assert sparse.curr_memory_size_bytes() == np.count_nonzero(dense) * dense.itemsize + 18 + 48


def test_bfloat16_goes_through_a_workspace():
    x = np.array([0, 0.5, 1], ml_dtypes.bfloat16)
    workspace.FeedBlob("x", x)
    workspace.RunOperatorOnce(core.CreateOperator("Sparsemax", "x", "y"))
    y = workspace.FetchBlob("y")
    assert (y.dtype, y.tolist()) == (x.dtype, [0, 0.25, 0.75])


def test_compressing_takes_only_its_input_and_output():
    script = """if True:
        import re, numpy as np, doppio
        def kib(field):
            return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
        doppio.BitmaskTensor.from_dense(np.ones((64, 4096), "f4"))
        before = kib("VmRSS")
        dense = np.zeros((8192, 4096), "f4")
        dense[:, ::2] = 1
        sparse = doppio.BitmaskTensor.from_dense(dense)
        print((kib("VmHWM") - before) * 1024 / (dense.nbytes + sparse.curr_memory_size_bytes()))
    """
    assert float(subprocess.check_output([sys.executable, "-c", script])) < 1.05


@pytest.mark.parametrize("prefix", ["layer", "layer.weight"])
def test_files_go_both_ways_with_the_safetensors_library(tmp_path, prefix):
    w = pruned((5, 19), np.float16)
    theirs = {**keys_of(prefix, w), "odd": np.int8([1, 2, 3]), "scalar": np.array(2.5)}
    safetensors.numpy.save_file(theirs, tmp_path / "theirs")
    loaded = doppio.load_safetensors(tmp_path / "theirs")
    assert sorted(loaded) == ["layer.weight", "odd", "scalar"]
    assert_array_equal(loaded["layer.weight"].to_dense(), w, strict=True)

    doppio.save_safetensors(tmp_path / "ours", loaded, weight_in_keys=prefix != "layer")
    ours = safetensors.numpy.load_file(tmp_path / "ours")
    assert ours.keys() == theirs.keys()
    for key, array in theirs.items():
        assert_array_equal(ours[key], array, strict=True)


@pytest.mark.parametrize("shape", [(9,), (2, 2, 3), (2, 1, 2, 9)])
def test_the_offsets_of_other_ranks_are_recomputed(tmp_path, shape):
    safetensors.numpy.save_file(keys_of("w", pruned(shape)), tmp_path / "file")
    loaded = doppio.load_safetensors(tmp_path / "file")["w.weight"]
    assert_array_equal(loaded.to_dense(), pruned(shape))


def test_what_cannot_be_read_is_named(tmp_path):
    tensors = keys_of("w", pruned((4, 8)))
    del tensors["w.row_offsets"]
    safetensors.numpy.save_file(tensors, tmp_path / "file")
    with pytest.raises(doppio.Error, match=r"no 'w\.row_offsets'"):
        doppio.load_safetensors(tmp_path / "file")
    safetensors.numpy.save_file({**tensors, "w.compressed": pruned((4, 4))}, tmp_path / "file")
    with pytest.raises(doppio.Error, match="sparse-24-bitmask"):
        doppio.load_safetensors(tmp_path / "file")
    tensors = {**keys_of("w", pruned((4, 8))), "w.shape": np.array([4.5, 8])}
    safetensors.numpy.save_file(tensors, tmp_path / "file")
    with pytest.raises(doppio.Error, match="list of int64"):
        doppio.load_safetensors(tmp_path / "file")
    with pytest.raises(doppio.Error, match="absent: No such file"):
        doppio.load_safetensors(tmp_path / "absent")


def test_a_net_is_loaded_and_compressed(tmp_path):
    w, x = pruned((64, 128), ml_dtypes.bfloat16), pruned((2, 128))
    doppio.save_safetensors(tmp_path / "file", {"fc.weight": w})
    net = core.Net("layer")
    net.FC(["x", "fc.weight"], "y")
    assert workspace.LoadWeights(tmp_path / "file", net) == ["fc.weight"]

    assert workspace.CompressPrunedLayers(net, keep="fc.weight").weights == []
    done = workspace.CompressPrunedLayers(net)
    assert (done.weights, done.bytes_before) == (["fc.weight"], 32768)
    assert done.bytes_after == BitmaskTensor.from_dense(w).curr_memory_size_bytes() + 16
    assert "which saves" in str(done)
    assert net.Proto().op[0].type == "BitmaskFC"
    workspace.FeedBlob("x", x)
    workspace.RunNetOnce(net)
    assert_allclose(workspace.FetchBlob("y"), x @ w.astype("f4").T, rtol=1e-5)

    doppio.save_safetensors(tmp_path / "file", {"fc.weight": -w})
    assert len(workspace.LoadWeights(tmp_path / "file", net)) == 4
    workspace.RunNetOnce(net)
    assert_allclose(workspace.FetchBlob("y"), -x @ w.astype("f4").T, rtol=1e-5)


def test_a_loss_has_a_pullback_for_each_output():
    x = np.float32([[0, 0.5, 1]])
    (loss, p), pullback = functional.vjp("SparsemaxLoss", x, np.array([1]))
    assert_allclose([*loss, *p[0]], [0.5625, 0, 0.25, 0.75])
    assert_allclose(pullback(np.float32([2]))[0], [[0, -1.5, 1.5]])
    assert_allclose(pullback(None, x)[0], [[0, -0.25, 0.25]])


def test_each_head_of_attention_learns_its_alpha():
    """examples/sparse_attention.py does the same in PyTorch."""
    net = core.Net("attention")
    net.Attention(["Q", "K", "V", "alpha"], ["output", "support"], causal=1)
    net.Sub(["output", "target"], "error")
    net.Mul(["error", "error"], "squares")
    net.ReduceMean("squares", "loss", keepdims=0)
    gradients = net.AddGradientOperators(["loss"])

    teacher = np.float32([1.1, 1.35, 1.65, 1.9])
    q, k, v = np.random.default_rng(0).standard_normal((3, 8, 4, 32, 16), np.float32)
    target = functional.Attention(q, k, v, teacher, causal=1)
    alpha = np.full_like(teacher, 1.5)
    for name, value in {"Q": q, "K": k, "V": v, "alpha": alpha, "target": target}.items():
        workspace.FeedBlob(name, value)
    workspace.CreateNet(net)
    for _ in range(40):
        workspace.RunNet(net)
        alpha -= 2 * workspace.FetchBlob(gradients["alpha"])
        workspace.FeedBlob("alpha", alpha)
    assert_allclose(alpha, teacher, atol=0.005)
