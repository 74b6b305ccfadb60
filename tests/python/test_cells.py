"""The recurrent layers against NumPy. The parameters' names in the references are Caffe2's."""

import numpy as np
import pytest

import doppio
from doppio import core, gru_cell, recurrent, rnn_cell, workspace
from doppio.attention import AttentionType
from doppio.model_helper import ModelHelper

STEPS, BATCH, WIDTH = 4, 3, 5
LENGTHS, SOURCE_LENGTHS = np.int32([4, 1, 3]), np.int32([2, 6, 5])
SHAPES = {"x": (STEPS, BATCH, WIDTH), "source": (6, BATCH, WIDTH)}
SHAPES |= {f"state{i}": (1, BATCH, WIDTH) for i in range(6)}


def states(count):
    return [f"state{i}" for i in range(count)]


def check(model, output, reference):
    """Compares the output, and its derivative along a random direction in each input."""
    random = np.random.default_rng(0)
    gradients = model.AddGradientOperators({output: "seed"})
    workspace.RunNetOnce(model.param_init_net)
    shapes = {name: shape for name, shape in SHAPES.items() if model.net.BlobIsDefined(name)}
    shapes |= {str(p): workspace.FetchBlob(p).shape for p in model.GetAllParams()}
    blobs = {name: random.uniform(-1, 1, shape) for name, shape in shapes.items()}
    expected = reference(blobs)
    seed = random.uniform(-1, 1, expected.shape)
    for name, value in (blobs | {"seed": seed}).items():
        workspace.FeedBlob(name, np.float32(value))
    workspace.FeedBlob("lengths", LENGTHS)
    workspace.FeedBlob("source_lengths", SOURCE_LENGTHS)
    workspace.RunNetOnce(model.net)
    np.testing.assert_allclose(workspace.FetchBlob(output), expected, atol=2e-5)
    for name, value in blobs.items():
        step = random.uniform(-1, 1, value.shape)
        above, below = (reference(blobs | {name: value + h * step}) for h in (1e-6, -1e-6))
        slope = (workspace.FetchBlob(gradients[name]) * step).sum()
        assert slope == pytest.approx(((above - below) * seed).sum() / 2e-6, 1e-3, 1e-4), name


