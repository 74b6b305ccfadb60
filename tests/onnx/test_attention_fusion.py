"""Attention and rotary embeddings as exporters spell them out."""

import numpy as np
import pytest
from models import assert_close, check, ints, load, model, node, normal, steps
from onnx.reference import ReferenceEvaluator

import doppio

HEADS, WIDTH = 4, 6
LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    **{f"i{n}": ints(n) for n in (-2, -1, 0, 1, 2, 3, 99)},
    "split": ints(0, 0, -1, WIDTH),
    "join": ints(0, 0, -1),
    "zero": np.float32(0),
    "one": np.float32(1),
    "root": np.float32(WIDTH**-0.25),
    "lowest": LOWEST,
}


def run(nodes, feeds, outputs="y", **weights):
    return steps(check(nodes, feeds, outputs, CONSTANTS | weights), feeds, "kernel")


def split_heads(x, y, perm=(0, 2, 1, 3)):
    return [node("Reshape", f"{x} split", f"{y}4"), node("Transpose", f"{y}4", y, perm=perm)]


def join_heads(x):
    """As TorchScript has it, with sizes from the value that it reshapes."""
    return [
        node("Transpose", x, "heads_last", perm=(0, 2, 1, 3)),
        node("Shape", "heads_last", "leading", end=2),
        node("Concat", "leading i-1", "joined", axis=0),
        node("Reshape", "heads_last joined", "y"),
    ]


def sdpa(q, k, v):
    """PyTorch's scaled_dot_product_attention with the float mask "bias"."""
    return [
        node("Shape", k, "sizes"),
        node("Slice", "sizes i-1 i99", "width"),
        node("Slice", "sizes i-2 i-1", "keys"),
        node("Slice", "sizes i0 i-2", "batch"),
        node("Concat", "i-1 keys width", "folded", axis=0),
        node("Reshape", f"{k} folded", "k3"),
        node("Transpose", "k3", "kt3", perm=(0, 2, 1)),
        node("Concat", "batch width keys", "unfolded", axis=0),
        node("Reshape", "kt3 unfolded", "kt"),
        node("Mul", f"{q} root", "qs"),
        node("Mul", "kt root", "ks"),
        node("MatMul", "qs ks", "scores"),
        node("Add", "scores bias", "masked"),
        node("Softmax", "masked", "p", axis=-1),
        node("IsNaN", "p", "nan"),
        node("Where", "nan zero p", "weights"),
        node("MatMul", f"weights {v}", "mixed"),
        *join_heads("mixed"),
    ]


ENCODER = [
    node("Split", "x", "xq xk xv", axis=-1, num_outputs=3),
    *(step for name in "qkv" for step in split_heads(f"x{name}", name)),
]


def encoder_feeds(batch, length):
    return {"x": normal(batch, length, 3 * HEADS * WIDTH), "bias": normal(batch, 1, length, length)}


def test_an_encoder_is_one_step_at_every_length():
    nodes = ENCODER + sdpa("q", "k", "v")
    feeds = encoder_feeds(1, 9)
    predictor = check(nodes, feeds, weights=CONSTANTS)
    reference = ReferenceEvaluator(model(nodes, feeds, weights=CONSTANTS))
    for size in [(1, 1), (3, 4), (2, 5), (1, 67), (1, 9)]:
        feeds = encoder_feeds(*size)
        assert_close(predictor.run(feeds)[0], reference.run(None, feeds)[0])
        assert steps(predictor, feeds, "kernel") == ["Attention: softmax"]


def test_a_position_bias_is_transposed_before_the_step():
    feeds = {"x": encoder_feeds(2, 9)["x"], "by_key": normal(9, 9, HEADS)}
    nodes = [node("Transpose", "by_key", "bias", perm=(2, 0, 1)), *ENCODER, *sdpa("q", "k", "v")]
    assert run(nodes, feeds)[1:] == ["Attention: softmax"]


