"""Recurrent layers, as in caffe2.python.rnn_cell. Sequences are [steps, sequences, features].

The options that trade time for memory, such as `memory_optimization`, have no effect.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from doppio import _native, workspace
from doppio._cells.cell import RNNCell, States, UnrolledCell
from doppio._cells.decoders import AttentionCell, LSTMWithAttentionCell, MILSTMWithAttentionCell
from doppio._cells.layers import (
    BasicRNNCell,
    LayerNormLSTMCell,
    LayerNormMILSTMCell,
    LSTMCell,
    LSTMInitializer,
    MILSTMCell,
)
from doppio._cells.stacks import DropoutCell, MultiRNNCell, MultiRNNCellInitializer
from doppio._graph.blobs import Blob
from doppio.attention import AttentionType
from doppio.model_helper import ModelHelper

__all__ = [
    "LSTM",
    "MILSTM",
    "AttentionCell",
    "AttentionType",
    "BasicRNN",
    "BasicRNNCell",
    "DropoutCell",
    "GetLSTMParamNames",
    "InitFromLSTMParams",
    "LSTMCell",
    "LSTMInitializer",
    "LSTMWithAttention",
    "LSTMWithAttentionCell",
    "LayerNormLSTM",
    "LayerNormLSTMCell",
    "LayerNormMILSTM",
    "LayerNormMILSTMCell",
    "MILSTMCell",
    "MILSTMWithAttentionCell",
    "MultiRNNCell",
    "MultiRNNCellInitializer",
    "RNNCell",
    "UnrolledCell",
    "cudnn_LSTM",
    "layered_LSTM",
]


def _LSTM(
    cell_class: Any,
    model: ModelHelper,
    input_blob: Blob,
    seq_lengths: Blob | None,
    initial_states: States | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str | None = None,
    outputs_with_grads: Iterable[int] = (0,),
    return_params: bool = False,
    memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
    drop_states: bool = False,
    return_last_layer_only: bool = True,
    static_rnn_unroll_size: int | None = None,
    **cell_kwargs: Any,
) -> tuple[Any, ...]:
    """Adds a layer for each of `dim_out`. Returns for each state all its values, then its last.

    `outputs_with_grads` counts among the last layer's results.
    """
    widths = list(dim_out) if isinstance(dim_out, Sequence) else [dim_out]
    stacked = len(widths) > 1
    if return_params and stacked:
        raise _native.Error("return_params is only for a single layer")
    layers = [
        cell_class(
            input_size=input_size,
            hidden_size=hidden_size,
            forget_bias=forget_bias,
            memory_optimization=memory_optimization,
            drop_states=drop_states,
            name=None if stacked else scope,
            forward_only=forward_only,
            **cell_kwargs,
        )
        for input_size, hidden_size in zip([dim_in, *widths], widths)
    ]
    cell = MultiRNNCell(layers, name=scope, forward_only=forward_only) if stacked else layers[0]
    if static_rnn_unroll_size is not None:
        cell = UnrolledCell(cell, static_rnn_unroll_size)
    below = sum(2 * len(layer.get_state_names()) for layer in layers[:-1])
    _, results = cell.apply_over_sequence(
        model, input_blob, seq_lengths, initial_states, [below + i for i in outputs_with_grads]
    )
    results = tuple(results[below if return_last_layer_only else 0 :])
    if not return_params:
        return results
    only = layers[0]
    return *results, {"input": only.get_input_params(), "recurrent": only.get_recurrent_params()}


LSTM = partial(_LSTM, LSTMCell)
MILSTM = partial(_LSTM, MILSTMCell)
LayerNormLSTM = partial(_LSTM, LayerNormLSTMCell)
LayerNormMILSTM = partial(_LSTM, LayerNormMILSTMCell)
BasicRNN = partial(_LSTM, BasicRNNCell)


def layered_LSTM(
    model: ModelHelper,
    input_blob: Blob,
    seq_lengths: Blob | None,
    initial_states: States | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str,
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """One LSTM after another. Each starts from the last states of the one before."""
    for i, width in enumerate(dim_out if isinstance(dim_out, Sequence) else [dim_out]):
        name = f"{scope}_layer_{i}" if i else scope
        results = LSTM(
            model, input_blob, seq_lengths, initial_states, dim_in, width, name, *args, **kwargs
        )
        input_blob, dim_in, initial_states = results[0], width, results[1:4:2]
    return results


def LSTMWithAttention(
    model: ModelHelper,
    decoder_inputs: Blob,
    decoder_input_lengths: Blob | None,
    initial_decoder_hidden_state: Blob,
    initial_decoder_cell_state: Blob,
    initial_attention_weighted_encoder_context: Blob,
    encoder_output_dim: int,
    encoder_outputs: Blob,
    encoder_lengths: Blob | None,
    decoder_input_dim: int,
    decoder_state_dim: int,
    scope: str,
    attention_type: int = AttentionType.Regular,
    outputs_with_grads: Iterable[int] = (0, 4),
    weighted_encoder_outputs: Blob | None = None,
    lstm_memory_optimization: bool = False,
    attention_memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
) -> States:
    """As LSTM, with the context as a third state, and for SoftCoverage the coverage too."""
    cell = LSTMWithAttentionCell(
        encoder_output_dim,
        encoder_outputs,
        encoder_lengths,
        decoder_input_dim,
        decoder_state_dim,
        scope,
        attention_type,
        weighted_encoder_outputs,
        forget_bias,
        lstm_memory_optimization,
        attention_memory_optimization,
        forward_only,
    )
    states = [
        initial_decoder_hidden_state,
        initial_decoder_cell_state,
        initial_attention_weighted_encoder_context,
    ]
    if attention_type == AttentionType.SoftCoverage:
        states.append(cell.build_initial_coverage(model))
    return cell.apply_over_sequence(
        model, decoder_inputs, decoder_input_lengths, states, outputs_with_grads
    )[1]


def GetLSTMParamNames() -> dict[str, list[str]]:
    """The names of the gates' parameters, in the order in which an LSTM joins them."""
    gates = ("input_gate", "forget_gate", "output_gate", "cell")
    return {"weights": [f"{gate}_w" for gate in gates], "biases": [f"{gate}_b" for gate in gates]}


def InitFromLSTMParams(
    lstm_pblobs: Mapping[str, Mapping[str, Blob]], param_values: Mapping[str, Mapping[str, Any]]
) -> None:
    """Overwrites the parameters that `return_params` has named, in the workspace.

    `param_values` maps "input" and "recurrent" to arrays with the names of GetLSTMParamNames.
    """
    for product, values in param_values.items():
        for kind, names in GetLSTMParamNames().items():
            blob = lstm_pblobs[product][kind]
            joined = np.concatenate([np.ravel(values[name]) for name in names], dtype=np.float32)
            workspace.FeedBlob(blob, joined.reshape(workspace.FetchBlob(blob).shape))


def cudnn_LSTM(*args: Any, **kwargs: Any) -> NoReturn:
    """Refused, since its weights are one blob in cuDNN's private layout."""
    raise _native.Error(
        "cudnn_LSTM is not implemented; use rnn_cell.LSTM, to which InitFromLSTMParams can give "
        "the weights that Caffe2 extracts from it"
    )