def fc(blobs, name, x):
    return x @ blobs[f"{name}_w"].T + blobs[f"{name}_b"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def scan(blobs, count, step):
    """`step(x, live, *states)` returns an output and the next states."""
    carried, outputs = [blobs[name][0] for name in states(count)], []
    for t, x in enumerate(blobs["x"]):
        output, *carried = step(x, (t < LENGTHS)[:, None], *carried)
        outputs.append(output)
    return np.stack(outputs)


def lstm_unit(gates, live, hidden, cell, forget_bias=0):
    i, f, o, g = np.split(gates, 4, axis=1)
    new = sigmoid(f + forget_bias) * cell + sigmoid(i) * np.tanh(g)
    return np.where(live, sigmoid(o) * np.tanh(new), hidden), np.where(live, new, cell)


@pytest.mark.parametrize("unroll", [None, STEPS])
@pytest.mark.parametrize("kind", ["LSTM", "MILSTM", "LayerNormLSTM", "LayerNormMILSTM"])
def test_lstm(kind, unroll):
    model = ModelHelper()
    options = {"scope": "r", "forget_bias": 0.5, "static_rnn_unroll_size": unroll}
    results = getattr(rnn_cell, kind)(model, "x", "lengths", states(2), WIDTH, WIDTH, **options)

    def reference(b):
        def step(x, live, hidden, cell):
            x = fc(b, "r/i2h", x)
            if "MI" in kind:
                gates = (b["r/alpha"] * x + b["r/beta1"]) * fc(b, "r/prev_t", hidden)
                gates += b["r/beta2"] * x + b["r/b"]
            else:
                gates = x + fc(b, "r/gates_t", hidden)
            if "Norm" in kind:
                gates = (gates - gates.mean(1)[:, None]) / np.sqrt(gates.var(1)[:, None] + 1e-4)
                gates = gates * b["r/gates_t_norm_scale"] + b["r/gates_t_norm_bias"]
            hidden, cell = lstm_unit(gates, live, hidden, cell, 0.5)
            return hidden, hidden, cell

        return scan(b, 2, step)

    check(model, results[0], reference)


@pytest.mark.parametrize("late_reset", [False, True])
def test_two_layers_of_gru(late_reset):
    model = ModelHelper()
    outputs, _ = gru_cell.GRU(
        model, "x", "lengths", states(2), WIDTH, [WIDTH] * 2, "r", linear_before_reset=late_reset
    )

    def reference(b):
        def layer(i, x, live, h):
            r, u, c = np.split(x, 3, axis=1)
            r = sigmoid(r + fc(b, f"r/layer_{i}/reset_gate_t", h))
            u = sigmoid(u + fc(b, f"r/layer_{i}/update_gate_t", h))
            name = f"r/layer_{i}/output_gate_t"
            c = c + (r * fc(b, name, h) if late_reset else fc(b, name, r * h))
            return np.where(live, u * h + (1 - u) * np.tanh(c), h)

        def step(x, live, lower, upper):
            lower = layer(0, fc(b, "r/i2h", x), live, lower)
            upper = layer(1, fc(b, "r/layer_1/i2h", lower), live, upper)
            return upper, lower, upper

        return scan(b, 2, step)

    check(model, outputs, reference)


@pytest.mark.parametrize(
    ("lengths", "drop"), [(None, False), ("lengths", False), ("lengths", True)]
)
def test_basic_rnn(lengths, drop):
    model = ModelHelper()
    outputs, _ = rnn_cell.BasicRNN(
        model, "x", lengths, states(1), WIDTH, WIDTH, "r", activation="tanh", drop_states=drop
    )

    def reference(b):
        def step(x, live, hidden):
            new = np.tanh(fc(b, "r/i2h", x) + fc(b, "r/gates_t", hidden))
            return [np.where(live | (lengths is None), new, 0 if drop else hidden)] * 2

        return scan(b, 1, step)

    check(model, outputs, reference)


def test_residual_layers():
    model = ModelHelper()
    cells = [rnn_cell.LSTMCell(WIDTH, WIDTH, 0, False) for _ in range(3)]
    cells = [rnn_cell.DropoutCell(cell, 0.5, is_test=True) for cell in cells]
    stack = rnn_cell.MultiRNNCell(cells, residual_output_layers=[1, 2], name="r")
    trained = [2 * i for i in stack.output_indices]
    outputs, _ = stack.apply_over_sequence(model, "x", "lengths", states(6), trained)

    def reference(b):
        def step(x, live, *carried):
            following = []
            for i, name in enumerate(["r/i2h", "r/layer_1/i2h", "r/layer_2/i2h"]):
                gates = fc(b, name, x) + fc(b, f"r/layer_{i}/gates_t", carried[2 * i])
                following += lstm_unit(gates, live, *carried[2 * i : 2 * i + 2])
                x = following[-2] + (x if i else 0)
            return x, *following

        return scan(b, 6, step)

    check(model, outputs, reference)


@pytest.mark.parametrize("kind", AttentionType)
def test_attention(kind):
    model = ModelHelper()
    encoder = WIDTH, "source", "source_lengths"
    results = rnn_cell.LSTMWithAttention(
        model, "x", "lengths", *states(3), *encoder, WIDTH, WIDTH, "r", kind, outputs_with_grads=[4]
    )

    def reference(b):
        source, coverage = b["source"], np.zeros((6, BATCH, 1))

        def score(hidden, context):
            if kind == AttentionType.Dot:
                return (source * hidden).sum(2, keepdims=True)
            total = fc(b, "r/weighted_encoder_outputs", source)
            total += fc(b, "r/weighted_decoder_hidden_state", hidden)
            if kind == AttentionType.Recurrent:
                total += fc(b, "r/weighted_prev_attention_context", context)
            if kind == AttentionType.SoftCoverage:
                total += fc(b, "r/coverage_weights", source) * coverage
            return fc(b, "r/attention_logits", np.tanh(total))

        def step(x, live, hidden, cell, context):
            gates = fc(b, "r/decoder/gates_t", np.hstack([hidden, context]))
            hidden, cell = lstm_unit(gates + fc(b, "r/decoder/i2h", x), live, hidden, cell)
            weights = np.exp(score(hidden, context))
            weights[np.arange(6)[:, None] >= SOURCE_LENGTHS] = 0
            weights /= weights.sum(0)
            coverage[...] += weights
            context = (weights * source).sum(0)
            return context, hidden, cell, context

        return scan(b, 3, step)

    check(model, results[4], reference)


def test_a_step_net_of_ones_own():
    model, step = ModelHelper(), core.Net("step")
    step.Add([step.Mul(["previous", "state1"], "kept"), "input"], "total")
    outputs, _ = recurrent.recurrent_net(
        model.net, step, [("input", "x")], [("previous", "state0")], {"previous": "total"}
    )
    check(model, outputs, lambda b: scan(b, 1, lambda x, _, s: [s * b["state1"][0] + x] * 2))


def test_initial_states_are_parameters_by_default():
    model = ModelHelper()
    with core.NameScope("outer"):
        rnn_cell.layered_LSTM(model, "x", None, None, 2, [3, 3], "r")
    layer = ["i2h_w", "i2h_b", "gates_t_w", "gates_t_b"]
    first = [f"outer/r/{name}" for name in ["initial_hidden_state", "initial_cell_state", *layer]]
    assert model.params == first + [f"outer/r_layer_1/{name}" for name in layer]


def test_gates_are_joined_in_order():
    model = ModelHelper()
    *_, blobs = rnn_cell.LSTM(model, "x", None, None, 1, 1, "r", return_params=True)
    workspace.RunNetOnce(model.param_init_net)
    gates = {"input_gate": 1, "forget_gate": 2, "output_gate": 3, "cell": 4}
    values = {f"{gate}_{end}": np.float64([i]) for gate, i in gates.items() for end in "wb"}
    rnn_cell.InitFromLSTMParams(blobs, {"recurrent": values})
    assert workspace.FetchBlob("r/gates_t_w").tolist() == [[1], [2], [3], [4]]


def test_refusals():
    with pytest.raises(doppio.Error, match=r"use rnn_cell\.LSTM"):
        rnn_cell.cudnn_LSTM(ModelHelper(), "x", states(2), 1, 1, "r")
    with pytest.raises(doppio.Error, match="1 initial states were given for r/hidden_t, r/cell_t"):
        rnn_cell.LSTM(ModelHelper(), "x", None, states(1), 1, 1, "r")
    with pytest.raises(doppio.Error, match="needs initial_states"):
        gru_cell.GRU(ModelHelper(), "x", None, None, 1, 1, "r")
