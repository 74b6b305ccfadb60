"""doppio makes contexts only on the GPUs that it is asked for, and restores the thread's own."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from emulator import call

from doppio import GpuArray, Sampler, core, functional, workspace
from doppio.proto import caffe2_pb2

X = np.float32([[1, -2], [3, 4]])


@pytest.fixture(autouse=True)
def _two_gpus():
    if workspace.NumCudaDevices() < 2:
        pytest.skip("needs two GPUs")


def has_context(device):
    flags, active = ctypes.c_uint(), ctypes.c_int()
    assert call("cuDevicePrimaryCtxGetState", device, *map(ctypes.byref, (flags, active))) == 0
    return bool(active.value)


def current_context():
    context = ctypes.c_void_p()
    assert call("cuCtxGetCurrent", ctypes.byref(context)) == 0
    return context.value


def use_gpu(device):
    """In every way, up to the destructors."""
    net = core.Net("net")
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, device)):
        workspace.FeedBlob("x", X)
        net.AddExternalOutput(net.MatMul([net.Relu(net.AddExternalInput("x"), "h"), "x"], "y"))
    workspace.CreateNet(net)
    workspace.Observe(net, Sampler(1))
    workspace.RunNet(net)
    results = [workspace.FetchBlob("y")]
    workspace.ResetWorkspace()
    predictor = workspace.Predictor(core.Net("init"), net)
    results += [predictor.run([X])[0] for _ in range(3)]
    x = GpuArray(X, device)
    results.append(functional.MatMul(functional.Relu(x), x).numpy())
    np.testing.assert_array_equal(results, [X.clip(0) @ X] * 5)


def contexts_after_using_gpu_1():
    use_gpu(1)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(use_gpu, 1).result()
    return has_context(0), has_context(1), current_context()


def test_asking_for_gpu_1_makes_no_context_on_gpu_0():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(contexts_after_using_gpu_1).result() == (False, True, None)


@pytest.mark.parametrize(("theirs", "ours"), [(0, 1), (1, 0), (1, 1)])
def test_the_applications_current_gpu_stays(theirs, ours):
    def application():
        assert call("cudaSetDevice", theirs) == 0
        before = current_context()
        use_gpu(ours)
        assert current_context() == before

    with ThreadPoolExecutor(1) as thread:
        thread.submit(application).result()