@pytest.mark.parametrize("length", [4, 11])
def test_rows_that_are_masked_whole_or_not_finite(length):
    feeds = encoder_feeds(2, length)
    feeds["bias"][0, 0, 0] = LOWEST
    feeds["bias"][0, 0, 1, 1] = np.inf
    feeds["bias"][0, 0, 2, -1] = np.nan
    feeds["x"][1, 3, 0] = np.nan
    feeds["x"][1, 2, -1] = np.nan
    assert run(ENCODER + sdpa("q", "k", "v"), feeds) == ["Attention: softmax"]
    feeds["bias"][0, 0, 3] = -np.inf
    y = check(ENCODER + sdpa("q", "k", "v"), feeds, weights=CONSTANTS).run(feeds)[0]
    assert not y[0, 1:4].any()


def test_several_masks_and_a_scale_from_the_shape():
    nodes = [
        *ENCODER,
        node("Shape", "q", "width", start=-1),
        node("Cast", "width", "float_width", to=1),
        node("Sqrt", "float_width", "divisor"),
        node("Transpose", "k", "kt", perm=(0, 1, 3, 2)),
        node("MatMul", "q kt", "scores"),
        node("Div", "scores divisor", "scaled"),
        node("Shape", "scaled", "full"),
        node("Expand", "padding full", "hidden"),
        node("Where", "hidden lowest scaled", "padded"),
        node("Add", "positions padded", "biased"),
        node("Add", "biased bias", "masked"),
        node("Softmax", "masked", "p", axis=3),
        node("MatMul", "p v", "mixed"),
        *join_heads("mixed"),
    ]
    feeds = encoder_feeds(2, 19) | {"padding": normal(2, 1, 1, 19) > 0}
    feeds["padding"][1] = True
    assert run(nodes, feeds, positions=normal(HEADS, 19, 19)) == ["Attention: softmax"]


@pytest.mark.parametrize("choices", ["zero lowest", "hidden zero"])
@pytest.mark.parametrize("keys", [1, 30])
def test_a_bias_from_flags_that_are_cut_to_the_keys(choices, keys):
    bias = [
        node("Shape", "k", "length", start=2, end=3),
        node("Slice", "flags i0 length i3", "cut"),
        node("Where", f"cut {choices}", "bias"),
    ]
    feeds = {"x": encoder_feeds(2, 19)["x"], "flags": normal(2, 1, 19, keys) > 0}
    feeds["x"][1, 4, HEADS * WIDTH] = np.nan
    used = run(ENCODER + bias + sdpa("q", "k", "v"), feeds, hidden=np.float32(-np.inf))
    assert used == ["Attention: softmax"]


def test_heads_that_are_folded_into_the_batch():
    nodes = [
        *ENCODER,
        *(node("Reshape", f"{name} folded", f"{name}3") for name in "qkv"),
        node("Transpose", "k3", "kt", perm=(0, 2, 1)),
        node("MatMul", "q3 kt", "scores"),
        node("Reshape", "scores square4", "scores4"),
        node("Add", "scores4 bias", "masked4"),
        node("Reshape", "masked4 square3", "masked"),
        node("Softmax", "masked", "p", axis=-1),
        node("MatMul", "p v3", "mixed3"),
        node("Reshape", "mixed3 unfolded", "mixed"),
        *join_heads("mixed"),
    ]
    sizes = {
        "folded": ints(-1, 7, WIDTH),
        "unfolded": ints(-1, HEADS, 7, WIDTH),
        "square3": ints(-1, 7, 7),
        "square4": ints(-1, HEADS, 7, 7),
    }
    assert run(nodes, encoder_feeds(3, 7), **sizes) == ["Attention: softmax"]


