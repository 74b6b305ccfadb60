"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import pytest
from models import assert_close, check, ints, load, model, node, normal, port, steps
from onnx import helper, numpy_helper

import doppio

X = normal(3, 4)
YES, NO = np.array(True), np.array(False)


def subgraph(nodes, inputs, outputs, **weights):
    ports = ([port(name) for name in names.split()] for names in (inputs, outputs))
    constants = [numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()]
    return helper.make_graph(nodes, "inner", *ports, constants)


def branches(then_branch, else_branch, condition="c", outputs="y"):
    return node("If", condition, outputs, then_branch=then_branch, else_branch=else_branch)


def unary(op_type, source="x"):
    return subgraph([node(op_type, source, op_type)], "", op_type)


def check_calls(nodes, calls, outputs="y", weights=None):
    """One Predictor takes all the calls, each a pair of inputs and expected outputs."""
    predictor = load(model(nodes, calls[0][0], outputs, weights))
    for feeds, want in calls:
        for got, expected in zip(predictor.run(feeds), want, strict=True):
            assert_close(got, expected)
    return predictor


@pytest.mark.parametrize("condition", ["c", "not_c"])
def test_if_returns_outer_values_constants_and_duplicates(condition):
    first = subgraph([node("Neg", "r", "n")], "", "n n r")
    second = subgraph([], "", "x k w", k=normal(2))
    nodes = [
        node("Relu", "x", "r"),
        node("Not", "c", "not_c"),
        branches(first, second, condition, "a b d"),
    ]
    r, w = np.maximum(X, 0), normal(5, 1, 2)
    taken, other = (YES, NO) if condition == "c" else (NO, YES)
    calls = [({"x": X, "c": taken}, [-r, -r, r]), ({"x": X, "c": other}, [X, normal(2), w])]
    check_calls(nodes, calls * 2, "a b d", {"w": w})


def test_nested_ifs_and_branches_of_different_ranks():
    inner = subgraph([branches(unary("Neg"), unary("Shape"), "d", "z")], "", "z")
    outer = subgraph([node("Unsqueeze", "x zero", "u")], "", "u", zero=ints(0))
    nodes = [node("Not", "e", "c"), branches(inner, outer, outputs="t"), node("Shape", "t")]
    x = ints(5, 6, 7)
    calls = [
        ({"x": x, "e": e, "d": d}, [want])
        for e, d, want in [(NO, YES, ints(3)), (YES, YES, ints(1, 3)), (NO, NO, ints(1))]
    ]
    check_calls(nodes, calls)


def test_a_fixed_condition_leaves_only_its_branch():
    choice = branches(unary("Neg"), unary("Abs"))
    by_rank = [node("Shape", "x", "s"), node("Size", "s", "rank"), node("Equal", "rank two", "c")]
    for nodes, weights in [
        ([], {"c": YES}),
        ([node("Not", "no", "c")], {"no": NO}),
        (by_rank, {"two": np.int64(2)}),
    ]:
        predictor = check([*nodes, choice], {"x": X}, weights=weights, want=[-X])
        assert steps(predictor, {"x": X}) == ["Negative"]


def loop(nodes, inputs, outputs, body_inputs, body_outputs, **weights):
    return node("Loop", inputs, outputs, body=subgraph(nodes, body_inputs, body_outputs, **weights))


def test_loop_counts_stacks_and_may_not_run():
    body = [node("Add", "s x", "t"), node("Neg", "t", "u")]
    calls = [
        (
            {"n": np.int64(n), "x": X},
            [(n + 1) * X, -np.arange(2, n + 2, dtype="f")[:, None, None] * X],
        )
        for n in (3, 0, 20, 1)
    ]
    check_calls(loop(body, "n - x", "y all", "i c s", "c t u"), calls, "y all")


def test_while_loop_with_a_growing_state_and_an_inner_if():
    body = [
        node("Less", "i one", "first"),
        branches(unary("Neg"), unary("Identity"), "first", "piece"),
        node("Concat", "s piece", "t", axis=0),
        node("Size", "t", "size"),
        node("Less", "size limit", "more"),
    ]
    nodes = loop(body, "- c x", "y", "i go s", "more t", one=np.int64(1))
    calls = [
        ({"c": YES, "x": X, "limit": np.int64(40)}, [np.concatenate([X, -X, X, X])]),
        ({"c": NO, "x": X, "limit": np.int64(40)}, [X]),
    ]
    check_calls(nodes, calls)


def test_the_iteration_decides_a_shape():
    body = [
        node("Unsqueeze", "i zero", "end"),
        node("Slice", "s zero end", "head"),
        node("Neg", "head", "negated"),
        node("Slice", "s end far", "tail"),
        node("Concat", "tail negated", "t", axis=0),
    ]
    want = x = normal(6, 40)
    for i in range(6):
        want = np.concatenate([want[i:], -want[:i]])
    nodes = loop(body, "n - x", "y", "i c s", "c t", zero=ints(0), far=ints(99))
    check_calls(nodes, [({"x": x, "n": np.int64(6)}, [want])] * 2)


