"""The Python package and benchmark_net on a GPU, real or emulated. They fail without one."""

import json
import os
import subprocess

import numpy as np
import pytest

import doppio
from doppio import GpuArray, core, functional, workspace
from doppio.proto import caffe2_pb2

X = np.array([[0, 0.5, 1], [3, 0, -1]], np.float32)
GPU = core.DeviceOption(caffe2_pb2.CUDA, 0)


@pytest.fixture(autouse=True)
def _fresh_workspace():
    workspace.ResetWorkspace()


class Foreign:
    """An array of some other library, which notes the streams that it is asked for."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


def test_a_net_in_a_device_scope():
    assert workspace.has_gpu_support
    assert workspace.NumCudaDevices() >= 1
    net = core.Net("net")
    with core.DeviceScope(GPU):
        workspace.FeedBlob("x", X)
        net.Relu("x", "h").ReduceSum([], "y")
    gradients = net.AddGradientOperators(["y"])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y").item() == 4.5
    np.testing.assert_array_equal(workspace.FetchBlob(gradients["x"]), X > 0)


def test_results_stay_on_the_gpu_and_mix_with_host_arrays():
    y = functional.Mul(functional.Sparsemax(GpuArray(X)), np.float32(2))
    assert isinstance(y, GpuArray)
    assert (y.shape, y.dtype, y.nbytes, y.__dlpack_device__()) == ((2, 3), np.float32, 24, (2, 0))
    np.testing.assert_array_equal(y.numpy(), [[0, 0.5, 1.5], [2, 0, 0]])


def test_a_pullback():
    _, pullback = functional.vjp("Entmax15", GpuArray(X))
    _, expected = functional.vjp("Entmax15", X)
    np.testing.assert_allclose(pullback(GpuArray(X))[0].numpy(), expected(X)[0], atol=1e-6)


def test_another_librarys_array_is_asked_for_on_the_stream_that_reads_it():
    x = Foreign(functional.Relu(GpuArray(X)))
    np.testing.assert_array_equal(functional.Add(x, x).numpy(), 2 * X.clip(0))
    assert x.streams == [1, 1]


def test_a_bad_label_stops_a_training_step_before_its_updates():
    net = core.Net("net")
    with core.DeviceScope(GPU):
        workspace.FeedBlob("w", X)
        workspace.FeedBlob("label", np.array([0, 7]))
        net.SparsemaxLoss(["w", "label"], ["loss", "p"])
        net.Negative("w", "w")
    with pytest.raises(doppio.Error, match="7"):
        workspace.RunNetOnce(net)
    np.testing.assert_array_equal(workspace.FetchBlob("w"), X)


def test_feeding_and_saving_wait_for_the_arrays_stream(tmp_path):
    workspace.FeedBlob("y", functional.Relu(GpuArray(X)))
    np.testing.assert_array_equal(workspace.FetchBlob("y"), X.clip(0))
    doppio.save_safetensors(tmp_path / "file", {"y": functional.Relu(GpuArray(X))})
    np.testing.assert_array_equal(doppio.load_safetensors(tmp_path / "file")["y"], X.clip(0))


def test_a_bitmask_tensor():
    sparse = doppio.BitmaskTensor.from_dense(GpuArray(X))
    assert isinstance(sparse.values, GpuArray)
    assert repr(sparse) == "BitmaskTensor(shape=(2, 3), dtype=float32, 4 values)"
    assert sparse.curr_memory_size_bytes() == 16 + 2 + 16
    np.testing.assert_array_equal(sparse.to_dense().numpy(), X)


def test_a_bad_value_is_an_error_of_the_call_itself():
    with pytest.raises(doppio.Error, match="7"):
        functional.SparsemaxLoss(GpuArray(X), np.array([0, 7]))


def test_pytorch_on_a_stream_of_its_own():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    from doppio.torch import entmax15

    def gradient(x):
        x = x.requires_grad_()
        return torch.autograd.grad(entmax15((x @ x.T) / 100).square().sum(), x)[0].cpu()

    x = torch.randn(2048, 64)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.testing.assert_close(gradient(x.cuda()), gradient(x), atol=1e-4, rtol=1e-3)
        assert torch.equal(doppio.BitmaskTensor.from_dense(x.cuda()).to_dense().cpu(), x)


@pytest.mark.parametrize("flag", ["--device=cuda", "--device=cuda:0", "--backend=cuda"])
def test_benchmark_net(tmp_path, flag):
    (tmp_path / "net").write_text('op { type: "Softmax" input: "x" output: "y" }')
    feed = ["--input=x", "--input_dims=2,3", "--backward", "--iter=1", "--warmup=0", "--json=-"]
    command = [os.environ["BENCHMARK_NET"], f"--net={tmp_path / 'net'}", *feed, "--verify", flag]
    profile = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert len(profile["gpus"]) == 1
    devices = [limits["device"] for limits in profile["limits"]]
    assert devices == ([] if profile["contended"] else ["cuda:0"])
    assert profile["accuracy"]["outputs"][0]["relative_l2_error"] < 1e-6
    assert [(op["device"], "copy_ms" in op) for op in profile["operators"]] == [
        ("cuda:0", False)
    ] * 2
