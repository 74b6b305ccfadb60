"""precision="bfloat16" against NumPy on rounded operands, and what keep_float32 exempts."""

import ml_dtypes
import numpy as np
import pytest
from models import assert_close, graph, ints, model, node, normal, port, steps

import doppio
from doppio import core, workspace
from doppio.onnx import backend

X, W, V = normal(5, 33), normal(33, 48), normal(48, 7)


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def product(x, w):
    return rounded(x) @ rounded(w)


def load(nodes, feeds, weights, outputs="y", keep=()):
    content = model(nodes, feeds, outputs, weights).SerializeToString()
    return workspace.Predictor.from_onnx(content, precision="bfloat16", keep_float32=keep)


def two_layers(keep):
    nodes = [
        node("MatMul", "x w", "h", name="/first[0]/MatMul"),
        node("Relu", "h", "r", name="/first[0]/Relu"),
        node("MatMul", "r v", "y", name="/second/MatMul"),
    ]
    return load(nodes, {"x": X}, {"w": W, "v": V}, "r y", keep)


def check_two_layers(predictor, first, second, x=X):
    r, y = predictor.run([x])
    assert_close(r, np.maximum(first(x, W), 0))
    assert_close(y, second(r, V))


@pytest.mark.parametrize("keep", [[], ["y"]])
def test_other_ranks_compile_from_the_rounded_weights(keep):
    predictor = two_layers(keep)
    for shape in (5,), (2, 40), (), (1, 1, 3), (1, 1, 1, 2), (5,):
        x = normal(*shape, 33)
        check_two_layers(predictor, product, np.matmul if keep else product, x)


def test_every_name_of_a_row_keeps_it():
    row_type = steps(two_layers([]), {"x": X})[0]
    for name in "/first[0]/MatMul", "/first[0]/Relu", "/first[0]/*", "h", "r", "Relu", row_type:
        check_two_layers(two_layers([name]), np.matmul, product)
    check_two_layers(two_layers(["*"]), np.matmul, np.matmul)


def test_equal_weights_may_differ_in_precision():
    w = normal(33, 256)
    nodes = [node("MatMul", "x a", "p"), node("MatMul", "x b", "q")]
    predictor = load(nodes, {"x": X}, {"a": w, "b": w}, "p q", ["q"])
    for x in X, X[None]:
        p, q = predictor.run([x])
        assert_close(p, product(x, w))
        assert_close(q, x @ w)


@pytest.mark.parametrize("keep", [[], ["other"], ["e"], ["y"]])
def test_a_tied_embedding_is_rounded_with_its_layer(keep):
    table, ids = normal(50, 33), ints(49, 0, -2)
    nodes = [
        node("Gather", "t ids", "e"),
        node("Gemm", "e t", "y", transB=1),
        node("Neg", "ids", "other"),
    ]
    e, y, _ = load(nodes, {"ids": ids}, {"t": table}, "e y other", keep).run([ids])
    np.testing.assert_array_equal(e, (table if keep in (["e"], ["y"]) else rounded(table))[ids])
    assert_close(y, e @ table.T if keep == ["y"] else product(e, table.T))


def test_convolutions_with_a_residual_and_a_concat():
    x, a, b = normal(2, 9, 6, 5), normal(80, 9, 1, 1), normal(70, 9, 1, 1)
    feeds = {"x": x, "r": normal(80, 1, 1)}
    nodes = [
        node("Conv", "x a", "p"),
        node("Conv", "x b", "q"),
        node("Concat", "p q", "y", axis=1),
        node("Conv", "x a", "s", strides=[2, 2]),
        node("Add", "s r", "z"),
    ]
    y, z = load(nodes, feeds, {"a": a, "b": b}, "y z").run(feeds)
    want = np.einsum("nchw,mc->nmhw", rounded(x), rounded(np.concatenate([a, b]))[:, :, 0, 0])
    assert_close(y, want)
    assert_close(z, want[:, :80, ::2, ::2] + feeds["r"])


@pytest.mark.parametrize("keep", [[], ["t"], ["repeat"]])
def test_a_loop_follows_the_precision(keep):
    body = graph([node("MatMul", "s w", "t")], {}, "c t")
    body.input.extend(port(name) for name in "ics")
    loop = node("Loop", "n - x", body=body, name="repeat")
    feeds, w = {"x": X, "n": np.int64(1)}, normal(33, 33)
    assert_close(
        load(loop, feeds, {"w": w}, keep=keep).run(feeds)[0], X @ w if keep else product(X, w)
    )


def test_one_branch_does_not_round_the_weights_of_another():
    then, otherwise = (
        graph(node("MatMul", "x w", "a"), {}, "a"),
        graph(node("Neg", "w", "b"), {}, "b"),
    )
    feeds = {"x": X, "c": np.array(True)}
    predictor = load(node("If", "c", then_branch=then, else_branch=otherwise), feeds, {"w": W})
    assert_close(predictor.run(feeds)[0], product(X, W))
    np.testing.assert_array_equal(predictor.run({**feeds, "c": np.array(False)})[0], -W)


def test_every_way_to_make_a_predictor(tmp_path):
    init, net = core.Net("init"), core.Net("predict")
    init.GivenTensorFill([], "w", shape=W.T.shape, values=W.T.ravel())
    y = net.FC(["x", "w"], "y")
    doppio.save_safetensors(tmp_path / "w", {"w": W.T.copy()})
    proto = model(node("MatMul", "x w"), {"x": X}, weights={"w": W})
    for make in (
        lambda **options: workspace.Predictor(init, net, **options),
        lambda **options: workspace.Predictor.from_weights(tmp_path / "w", net, **options),
        lambda **options: backend.prepare(proto, **options),
    ):
        assert_close(make().run([X])[0], X @ W)
        assert_close(make(precision="bfloat16").run([X])[0], product(X, W))
        assert_close(make(precision="bfloat16", keep_float32=[y]).run([X])[0], X @ W)


def test_bad_options_are_refused():
    with pytest.raises(doppio.Error, match=r"has '/second/MatMull'.*did you mean '/second/MatMul'"):
        two_layers(["/second/MatMull"])
    with pytest.raises(TypeError, match="must be a list of names"):
        two_layers("y")
    proto = model(node("Neg", "x"), {"x": X})
    with pytest.raises(doppio.Error, match="'int8', but must be float32, bfloat16 or float16"):
        workspace.Predictor.from_onnx(proto, precision="int8")
    with pytest.raises(doppio.Error, match="float16 is only for a GPU"):
        workspace.Predictor.from_onnx(proto, precision="float16")
