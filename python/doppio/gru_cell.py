"""The gated recurrent unit, as in caffe2.python.gru_cell."""

from __future__ import annotations

from functools import partial
from typing import Any

from doppio import brew
from doppio._cells.cell import States, project
from doppio._cells.layers import GatedCell, step_position
from doppio.model_helper import ModelHelper
from doppio.rnn_cell import _LSTM

__all__ = ["GRU", "GRUCell"]


class GRUCell(GatedCell):
    """`linear_before_reset` applies the reset gate after the product, as PyTorch does."""

    _GATES = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        linear_before_reset: bool = False,
        **kwargs: Any,
    ) -> None:
        """As in Caffe2, `forget_bias` has no effect."""
        super().__init__(
            input_size, hidden_size, forget_bias, memory_optimization, drop_states, **kwargs
        )
        self.linear_before_reset = linear_before_reset

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        net, hidden = model.net, states[0]
        product = partial(project, model, dim_in=self.hidden_size, dim_out=self.hidden_size)
        parts = net.Split(input_t, ["input_t_reset", "input_t_update", "input_t_output"], axis=2)
        gates = [
            net.Sum([product(hidden, name), part], name)
            for name, part in zip(("reset_gate_t", "update_gate_t"), parts)
        ]
        reset = net.Sigmoid(gates[0], "reset_t")
        if self.linear_before_reset:
            candidate = net.Mul([reset, product(hidden, "output_gate_t")], "reset_product_t")
        else:
            candidate = product(net.Mul([reset, hidden], "reset_hidden_t"), "output_gate_t")
        gates.append(net.Sum([candidate, parts[2]], "candidate_t"))
        joined = brew.concat(model, gates, "gates_t", axis=2)
        following = net.GRUUnit(
            [hidden, joined, *step_position(seq_lengths, timestep)],
            "hidden_t",
            drop_states=self.drop_states,
            sequence_lengths=seq_lengths is not None,
        )
        return [following]


GRU = partial(_LSTM, GRUCell)
