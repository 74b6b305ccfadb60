"""Attention and RotaryEmbedding, in ONNX's domain and in com.microsoft."""

import numpy as np
import pytest
from models import check, ints, load, model, node, normal, steps
from onnx.reference import ReferenceEvaluator

import doppio

FLAT = {"q": normal(2, 5, 24), "k": normal(2, 5, 12), "v": normal(2, 5, 12, seed=1)}
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}
SPLIT = {"q": normal(2, 4, 5, 6), "k": normal(2, 2, 7, 6), "v": normal(2, 2, 7, 3)}
PAST = {"past_k": normal(2, 2, 3, 6), "past_v": normal(2, 2, 3, 6, seed=1)}
ANGLES = {"cos": normal(20, 3), "sin": normal(20, 3, seed=1)}


def reference(op_type, inputs, feeds, outputs="y", **attributes):
    proto = model(node(op_type, inputs, outputs, **attributes), feeds, outputs, opset=25)
    return ReferenceEvaluator(proto).run(None, feeds)


def microsoft(op_type, inputs, outputs="y", **attributes):
    return node(op_type, inputs, outputs, domain="com.microsoft", **attributes)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("feeds", "heads"), [(FLAT, HEADS), (SPLIT, {}), (SPLIT, HEADS)])
def test_attention_is_one_step(feeds, heads, causal):
    predictor = check(node("Attention", "q k v", is_causal=causal, **heads), feeds)
    assert len(steps(predictor, feeds)) == 1


@pytest.mark.parametrize("mask", [normal(5, 7), normal(2, 1, 5, 7) > 1, normal(4, 5, 6) > 0])
def test_masks(mask):
    feeds = SPLIT | {"mask": mask}
    predictor = check(node("Attention", "q k v mask", scale=0.3), feeds, opset=24)
    assert steps(predictor, feeds)[-1].count("BatchMatMul") == 2


@pytest.mark.parametrize("stage", range(4))
def test_past_and_the_stages_of_the_scores(stage):
    outputs = "y all_k all_v scores"
    options = {"is_causal": 1, "softcap": 1.5 * stage, "qk_matmul_output_mode": stage, **HEADS}
    attention = node("Attention", "q k v mask past_k past_v", outputs, **options)
    check(attention, FLAT | PAST | {"mask": normal(5, 8)}, outputs)


@pytest.mark.parametrize(
    "options", [{}, {"is_causal": 1}, {"left_window_size": 1, "right_window_size": 2}]
)
def test_lengths_and_windows(options):
    attention = node("Attention", "q k v - - - lengths", **options)
    check(attention, SPLIT | {"lengths": ints(6, 2)}, opset=25)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(("x", "heads"), [(normal(2, 5, 24), 3), (normal(2, 3, 5, 8), 0)])
def test_rotary_embedding(x, heads, interleaved):
    options = {"interleaved": interleaved, "num_heads": heads, "rotary_embedding_dim": 6}
    feeds = {"x": x, "at": np.arange(10).reshape(2, 5) * 2, **ANGLES}
    check(node("RotaryEmbedding", "x cos sin at", **options), feeds)
    gathered = {"x": x, **{name: table[feeds["at"]] for name, table in ANGLES.items()}}
    check(node("RotaryEmbedding", "x cos sin", **options), gathered)


@pytest.mark.parametrize("x", [FLAT["q"], SPLIT["q"]])
@pytest.mark.parametrize("at", [ints(3), np.arange(3, 8) + ints(0, 0)[:, None]])
def test_microsoft_rotary_embedding(x, at):
    feeds = {"x": x, "at": np.arange(3, 8) + ints(0, 0)[:, None], **ANGLES}
    want = reference("RotaryEmbedding", "x cos sin at", feeds, num_heads=4)
    check(microsoft("RotaryEmbedding", "x at cos sin"), feeds | {"at": at}, want=want)


@pytest.mark.parametrize("as_lengths", [False, True])
def test_microsoft_attention(as_lengths):
    lengths = np.int32([5, 3])
    sees = np.arange(5) < lengths[:, None]
    x, weights = normal(2, 5, 7), {"w": normal(7, 36), "b": normal(36)}
    qkv = dict(zip("qkv", np.split(x @ weights["w"] + weights["b"], 3, -1), strict=True))
    mask = np.broadcast_to(sees[:, None, None], (2, 1, 5, 5))
    want = reference("Attention", "q k v mask", qkv | {"mask": mask}, q_num_heads=2, kv_num_heads=2)
    feeds = {"x": x, "mask": lengths if as_lengths else np.int32(sees)}
    check(microsoft("Attention", "x w b mask", num_heads=2), feeds, "y", weights, want=want)


def test_multi_head_attention():
    outputs = "y all_k all_v"
    feeds = (
        FLAT | PAST | {"q": normal(2, 5, 12, seed=2), "bias": normal(1, 2, 5, 8), "b": normal(36)}
    )
    biased = {name: feeds[name] + b for name, b in zip("qkv", np.split(feeds["b"], 3), strict=True)}
    options = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}
    want = reference("Attention", "q k v bias past_k past_v", feeds | biased, outputs, **options)
    inputs = "q k v b - bias past_k past_v"
    attention = microsoft("MultiHeadAttention", inputs, outputs, num_heads=2, unidirectional=1)
    check(attention, feeds, outputs, want=want)


def test_the_last_unidirectional_query_sees_every_key():
    feeds = FLAT | {"q": normal(2, 3, 12), "mask": np.arange(5) <= ints(0, 1, 4)[:, None]}
    want = reference("Attention", "q k v mask", feeds, q_num_heads=2, kv_num_heads=2)
    attention = microsoft("MultiHeadAttention", "q k v", num_heads=2, unidirectional=1)
    check(attention, feeds, want=want)


@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(packed):
    outputs = "y all_k all_v"
    rotation = {"at": np.arange(3, 8) + ints(0, 0)[:, None], **ANGLES}
    rotated = {
        name: reference("RotaryEmbedding", f"{name} cos sin at", FLAT | rotation, num_heads=heads)[
            0
        ]
        for name, heads in [("q", 4), ("k", 2)]
    }
    options = {"is_causal": 1, "left_window_size": 3, **HEADS}
    want = reference(
        "Attention", "q k v - past_k past_v", FLAT | PAST | rotated, outputs, **options
    )
    qkv = {"q": np.concatenate(list(FLAT.values()), -1)} if packed else FLAT
    feeds = qkv | PAST | ANGLES | {"last": np.int32([7, 7]), "total": np.int32(8)}
    inputs = f"{'q - -' if packed else 'q k v'} past_k past_v last total cos sin"
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 4}
    check(microsoft("GroupQueryAttention", inputs, outputs, **options), feeds, outputs, want=want)


@pytest.mark.parametrize(
    ("attention", "reason"),
    [
        (node("Attention", "q k v - k"), "both past_key and past_value"),
        (node("Attention", "q k v", softmax_precision=11), "float64"),
        (node("Attention", "q k v", q_num_heads=0), "at least 1"),
        (microsoft("MultiHeadAttention", "q", num_heads=2), "packed"),
        (microsoft("Attention", "q k v", num_heads=2, do_rotary=1), "do_rotary"),
    ],
)
def test_refusals(attention, reason):
    with pytest.raises(doppio.Error, match=reason):
        load(model(attention, FLAT))
