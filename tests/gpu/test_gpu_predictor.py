"""A Predictor on a GPU, from Python and from benchmark_net."""

import json
import os
import subprocess

import numpy as np
import pytest

import doppio
from doppio import GpuArray, core, functional, workspace
from doppio.proto import caffe2_pb2

ROWS = np.array([[0, 0.5, 1], [3, 0, -1]], np.float32)


def nets():
    init_net, net = core.Net("init"), core.Net("net")
    init_net.ConstantFill([], "w", shape=[3], value=2.0)
    net.Mul(["x", "w"], "h").Relu([], "y")
    return init_net, net


@pytest.mark.parametrize("device", ["cuda", "cuda:0", core.DeviceOption(caffe2_pb2.CUDA, 0)])
def test_the_device_is_an_argument(device):
    predictor = workspace.Predictor(*nets(), device=device)
    for call in range(4):
        (y,) = predictor.run([ROWS + call])
        np.testing.assert_array_equal(y, (2 * (ROWS + call)).clip(0))
    assert len(predictor.profile({"x": ROWS}, warmup=0, runs=1).to_dict()["gpus"]) == 1


def test_the_device_overrides_that_of_the_nets():
    init_net, net = nets()
    init_net.RunAllOnGPU(99)
    net.RunAllOnGPU(99)
    predictor = workspace.Predictor(init_net, net, device="cpu")
    np.testing.assert_array_equal(predictor.run([ROWS])[0], (2 * ROWS).clip(0))
    with pytest.raises(doppio.Error, match="needs a Predictor on a GPU"):
        predictor.run([ROWS], keep_on_gpu=True)


@pytest.mark.parametrize(("device", "error"), [("gpu", "must be 'cpu'"), ("cuda:99", "device 99")])
def test_a_bad_device_is_refused(device, error):
    with pytest.raises(doppio.Error, match=error):
        workspace.Predictor(*nets(), device=device)


def test_results_stay_where_the_inputs_are_and_keep_to_their_stream():
    predictor = workspace.Predictor(*nets(), device="cuda")
    # No call of `functional` waits, and the Predictor's result is dropped while one still reads it.
    results = [
        functional.Negative(predictor.run({"x": functional.Negative(GpuArray(ROWS + call))})[0])
        for call in range(4)
    ]
    for call, y in enumerate(results):
        np.testing.assert_array_equal(y.numpy(), -(-2 * (ROWS + call)).clip(0))
    assert isinstance(predictor.run([ROWS], keep_on_gpu=True)[0], GpuArray)
    assert isinstance(predictor.run([GpuArray(ROWS)], keep_on_gpu=False)[0], np.ndarray)


def test_pytorch_tensors_on_a_stream_of_their_own():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    predictor = workspace.Predictor(*nets(), device=torch.device("cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(4):
            x = torch.randn(4096, 4096, device="cuda").square() @ torch.randn(4096, 3).cuda()
            torch.testing.assert_close(predictor.run([x])[0], (2 * x).relu())


def benchmark(tmp_path, *flags):
    for name, net in zip(("init", "net"), nets(), strict=True):
        (tmp_path / name).write_text(str(net.Proto()))
    files = [f"--init_net={tmp_path / 'init'}", f"--net={tmp_path / 'net'}"]
    feed = ["--input=x", "--input_dims=2,3", "--device=cuda", "--json=-"]
    command = [os.environ["BENCHMARK_NET"], *files, *feed, *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_benchmark_net_verifies_an_optimised_net(tmp_path):
    profile = benchmark(tmp_path, "--opt=1", "--verify", "--iter=2", "--warmup=0")
    assert profile["accuracy"]["outputs"][0]["relative_l2_error"] < 1e-6
    assert {op["device"] for op in profile["operators"]} == {"cuda:0"}


@pytest.mark.parametrize("through_a_view", [False, True])
def test_a_fill_whose_shape_is_in_an_input_follows_its_values(through_a_view, caplog):
    net = core.Net("net")
    sizes = net.FlattenToVec("sizes", "list") if through_a_view else "sizes"
    net.ConstantFill(sizes, "y", input_as_shape=1, value=1.0)
    predictor = workspace.Predictor(core.Net("init"), net, device="cuda")
    for size in (3, 3, 3, 5):
        np.testing.assert_array_equal(predictor.run([np.array([size])])[0], np.ones(size))
    assert caplog.text == ""  # It is not captured, so no capture fails.
