"""The domains doppio and com.microsoft."""

import math

import numpy as np
import pytest
from models import check, load, model, node, normal

import doppio
from doppio import functional

X, SKIP = normal(2, 5, 8), normal(2, 5, 8, seed=1)
VECTORS = {name: normal(8, seed=seed) for seed, name in enumerate(["gamma", "beta", "bias"])}
GAMMA, BETA, BIAS = VECTORS.values()


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        ("Sparsemax", [X], {"axis": 1}),
        ("Entmax15", [X], {}),
        ("EntmaxBisect", [X], {"alpha": 1.25, "n_iter": 30}),
        ("EntmaxBisect", [X, 1.2 + abs(normal(5, 1))], {}),
        ("NormmaxBisect", [X], {"alpha": 3.0}),
        ("BudgetBisect", [X], {"budget": 2.5}),
        ("Attention", [X[None], SKIP[None], -X[None]], {"alpha": 2.0, "causal": 1, "scale": 0.5}),
        ("Attention", [X[None], X[None], SKIP[None], normal(5, 5), np.float32([1.5, 2])], {}),
    ],
)
def test_our_own_operators(op_type, inputs, arguments):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    want = getattr(functional, op_type)(*inputs, **arguments)
    check(node(op_type, " ".join(feeds), domain="doppio", **arguments), feeds, want=[want])


def contrib(op_type, inputs, outputs="y", **attributes):
    return node(op_type, inputs, outputs, domain="com.microsoft", **attributes)


def rms_norm(x, epsilon=1e-12):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * GAMMA


def layer_norm(x, epsilon=1e-12):
    return rms_norm(x - x.mean(-1, keepdims=True), epsilon)


def gelu(x):
    return x * (1 + np.vectorize(math.erf, "f")(x / math.sqrt(2))) / 2


def fast_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


SUM = X + SKIP + BIAS


@pytest.mark.parametrize(
    ("one", "want"),
    [
        (
            contrib("SkipLayerNormalization", "x skip gamma beta bias", "y - - sum", epsilon=0.1),
            [layer_norm(SUM, 0.1) + BETA, SUM],
        ),
        (contrib("SkipLayerNormalization", "x skip gamma"), [layer_norm(X + SKIP)]),
        (
            contrib("SkipSimplifiedLayerNormalization", "x skip gamma bias", "y - - sum"),
            [rms_norm(SUM), SUM],
        ),
        (node("SimplifiedLayerNormalization", "x gamma", epsilon=0.1), [rms_norm(X, 0.1)]),
        (contrib("Gelu", "x"), [gelu(X)]),
        (contrib("BiasGelu", "x bias"), [gelu(X + BIAS)]),
        (contrib("FastGelu", "x bias"), [fast_gelu(X + BIAS)]),
        (contrib("QuickGelu", "x"), [X / (1 + np.exp(-1.702 * X))]),
        (contrib("FusedMatMul", "x skip", transB=1, alpha=0.5), [X @ SKIP.swapaxes(1, 2) / 2]),
        (contrib("FusedMatMul", "x skip", transA=1), [X.swapaxes(1, 2) @ SKIP]),
    ],
)
def test_fused_operators_are_taken_apart(one, want):
    check(one, {"x": X, "skip": SKIP}, " ".join(one.output), VECTORS, want=want)


@pytest.mark.parametrize("full", [False, True])
def test_embed_layer_normalization(full):
    tables = {"words": normal(9, 8), "places": normal(6, 8), "parts": normal(2, 8)}
    ids = np.int32([[1, 8, 0, 3], [2, 2, 5, 0]])
    feeds = {"ids": ids}
    inputs, total, lengths = "ids - words places - gamma beta", tables["places"][:4], [0, 0]
    if full:
        feeds |= {"types": ids % 2, "mask": np.int32([[1, 1, 1, 1], [1, 1, 0, 0]]), "at": ids % 6}
        inputs = "ids types words places parts gamma beta mask at"
        total, lengths = tables["places"][ids % 6] + tables["parts"][ids % 2], [4, 2]
    total = total + tables["words"][ids]
    want = [layer_norm(total) + BETA, np.int32(lengths), total]
    embed = contrib("EmbedLayerNormalization", inputs, "y lengths sum")
    check(embed, feeds, "y lengths sum", VECTORS | tables, want=want)


@pytest.mark.parametrize(
    ("one", "message"),
    [
        (node("Sparsemax", "x", domain="doppio", alpha=1.5), "alpha"),
        (contrib("FusedMatMul", "x x", transBatchA=1), "transBatchA"),
        (contrib("SkipLayerNormalization", "x x x", "y mean"), "output 1 is not supported"),
    ],
)
def test_refusals(one, message):
    with pytest.raises(doppio.Error, match=message):
        load(model(one, {"x": X}))
