"""Caffe2's rarer operators, and the types other than float32, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import doppio
from doppio import core, workspace

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 6)).astype(np.float32)
DOUBLES = RANDOM.uniform(0.5, 2, size=(4, 6))
LABELS = np.array([1, -1, -1, 1, -1, 1], np.int32)


def net_of(op, inputs, outputs, args):
    names = [f"in{i}" for i in range(len(inputs))]
    for name, value in zip(names, inputs, strict=True):
        workspace.FeedBlob(name, value)
    net = core.Net("net")
    net.Proto().op.append(core.CreateOperator(op, names, outputs, **args))
    return net


def run(op, *inputs, outputs=1, **args):
    names = [f"out{i}" for i in range(outputs)]
    workspace.RunNetOnce(net_of(op, inputs, names, args))
    results = [workspace.FetchBlob(name) for name in names]
    return results[0] if outputs == 1 else results


def check(op, inputs, reference, outputs=("y",), differentiated=(0,), **args):
    """Compares the first output, and the gradients with the reference's central differences."""
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    want = reference(*wide)
    seed = RANDOM.normal(size=want.shape).astype(inputs[0].dtype)
    net = net_of(op, inputs, list(outputs), args)
    workspace.FeedBlob("seed", seed)
    gradients = net.AddGradientOperators({outputs[0]: "seed"})
    workspace.RunNetOnce(net)
    exact = inputs[0].dtype == np.float64
    got = workspace.FetchBlob(outputs[0])
    assert got.dtype == inputs[0].dtype
    assert_allclose(got, want, rtol=0, atol=1e-13 if exact else 1e-5)
    for i in differentiated:
        slopes = np.zeros(wide[i].shape)
        for at in np.ndindex(slopes.shape):
            for step in (1e-6, -1e-6):
                moved = [x.copy() for x in wide]
                moved[i][at] += step
                slopes[at] += (reference(*moved) * seed).sum() / (2 * step)
        got = workspace.FetchBlob(gradients[f"in{i}"])
        assert_allclose(got, slopes, rtol=0, atol=2e-8 if exact else 1e-5)


def test_float64_is_computed_in_float64():
    check("Sqrt", [DOUBLES], np.sqrt)
    check("Scale", [DOUBLES], lambda x: x * 1.5, scale=1.5)
    check("Cube", [DOUBLES], lambda x: x**3)
    check("Mish", [DOUBLES - 1], lambda x: x * np.tanh(np.log1p(np.exp(x))))
    three = [DOUBLES, DOUBLES**2, -1 / DOUBLES]
    check("Mean", three, lambda *x: np.mean(x, 0), differentiated=(0, 2))
    assert_allclose(run("SumSqrElements", DOUBLES, average=1), np.mean(DOUBLES**2), rtol=1e-14)


def standardized(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.25)


def test_layer_norm_of_float64():
    options = {"outputs": ("y", "mean", "std"), "epsilon": 0.25}
    check("LayerNorm", [DOUBLES], standardized, **options)
    inputs = [DOUBLES, DOUBLES[0], DOUBLES[1]]
    options.update(differentiated=(0, 1, 2), elementwise_affine=1)
    check("LayerNorm", inputs, lambda x, w, b: standardized(x) * w + b, **options)
    with pytest.raises(doppio.Error, match="differ in type"):
        run("LayerNorm", DOUBLES, X[0], X[1], elementwise_affine=1)


def test_a_predictor_keeps_float64():
    net = core.Net("net")
    root = net.Sqrt(net.AddExternalInput("x"), "root")
    net.AddExternalOutput(net.LayerNorm(net.Mul([net.Add([root, root]), root]), "y", epsilon=0.25))
    predictor = workspace.Predictor(core.Net("init").Proto(), net.Proto())
    assert_allclose(predictor.run({"x": DOUBLES})[0], standardized(2 * DOUBLES), atol=1e-13)


