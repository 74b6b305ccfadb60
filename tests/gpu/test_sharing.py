"""Memory that doppio shares with another library outlives every stream that reads it.

The emulator frees as early as it may and runs work as late, and aborts on freed memory.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from emulator import call, counters, is_emulated, new_stream

import doppio
from doppio import GpuArray, _native, core, functional, workspace
from doppio._arrays import to_torch
from doppio.proto import caffe2_pb2

X = np.float32([[0, 0.5, 1], [3, 0, -1]])
PER_THREAD_STREAM = 2
# So many dropped results are freed together.
QUARANTINED = 1024


class CuPyArray:
    """As much of a CuPy array as doppio uses. It takes another array as from_dlpack does."""

    device = nullcontext()
    dtype = X.dtype

    def __init__(self, array):
        stream = sys.modules["cupy"].stream.ptr
        self.capsule = array.__dlpack__(stream=stream) if isinstance(array, GpuArray) else array

    def astype(self, *_, **__):
        return self

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.capsule


@pytest.fixture
def cupy(monkeypatch):
    """Its current stream is not the default one."""
    module = SimpleNamespace(ndarray=CuPyArray, stream=SimpleNamespace(ptr=new_stream().value))
    module.cuda = SimpleNamespace(get_current_stream=lambda: module.stream)
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


def test_a_result_outlives_the_work_of_another_librarys_stream(cupy):
    y = functional.Negative(CuPyArray(GpuArray(X)))
    for _ in range(QUARANTINED):
        GpuArray(X[:0]).__dlpack__()
    np.testing.assert_array_equal(y.numpy(), -X)


def test_it_does_so_when_the_gpu_cannot_be_waited_for(cupy):
    dropped = [GpuArray(X[:0]).__dlpack__() for _ in range(QUARANTINED)]
    y = functional.Negative(CuPyArray(GpuArray(X)))
    captured, graph, thread_local = new_stream(), ctypes.byref(ctypes.c_void_p()), 1
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call, "cudaStreamBeginCapture", captured, thread_local).result() == 0
        del dropped
        assert thread.submit(call, "cudaStreamEndCapture", captured, graph).result() != 0
    np.testing.assert_array_equal(y.numpy(), -X)


def test_pytorch_gets_a_result_on_its_current_stream(cupy, monkeypatch):
    y = functional.Negative(GpuArray(X))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", SimpleNamespace(from_dlpack=CuPyArray))
        tensor = to_torch(y)
    np.testing.assert_array_equal(functional.Negative(tensor).numpy(), X)


def test_a_result_of_one_threads_default_stream_serves_the_other_threads(cupy):
    cupy.stream.ptr = PER_THREAD_STREAM
    with ThreadPoolExecutor(1) as thread:
        y = thread.submit(lambda: functional.Negative(CuPyArray(GpuArray(X)))).result()
        np.testing.assert_array_equal(y.numpy(), -X)
        np.testing.assert_array_equal(thread.submit(functional.Negative, y).result().numpy(), X)


class FreedAtOnce:
    """An unknown library's array, whose memory does not wait for the stream that it was lent to."""

    def __init__(self):
        self.array = functional.Copy(CuPyArray(GpuArray(X)))
        self.array.numpy()

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.array._lend()


def negation():
    net = core.Net("net")
    net.Negative(net.AddExternalInput("x"), "y")
    return net


def feed_and_fetch(x):
    workspace.FeedBlob("x", x)
    del x.array
    return -workspace.FetchBlob("x")


def predict(x):
    net = negation()
    net.AddExternalOutput("y")
    net.Proto().device_option.device_type = caffe2_pb2.CUDA
    predictor = workspace.Predictor(core.Net("init"), net)
    return [predictor.run([x])[0] for _ in range(3)][-1]


@pytest.mark.parametrize("use", [functional.Negative, feed_and_fetch, predict])
def test_an_input_may_be_freed_once_the_call_returns(cupy, use):
    y = use(FreedAtOnce())
    np.testing.assert_array_equal(GpuArray(y).numpy(), -X)


def test_so_may_an_input_of_another_stream_than_the_calls(cupy):
    y = functional.Sub(GpuArray(0 * X), FreedAtOnce().array)
    np.testing.assert_array_equal(y.numpy(), -X)


def test_so_may_an_input_of_a_call_that_fails_half_way(cupy):
    net = negation()
    net.Reshape("y", ["z", "old"], shape=[7])
    function = _native.Function(net.Proto().SerializeToString(), ["x"], ["z"])
    x = FreedAtOnce()
    with pytest.raises(doppio.Error, match="7"):
        function.call((x,), False)
    del x.array
    np.testing.assert_array_equal(GpuArray(X).numpy(), X)  # It runs all that is queued.


def test_a_predictors_result_outlives_the_call_that_reads_it():
    y = functional.Sub(predict(GpuArray(X)), GpuArray(X))
    np.testing.assert_array_equal(y.numpy(), -2 * X)


def test_a_call_on_the_arrays_own_stream_does_not_wait(cupy):
    y = functional.Negative(CuPyArray(GpuArray(X)))
    functional.Negative(y)
    before = counters()["waits"]
    functional.Negative(functional.Negative(y))
    assert counters()["waits"] == before


def test_with_the_real_pytorch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    x, side = torch.arange(1.0, 1 << 20, device="cuda"), torch.cuda.Stream()
    y = functional.Negative(x)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(1 << 28)
        copy = y.clone()
    del y
    functional.Relu(x)  # It would get the memory of y.
    side.synchronize()
    assert torch.equal(copy, -x)


def test_with_the_real_cupy():
    cupy = pytest.importorskip("cupy")
    if is_emulated():
        pytest.skip("CuPy cannot use the emulated GPU")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        y = functional.Negative(cupy.asarray(X.T).T)
    with cupy.cuda.Stream(non_blocking=True):
        np.testing.assert_array_equal(cupy.from_dlpack(y).get(), -X)
    assert y._stream == stream.ptr
