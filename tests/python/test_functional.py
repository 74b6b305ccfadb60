import gc
import inspect
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doppio
from doppio import core, functional, workspace
from doppio.proto import caffe2_pb2

X = np.random.default_rng(0).standard_normal((3, 4), dtype=np.float32)


class OnlyDlpack:
    """An array from a library that doppio does not know."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_results_are_never_overwritten():
    first, second = functional.Add(X, X), functional.Add(X[:2], X[0])
    np.testing.assert_array_equal(first, 2 * X)
    np.testing.assert_array_equal(second, X[:2] + X[0])


def test_small_and_large_arrays_take_turns():
    """Arrays of up to 1024 floats are copied, and the others are not."""
    sizes = [3, 3, 1024, 1025, 1025, 1024, 0, 5000, 3, 0, 0, 1025, 3]
    inputs = [np.arange(size, dtype=np.float32) + i for i, size in enumerate(sizes)]
    results = [(functional.Negative(x), functional.Alias(x)) for x in inputs]
    for i, (x, (negative, alias)) in enumerate(zip(inputs, results)):
        np.testing.assert_array_equal(x, np.arange(sizes[i]) + i)
        np.testing.assert_array_equal(negative, -x)
        np.testing.assert_array_equal(alias, x)
        assert not np.shares_memory(alias, x)
        assert negative.flags.writeable


@pytest.mark.parametrize("size", [8, 64])
def test_an_array_that_has_changed_is_read_again(size):
    x, w = np.ones((size, size), np.float32), np.ones((size, size), np.float32)
    for value in (1, 2):
        w[:] = value
        np.testing.assert_array_equal(functional.FC(x, w), value * size)
    shape = np.int64([1, 12])
    for rows in (2, 3):
        shape[:] = rows, 12 // rows
        assert functional.Reshape(X, shape).shape == (rows, 12 // rows)


def test_more_arrays_than_fit_on_the_stack():
    x = np.arange(100_000, dtype=np.float32)
    pieces = functional.Split(x, axis=0, num_outputs=100)
    np.testing.assert_array_equal(functional.Concat(*pieces, axis=0), x)


@pytest.mark.parametrize("scalar", [np.float32(2), np.float16(2), np.int64(2), np.uint8(2), 2.0])
def test_scalars_keep_their_type(scalar):
    result = functional.Copy(scalar)
    assert (result.shape, result.dtype, result) == ((), np.asarray(scalar).dtype, 2)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_strided_inputs(wrap):
    np.testing.assert_array_equal(functional.Relu(wrap(X.T)), np.maximum(X.T, 0))


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_numpy_copies_neither_input_nor_result(wrap):
    large = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    result = functional.Relu(wrap(large))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.sum() == large.size
    assert peak < large.nbytes / 4


def test_arguments_that_compare_equal_are_not_confused():
    assert functional.ConstantFill(value=1).dtype == np.int64
    assert functional.ConstantFill(value=1.0).dtype == np.float32
    assert functional.ReduceSum(X, axes=[0]).shape == (1, 4)
    assert functional.ReduceSum(X, axes=[1]).shape == (3, 1)
    for values in ([1, 2], [3, 4]):
        assert functional.GivenTensorFill(shape=[2], values=np.float32(values)).tolist() == values


def test_each_argument_and_its_name_select_the_call():
    for zero in (0.0, -0.0, 0.0):
        assert np.signbit(functional.ConstantFill(value=zero)) == np.signbit(zero)
    for value in (1, 1.0, True, 1):
        expected = np.float32 if isinstance(value, float) else np.int64
        assert functional.ConstantFill(value=value).dtype == expected
    np.testing.assert_array_equal(functional.Clip(X, min=0.0), X.clip(0, None))
    np.testing.assert_array_equal(functional.Clip(X, max=0.0), X.clip(None, 0))
    for texts in (["ab", "c"], ["a", "bc"]):
        result = functional.GivenTensorStringFill(shape=[2], values=texts)
        assert result.tolist() == [text.encode() for text in texts]
    assert functional.ConstantFill(value=-1) == -1
    with pytest.raises(ValueError, match="out of range"):
        functional.ConstantFill(value=2**64 - 1)


def test_a_list_may_change_between_calls():
    shape = []
    for size in (2, 3, 4):
        shape.append(size)
        assert functional.ConstantFill(shape=shape).shape == tuple(shape)
    shape.append(shape)
    with pytest.raises(TypeError, match="cannot hold int, list"):
        functional.ConstantFill(shape=shape)


def test_threads_get_their_own_results_and_few_calls_are_kept():
    def work(thread):
        for i in range(200):
            x = np.float32([thread, i])
            assert functional.Add(x, x).tolist() == [2 * thread, 2 * i]
            assert functional.Scale(x, scale=1000.0 * thread + i)[1] == (1000 * thread + i) * i

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    gc.collect()
    assert 0 < sum(type(item) is functional._Call for item in gc.get_objects()) <= 256


def test_a_call_keeps_no_reference():
    x, axes = X.copy(), [1]
    before = sys.getrefcount(x), sys.getrefcount(axes)
    for _ in range(2):
        functional.ReduceMax(x, axes=axes)
        with pytest.raises(doppio.Error, match="has no axis"):
            functional.ReduceMax(x[0], axes=axes)
    assert (sys.getrefcount(x), sys.getrefcount(axes)) == before


def test_an_operator_is_like_any_function():
    relu = functional.Relu
    assert (relu.__module__, relu.__qualname__) == ("doppio.functional", "Relu")
    assert "max(" in relu.__doc__
    assert str(inspect.signature(relu)) == "(*inputs, **args)"
    assert pickle.loads(pickle.dumps(relu)) is relu


def test_random_operators_repeat_only_with_a_seed():
    def draws(**args):
        return [functional.GaussianFill(shape=[4], **args).tolist() for _ in range(2)]

    assert len(set(map(tuple, draws()))) == 2
    assert len(set(map(tuple, draws(random_seed=1)))) == 1


def test_the_engine_reaches_the_operator_and_its_gradient():
    random = np.random.default_rng(0)
    x, dy = random.standard_normal((2, 1, 64, 56, 56), dtype=np.float32)
    w = random.standard_normal((64, 64, 3, 3), dtype=np.float32)
    args = {"kernel": 3, "pad": 1}
    net = core.Net("net")
    net.Conv(["x", "w"], "y", engine="DIRECT", **args)
    net.AddGradientOperators({"y": "dy"})
    for name, value in {"x": x, "w": w, "dy": dy}.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)
    direct = workspace.FetchBlobs(["y", "x_grad", "w_grad"])

    # Winograd's algorithm, the default for this shape, rounds differently.
    assert not np.array_equal(functional.Conv(x, w, **args), direct[0])
    np.testing.assert_array_equal(functional.Conv(x, w, engine="DIRECT", **args), direct[0])
    y, pullback = functional.vjp("Conv", x, w, engine="DIRECT", **args)
    for result, expected in zip([y, *pullback(dy)], direct):
        np.testing.assert_array_equal(result, expected)


def test_the_other_fields_of_an_operator_are_no_arguments(caplog):
    axis = core.CreateOperator("Concat", [], [], axis=0).arg
    assert functional.Concat(X, X, arg=axis, name="join", debug_info="here").shape == (6, 4)
    assert not caplog.records


def test_a_device_option_gives_its_seed_and_must_name_the_arrays_device():
    seeded = core.DeviceOption(caffe2_pb2.CPU, random_seed=1)
    expected = functional.GaussianFill(shape=[4], random_seed=1)
    for _ in range(2):
        np.testing.assert_array_equal(
            functional.GaussianFill(shape=[4], device_option=seeded), expected
        )
    with pytest.raises(doppio.Error, match="where its arrays are: on the CPU"):
        functional.Relu(X, device_option=core.DeviceOption(caffe2_pb2.CUDA))


def test_a_pullback_is_not_misled_by_later_changes_to_the_arrays():
    a, b, dy = np.float32([1, 2]), np.float32([3, 4]), np.float32([1, 1])
    _, of_product = functional.vjp("Mul", a, b)
    y, of_exp = functional.vjp("Exp", a)
    expected = np.exp(a)
    a[:] = b[:] = y[:] = 0
    assert [gradient.tolist() for gradient in of_product(dy)] == [[3, 4], [1, 2]]
    np.testing.assert_allclose(of_exp(dy)[0], expected, rtol=1e-6)


def test_scopes_are_for_nets():
    with core.NameScope("scope"), core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)):
        np.testing.assert_array_equal(functional.Scale(X, scale=0.125), X / 8)


def test_several_outputs():
    left, right = functional.Split(X, num_outputs=2)
    joined, sizes = functional.Concat(left, right, num_outputs=2)
    np.testing.assert_array_equal(joined, X)
    assert sizes.tolist() == [2, 2]


def test_vjp():
    dy = X[::-1]
    y, pullback = functional.vjp("Mul", X, X[0])
    da, db = pullback(dy)
    np.testing.assert_array_equal(y, X * X[0])
    np.testing.assert_array_equal(da, dy * X[0])
    np.testing.assert_allclose(db, (dy * X).sum(0), atol=1e-6)


def test_vjp_of_a_gradient_that_is_passed_on():
    da, db = functional.vjp("Sum", X, X)[1](X)
    np.testing.assert_array_equal([da, db], [X, X])
    assert not np.shares_memory(da, db)
    assert not np.shares_memory(da, X)


def test_vjp_with_missing_gradients():
    _, pullback = functional.vjp("Split", X, np.int32([1, 3]), num_outputs=2)
    dx, none = pullback(None, np.ones((3, 3), np.float32))
    assert (dx[0].tolist(), none) == ([0, 1, 1, 1], None)


def test_vjp_of_concat_needs_no_second_output():
    y, pullback = functional.vjp("Concat", X, X[:, :1])
    assert [gradient.shape for gradient in pullback(y)] == [(3, 4), (3, 1)]


def test_errors():
    with pytest.raises(doppio.Error, match="do not broadcast"):
        functional.Add(X, X.T)
    with pytest.raises(doppio.Error, match="takes 2 inputs"):
        functional.Add(X)
    with pytest.raises(AttributeError, match="did you mean 'Softmax'"):
        functional.SoftMax(X)
    with pytest.raises(doppio.Error, match="has no gradient"):
        functional.vjp("Sign", X)[1](X)