def test_integers_round_toward_zero():
    ints = np.array([[7, -9, 4], [-5, 2, -8]], np.int32)
    assert_array_equal(run("ReduceBackMean", ints), [0, -3])
    assert_array_equal(run("ReduceFrontSum", ints, np.array([0, 1, 2], np.int32)), [0, -9, -4])
    assert_array_equal(run("ReduceBackMeanGradient", ints[:, 0], np.array([2, 2])).T[0], [3, -2])
    assert_array_equal(run("Cube", ints), ints**3)
    assert run("SumElementsInt", ints) == -9
    da, db = run("DivGradient", np.full_like(ints, 2), ints + 1, ints, outputs=2)
    assert_array_equal(da, np.trunc(ints / 2))
    assert_array_equal(db, -ints * (ints + 1) // 2)
    assert_array_equal(run("Mod", ints, divisor=-4), np.fmod(ints, -4))
    assert_array_equal(run("Mod", ints, divisor=-4, sign_follow_divisor=1), ints % -4)
    with pytest.raises(doppio.Error, match="divisor"):
        run("Mod", ints)


def test_arithmetic_on_rows():
    check("ElementwiseLinear", [X, X[0], X[1]], lambda x, w, b: x * w + b, differentiated=(0, 1, 2))
    check("RowMul", [X, X[:, 0]], lambda x, w: x * w[:, None], differentiated=(0, 1))
    check("SumReduceLike", [X, X[:, 0]], lambda x, _: x.sum(1), axis=0)
    weight = np.array([0.5], np.float32)
    inputs = [X, weight, X**2, 3 * weight]
    check("WeightedSum", inputs, lambda x, w, y, v: x * w + y * v, ("in0",), (0, 2))


def test_losses_with_margins():
    def ranking(a, b, label):
        return np.maximum(0, 0.5 - label * (a - b))

    def embedding(s, label):
        return np.where(label == 1, 1 - s, np.maximum(0, s - 0.25))

    inputs = [X[0], X[1], LABELS]
    check("MarginRankingCriterion", inputs, ranking, differentiated=(0, 1), margin=0.5)
    check("CosineEmbeddingCriterion", [X[0], LABELS], embedding, margin=0.25)
    check("MakeTwoClass", [X], lambda p: np.stack([1 - p, p], -1))


def test_copies_and_shapes():
    check("PrependDim", [X], lambda x: x.reshape(2, 2, 6), dim_size=2)
    check("MergeDim", [X], np.ravel)
    for op in ("CopyFromCPUInput", "AliasWithName", "NanCheck"):
        check(op, [X], np.copy)
    assert_array_equal(run("EnsureCPUOutput", X), X)
    assert_array_equal(run("CopyOnDeviceLike", X, LABELS), X)
    assert_array_equal(run("NumpyTile", X, np.array([2, 3])), np.tile(X, (2, 3)))
    assert run("HasElements", X[:0], X)
    assert not run("HasElements", X[:0])
    net = net_of("NegateGradient", [X], ["y"], {})
    gradient = net.AddGradientOperators(["y"])["in0"]
    workspace.RunNetOnce(net)
    assert_array_equal(workspace.FetchBlob(gradient), -np.ones_like(X))


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_are_not_finite(bad, dtype):
    x = np.full(70001, np.finfo(dtype).max, dtype)
    run("EnforceFinite", x, outputs=0)
    x[69999] = bad
    for op, outputs in (("EnforceFinite", 0), ("NanCheck", 1)):
        with pytest.raises(doppio.Error, match=f"'in0' has {bad} at position 69999"):
            run(op, x, outputs=outputs)
    assert_array_equal(run("ReplaceNaN", x, value=2.0), np.where(np.isnan(x), 2, x))


def test_statistics():
    assert_allclose(run("Summarize", X), [X.min(), X.max(), X.mean(), X.std(ddof=1)], rtol=1e-5)
    scores = np.array([[1, 1, 0], [1, 1, 0], [0, 2, 1]], np.float32)
    accuracies, amounts = run("MultiClassAccuracy", scores, np.array([0, 1, 1]), outputs=2)
    assert_array_equal(accuracies, [1, 0.5, 0])
    assert_array_equal(amounts, [1, 2, 0])


def test_masks():
    for members in ([3], [9, -1, 4, 4, 0], list(range(-6, 9, 2))):
        ints = np.arange(-7, 11)
        assert_array_equal(run("IsMemberOf", ints, value=members), np.isin(ints, members))
    words = np.array([b"a", b"b"], object)
    assert_array_equal(run("IsMemberOf", words, value=[b"b", b"c"]), [False, True])
    mask = X[0] > 0
    assert_array_equal(run("BooleanUnmask", mask, X[0][mask], ~mask, X[0][~mask]), X[0])
    with pytest.raises(doppio.Error, match="no mask is true"):
        run("BooleanUnmask", mask, X[0][mask])


def test_fills():
    assert_array_equal(run("RangeFill", X), np.arange(24).reshape(4, 6))
    for shape in ((2, 3), (7, 2), (3, 3, 3)):
        want = np.zeros(shape, np.int64)
        np.fill_diagonal(want, 5, wrap=True)
        assert_array_equal(run("DiagonalFill", shape=shape, value=5), want)
    assert_array_equal(run("Float16ConstantFill", shape=[2], value=0.1), np.float16([0.1, 0.1]))
    assert (
        bytes(run("GivenTensorByteStringToUInt8Fill", shape=[2], values=[b"\xff\0"])) == b"\xff\0"
    )


def test_random_draws():
    counts = np.bincount(run("UniformIntFill", shape=[40000], min=1, max=4))
    assert_allclose(counts, [0, 10000, 10000, 10000, 10000], rtol=0.04)
    assert run("UniformIntFill", X, LABELS[:1], LABELS[1:2]).shape == (0, 6)
    distinct = run("UniqueUniformFill", X, LABELS, min=-1, max=24)
    assert sorted(distinct.ravel()) == [0, *range(2, 25)]
    halves = run("Float16UniformFill", shape=[9999], min=2.0, max=3.0)
    assert halves.dtype == np.float16
    assert_allclose(np.quantile(halves.astype(float), [0, 0.5, 1]), [2, 2.5, 3], atol=0.02)
    weights = np.tile(np.float32([0, 1, 0, 3, 0]), (20000, 1))
    chosen, values = run("WeightedSample", weights, -weights, outputs=2)
    assert_allclose(np.bincount(chosen[:, 0]), [0, 5000, 0, 15000], rtol=0.04)
    assert_array_equal(values, -chosen)