def test_nested_loops_read_every_outer_scope():
    inner = loop(
        [node("MatMul", "q w", "p"), node("Add", "p x", "r")], "i - s", "t", "j d q", "d r"
    )
    w, want = normal(4, 4) / 2, X
    for _ in range(0 + 1 + 2 + 3):
        want = want @ w + X
    nodes = loop([inner], "n - x", "y", "i c s", "c t")
    check(nodes, {"x": X}, weights={"n": np.int64(4), "w": w}, want=[want])


@pytest.mark.parametrize("length", [0, 1, 5])
def test_scan_with_axes_and_directions(length):
    body = subgraph([node("Mul", "a b", "p"), node("Add", "s p", "t")], "s a b", "t t p")
    scan = node(
        "Scan", "s0 xs ys", "total sums products", body=body, num_scan_inputs=2,
        scan_input_axes=[0, -1], scan_input_directions=[0, 1],
        scan_output_axes=[1, -1], scan_output_directions=[0, 1],
    )  # fmt: skip
    xs, ys = normal(length, 3, 4), normal(3, 4, length)
    products = xs * np.moveaxis(ys, -1, 0)[::-1]
    sums = X + products.cumsum(0)
    want = [X + products.sum(0), np.moveaxis(sums, 0, 1), np.moveaxis(products[::-1], 0, -1)]
    check(scan, {"s0": X, "xs": xs, "ys": ys}, "total sums products", want=want)


def test_a_loop_appends_to_a_list():
    body = [
        node("SequenceAt", "pieces i", "piece"),
        node("Less", "i one", "first"),
        branches(
            subgraph([], "", "list"),
            subgraph([node("SequenceInsert", "list piece zero", "longer")], "", "longer"),
            "first",
            "next",
        ),
    ]
    nodes = [
        node("SplitToSequence", "x two", "pieces", axis=1),
        node("SequenceLength", "pieces", "n"),
        node("SequenceEmpty", "", "empty"),
        loop(body, "n - empty", "all", "i c list", "c next", zero=np.int64(0), one=np.int64(1)),
        node("ConcatFromSequence", "all", axis=-1),
    ]
    x = normal(3, 7)
    calls = [({"x": x}, [x[:, [6, 4, 5, 2, 3]]]), ({"x": X}, [X[:, 2:]])]
    check_calls(nodes, calls, weights={"two": np.int64(2)})


@pytest.mark.parametrize("position", [1, -1])
@pytest.mark.parametrize(
    ("split", "keepdims"), [(None, 0), (None, 1), (np.int64(3), 1), (ints(1, 0, 3), 1)]
)
def test_a_piece_of_a_split(split, keepdims, position):
    nodes = [
        node(
            "SplitToSequence", "x" if split is None else "x split", "s", axis=-1, keepdims=keepdims
        ),
        node("SequenceAt", "s at"),
    ]
    given = {"at": np.int64(position)} | ({} if split is None else {"split": split})
    check(nodes, {"x": X, **given})
    predictor = check(nodes, {"x": X}, weights=given)
    assert position < 0 or "SplitToSequence" not in steps(predictor, {"x": X})


def test_a_list_that_is_spelled_out_leaves_no_sequence():
    nodes = [
        node("Neg", "x", "n"),
        node("SequenceConstruct", "x x", "s"),
        node("SequenceInsert", "s n one", "t"),
        node("SequenceErase", "t", "u"),
        node("SequenceLength", "u", "length"),
        node("ConcatFromSequence", "u", axis=-1, new_axis=1),
    ]
    want = [np.stack([X, -X], -1), np.int64(2)]
    check(nodes, {"x": X, "one": np.int64(1)}, "y length", want=want)
    predictor = check(nodes, {"x": X}, "y length", {"one": np.int64(1)}, want=want)
    assert steps(predictor, {"x": X}) == ["Negative", "Concat"]


def test_optionals():
    nodes = [
        node("Optional", "x", "o"),
        node("OptionalHasElement", "o", "has"),
        node("OptionalHasElement", "", "lacks"),
        node("OptionalGetElement", "o"),
    ]
    check(nodes, {"x": X}, "y has lacks", want=[X, YES, NO])


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        (branches(unary("Neg"), unary("Shape")), 23, "differ in the type of output 0"),
        (branches(unary("Neg"), subgraph([], "", "x x")), 23, "have 1 and 2 outputs"),
        (branches(unary("Neg"), unary("Nothing")), 23, "Nothing"),
        (loop([], "- c x", "y", "i go s", "s s"), 23, "must be a condition"),
        (loop([], "- c x", "y", "i go s", "go i"), 23, "changes the type of state 0"),
        (node("Scan", "- x", body=subgraph([], "a", "a"), num_scan_inputs=1), 8, "opset 8"),
        (node("Scan", "x", body=subgraph([], "a", "a"), num_scan_inputs=2), 23, "with 1 inputs"),
        ([node("SequenceConstruct", "x", "s"), node("Neg", "s")], 23, "not a tensor|object"),
        (node("SequenceLength", "x"), 23, "must be a sequence"),
        (node("Optional", ""), 23, "empty optional"),
    ],
)
def test_refusals(nodes, opset, message):
    with pytest.raises(doppio.Error, match=message):
        load(model(nodes, {"x": X, "c": YES}, opset=opset))
