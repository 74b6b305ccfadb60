"""LSTM, GRU and RNN. tests/operators/recurrent_test.cc has what onnx's reference lacks."""

import numpy as np
import pytest
from models import check, load, model, node, normal

import doppio


def weights(gates, directions, units=5, features=3):
    return {
        "w": normal(directions, gates * units, features),
        "r": normal(directions, gates * units, units) / 3,
        "b": normal(directions, 2 * gates * units),
    }


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_layers(op, gates, attributes, direction):
    directions = 2 if direction == "bidirectional" else 1
    layer = node(op, "x w r b - h", "y last", hidden_size=5, direction=direction, **attributes)
    feeds = {"x": normal(4, 2, 3), "h": normal(directions, 2, 5)}
    check(layer, feeds, "y last", weights(gates, directions))


def test_inputs_and_outputs_may_be_left_out():
    feeds = {"x": normal(4, 2, 3), "c": normal(1, 2, 5)}
    check(node("LSTM", "x w r - - - c", "- y", hidden_size=5), feeds, weights=weights(4, 1))


@pytest.mark.parametrize(
    ("name", "parameters", "function"),
    [
        ("Relu", [], lambda x: np.maximum(x, 0)),
        ("Affine", [2.0, 3.0], lambda x: 2 * x + 3),
        ("LeakyRelu", [], lambda x: np.maximum(x, x / 100)),
        ("ThresholdedRelu", [0.5], lambda x: x * (x > 0.5)),
        ("ScaledTanh", [2.0, 3.0], lambda x: 2 * np.tanh(3 * x)),
        ("HardSigmoid", [], lambda x: np.clip(x / 5 + 0.5, 0, 1)),
        ("Elu", [2.0], lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
        ("Softsign", [], lambda x: x / (1 + np.abs(x))),
        ("Softplus", [], lambda x: np.logaddexp(x, 0)),
    ],
)
def test_activations(name, parameters, function):
    given = zip(["activation_alpha", "activation_beta"], parameters, strict=False)
    layer = node("RNN", "x w r", activations=[name], clip=3.0, **{key: [v] for key, v in given})
    x, constants = 2 * normal(1, 7, 3), weights(1, 1)
    want = function(np.clip(x @ constants["w"][0].T, -3, 3))[None]
    check(layer, {"x": x}, weights=constants, want=[want])


def test_an_unknown_activation_is_refused():
    feeds = {"x": normal(1, 1, 3)}
    proto = model(node("RNN", "x w r", activations=["Gelu"]), feeds, weights=weights(1, 1))
    with pytest.raises(doppio.Error, match="no activation Gelu"):
        load(proto).run(feeds)
