"""A training step of a stacked LSTM: forward, all gradients from a given dY, and plain SGD."""

from __future__ import annotations

from typing import Any

import numpy as np

LAYERS, WIDTH, STEPS, BATCH = 2, 256, 50, 32
RATE = 1e-4

# Each layer has weights and biases for its input and its hidden state, listed as in PyTorch.
SHAPES: dict[str, tuple[int, ...]] = {
    "X": (STEPS, BATCH, WIDTH),
    "dY": (STEPS, BATCH, WIDTH),
    **{
        f"layer_{layer}/{source}_{kind}": (4 * WIDTH, WIDTH) if kind == "w" else (4 * WIDTH,)
        for layer in range(LAYERS)
        for kind in ("w", "b")
        for source in ("i2h", "gates_t")
    },
}
# The contenders must agree on the gradient of this, beside Y and dX.
CHECKED = "layer_0/gates_t_w"


def parameters(inputs: dict[str, Any]) -> dict[str, Any]:
    """Their first values. The gates are in Caffe2's order: input, forget, output, candidate."""
    return {name: inputs[name] / (2 * WIDTH**0.5) for name in SHAPES if name not in ("X", "dY")}


def swap_last_gates(array: Any) -> Any:
    """From Caffe2's order to PyTorch's, and back."""
    return array.reshape(4, WIDTH, -1)[[0, 1, 3, 2]].reshape(array.shape)


def training_net(
    model_helper: Any, rnn_cell: Any, workspace: Any, inputs: dict[str, Any]
) -> tuple[Any, list[Any]]:
    """Feeds the blobs, and returns the net and the results to compare."""
    model = model_helper.ModelHelper(name="lstm")
    x, lengths, *_ = model.net.AddExternalInputs("X", "lengths", "seed", "one", "rate")
    states = [model.net.AddExternalInput(f"state{i}") for i in range(2 * LAYERS)]
    y, *_ = rnn_cell.LSTM(model, x, lengths, states, WIDTH, [WIDTH] * LAYERS, scope="lstm")
    gradients = model.net.AddGradientOperators({y: "seed"})

    blobs = {"X": inputs["X"], "seed": inputs["dY"], "lengths": np.full(BATCH, STEPS, np.int32)}
    blobs |= {str(state): np.zeros((1, BATCH, WIDTH), np.float32) for state in states}
    blobs |= {"one": np.ones(1, np.float32), "rate": np.full(1, -RATE, np.float32)}
    for name, array in parameters(inputs).items():
        blob = "lstm/" + name.replace("layer_0/i2h", "i2h")  # It comes before the step net.
        blobs[blob] = array
        model.net.WeightedSum([blob, "one", gradients[blob], "rate"], blob)
    for name, array in blobs.items():
        workspace.FeedBlob(name, array)
    return model.net, [y, gradients["X"], gradients[f"lstm/{CHECKED}"]]
