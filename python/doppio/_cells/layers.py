"""The cells that have weights. Their blobs' names are Caffe2's, so its checkpoints load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from doppio import _native, brew, core
from doppio._cells.cell import ExtraInputs, RNNCell, States, project
from doppio._graph.blobs import Blob
from doppio.model_helper import ModelHelper


def _constant_param(model: ModelHelper, name: str, size: int, value: float) -> Any:
    return model.create_param(name, [size], ("ConstantFill", {"value": value}))


def step_position(seq_lengths: Any, timestep: Any) -> list[Any]:
    """The last inputs of LSTMUnit and GRUUnit."""
    return [timestep] if seq_lengths is None else [seq_lengths, timestep]


class GatedCell(RNNCell):
    """Multiplies the inputs of all steps by the weights "i2h" before the first step."""

    _GATES = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        """Past a sequence's length the states are held, or with `drop_states` set to 0."""
        super().__init__(initializer=initializer, **kwargs)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.gates_size = self._GATES * hidden_size
        self.forget_bias = float(forget_bias)
        self.memory_optimization = memory_optimization
        self.drop_states = drop_states

    def prepare_input(self, model: ModelHelper, input_blob: Blob) -> Any:
        return project(model, input_blob, self.scope("i2h"), self.input_size, self.gates_size)

    def get_state_names_override(self) -> Sequence[str]:
        return ["hidden_t"]

    def get_output_dim(self) -> int:
        return self.hidden_size

    def get_input_params(self) -> dict[str, str]:
        return {"weights": self.scope("i2h_w"), "biases": self.scope("i2h_b")}


class BasicRNNCell(GatedCell):
    """hidden = activation(input + FC(hidden)), with the activation "tanh" or "relu"."""

    def __init__(self, *args: Any, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if activation not in ("tanh", "relu"):
            raise _native.Error(f"the activation is {activation!r}, but must be 'tanh' or 'relu'")
        self.activation = activation

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        net = model.net
        gates = project(model, states[0], "gates_t", self.hidden_size, self.hidden_size)
        activate = net.Tanh if self.activation == "tanh" else net.Relu
        net.Sum([gates, input_t], gates)
        if seq_lengths is None:
            return [activate(gates, "hidden_t")]

        def where(compare: Any, x: Any, name: str) -> Any:
            flags = compare([seq_lengths, timestep], f"is_{name}", broadcast=1)
            mask = net.Cast(flags, name, to=core.DataType.FLOAT)
            return net.Mul([x, mask], f"hidden_{name}", broadcast=1, axis=1)

        hidden = where(net.GT, activate(gates, "activation_t"), "valid")
        if self.drop_states:
            return [hidden]
        return [net.Add([hidden, where(net.LE, states[0], "invalid")], "hidden_t")]


class LSTMInitializer:
    """Makes the initial states parameters, which start at 0."""

    def __init__(self, hidden_size: int) -> None:
        self.hidden_size = hidden_size

    def create_states(self, model: ModelHelper) -> States:
        names = ("initial_hidden_state", "initial_cell_state")
        return [_constant_param(model, name, self.hidden_size, 0.0) for name in names]


class LSTMCell(GatedCell):
    """Its states are the hidden state and the cell."""

    _GATES = 4
    _PRODUCT = "gates_t"
    _OUTPUTS = ("hidden_state", "cell_state")
    _NORMALIZES = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initializer = self.initializer or LSTMInitializer(self.hidden_size)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: Any,
        seq_lengths: Any,
        states: States,
        timestep: Any,
        extra_inputs: ExtraInputs = None,
    ) -> States:
        hidden, width = states[0], self.hidden_size
        if extra_inputs:
            blobs, widths = zip(*extra_inputs)
            hidden = brew.concat(model, [hidden, *blobs], "gates_concatenated_input_t", axis=2)
            width += sum(widths)
        product = project(model, hidden, self._PRODUCT, width, self.gates_size)
        gates = self._combine(model, product, input_t)
        if self._NORMALIZES:
            gates = brew.layer_norm(model, gates, "gates_t_norm", self.gates_size, axis=-1)[0]
        following: States = model.net.LSTMUnit(
            [*states, gates, *step_position(seq_lengths, timestep)],
            self._OUTPUTS,
            forget_bias=self.forget_bias,
            drop_states=self.drop_states,
            sequence_lengths=seq_lengths is not None,
        )
        return following

    def get_state_names_override(self) -> Sequence[str]:
        return ["hidden_t", "cell_t"]

    def get_recurrent_params(self) -> dict[str, str]:
        product = self.scope(self._PRODUCT)
        return {"weights": f"{product}_w", "biases": f"{product}_b"}

    def _combine(self, model: ModelHelper, product: Any, input_t: Any) -> Any:
        return model.net.Sum([product, input_t], product)


class LayerNormLSTMCell(LSTMCell):
    """Normalises the four gates together."""

    _OUTPUTS = ("hidden_t", "cell_t")
    _NORMALIZES = True


class MILSTMCell(LSTMCell):
    """Multiplicative integration of the two products: (alpha x + beta1) h + beta2 x + b."""

    _PRODUCT = "prev_t"
    _OUTPUTS = ("hidden_t_intermediate", "cell_t")

    def _combine(self, model: ModelHelper, product: Any, input_t: Any) -> Any:
        alpha, beta1, beta2, b = (
            _constant_param(model, name, self.gates_size, value)
            for name, value in (("alpha", 1.0), ("beta1", 1.0), ("beta2", 1.0), ("b", 0.0))
        )
        net = model.net
        factor = net.ElementwiseLinear([input_t, alpha, beta1], "factor_t", axis=2)
        term = net.ElementwiseLinear([input_t, beta2, b], "term_t", axis=2)
        return net.Sum([net.Mul([factor, product], "scaled_t"), term], "gates_t")


class LayerNormMILSTMCell(MILSTMCell):
    """Normalises the four gates together."""

    _NORMALIZES = True