def rotate_halves(x, y, cut="i3"):
    return [
        node("Slice", f"{x} i0 {cut} i-1", f"{y}a"),
        node("Slice", f"{x} {cut} i99 i-1", f"{y}b"),
        node("Neg", f"{y}b", f"{y}n"),
        node("Concat", f"{y}n {y}a", f"{y}t", axis=-1),
        node("Mul", f"{x} cos", f"{y}c"),
        node("Mul", f"sin {y}t", f"{y}s"),
        node("Add", f"{y}c {y}s", y),
    ]


def angles(length):
    return {"cos": normal(1, 1, length, WIDTH, seed=1), "sin": normal(length, WIDTH, seed=2)}


@pytest.mark.parametrize(("old", "new"), [(0, 5), (70, 1), (3, 2), (3, 14)])
def test_a_decoder_copies_its_keys_once(old, new):
    nodes = [
        node("Split", "x widths", "xq xk xv", axis=-1),
        *ENCODER[1:],
        *rotate_halves("q", "rq"),
        *rotate_halves("k", "rk"),
        node("Concat", "past_k rk", "all_k", axis=-2),
        node("Concat", "past_v v", "all_v", axis=-2),
    ]
    for name in "kv":
        nodes += [
            node("Unsqueeze", f"all_{name} i2", f"{name}5"),
            node("Expand", f"{name}5 twice", f"{name}55"),
            node("Reshape", f"{name}55 grouped", f"repeated_{name}"),
        ]
    feeds = {
        "x": normal(2, new, 2 * HEADS * WIDTH),
        "past_k": normal(2, 2, old, WIDTH),
        "past_v": normal(2, 2, old, WIDTH, seed=1),
        "bias": normal(new, old + new),
        **angles(new),
    }
    sizes = {
        "widths": ints(24, 12, 12),
        "twice": ints(2, 1, 1),
        "grouped": ints(0, HEADS, -1, WIDTH),
    }
    used = run(nodes + sdpa("rq", "repeated_k", "repeated_v"), feeds, "y all_k all_v", **sizes)
    assert used[:2] + used[3:] == ["rotary", "rotary", "strided", "Attention: softmax"]


def test_interleaved_pairs():
    nodes = [
        node("Slice", "x i0 i99 i-1 i2", "a"),
        node("Slice", "x i1 i99 i-1 i2", "b"),
        node("Neg", "b", "n"),
        node("Unsqueeze", "n i-1", "n5"),
        node("Unsqueeze", "a i-1", "a5"),
        node("Concat", "n5 a5", "t5", axis=-1),
        node("Reshape", "t5 flat", "t"),
        node("Mul", "t sin", "s"),
        node("Mul", "cos x", "c"),
        node("Add", "s c", "y"),
    ]
    assert run(nodes, {"x": normal(2, 3, 5, WIDTH), **angles(5)}, flat=ints(0, 0, 0, -1)) == [
        "rotary"
    ]


def test_what_only_looks_like_a_rotation():
    feeds = {"x": normal(2, 3, 5, WIDTH), **angles(5)}
    assert run(rotate_halves("x", "y", cut="i2"), feeds) == ["part by part"]
    assert run(rotate_halves("x", "y"), feeds | {"cos": normal(5, 1)}) == ["part by part"]
    assert run(rotate_halves("x", "y"), feeds | {"x": normal(1, WIDTH)}) == ["part by part"]


def test_a_value_that_is_read_elsewhere_stays():
    feeds = encoder_feeds(2, 5)
    nodes = ENCODER + sdpa("q", "k", "v")
    assert run(nodes, feeds, "y k leading").count("Attention: softmax") == 1
    assert "Attention: softmax" not in run(nodes, feeds, "y p")


def test_keys_that_are_repeated_beyond_any_memory():
    nodes = [*ENCODER, *(node("Expand", f"{x} many", f"many_{x}") for x in "kv")]
    feeds = encoder_feeds(1, 1)
    proto = model(
        nodes + sdpa("q", "many_k", "many_v"), feeds, "y", CONSTANTS | {"many": ints(1 << 50, 1)}
    )
    with pytest.raises(doppio.Error):
        load(proto).run(feeds)
