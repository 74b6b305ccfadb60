"""From the source's tokens to its states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from doppio import core, rnn_cell
from doppio._graph.blobs import Blob
from doppio.model_helper import ModelHelper

STATES = ("hidden", "cell")


def within(scope: str | None, name: str) -> str:
    return f"{scope}/{name}" if scope else name


def get_layer_scope(scope: str | None, layer_type: str, i: int) -> str:
    return within(scope, f"{layer_type}/layer{i}")


def zeros(model: ModelHelper, name: str, size: int) -> Any:
    return model.param_init_net.ConstantFill([], name, shape=[size], value=0.0)


def lstm_cell(
    sizes: tuple[int, int],
    keep_prob: float | None,
    forward_only: bool,
    name: str | None,
    dropout_name: str,
) -> rnn_cell.RNNCell:
    cell = rnn_cell.LSTMCell(*sizes, 0.0, False, name=name, forward_only=forward_only)
    if keep_prob is None:
        return cell
    return rnn_cell.DropoutCell(
        cell, 1 - keep_prob, is_test=False, name=dropout_name, forward_only=forward_only
    )


def build_embeddings(
    model: ModelHelper, vocab_size: int, embedding_size: int, name: str, freeze_embeddings: bool
) -> Any:
    table = model.param_init_net.GaussianFill([], name, shape=[vocab_size, embedding_size], std=0.1)
    if not freeze_embeddings:
        model.params.append(table)
    return table


def rnn_unidirectional_layer(
    model: ModelHelper,
    inputs: Blob,
    input_lengths: Blob,
    input_size: int,
    num_units: int,
    dropout_keep_prob: float | None,
    forward_only: bool,
    return_sequence_output: bool,
    return_final_state: bool,
    scope: str | None = None,
) -> tuple[Any, Any, Any]:
    """Returns the outputs, the last hidden state and the last cell. The flags say which train."""
    initial = [zeros(model, within(scope, f"initial_{s}_state"), num_units) for s in STATES]
    names = within(scope, "lstm"), within(scope, "dropout")
    cell = lstm_cell((input_size, num_units), dropout_keep_prob, forward_only, *names)
    trained = ([0] if return_sequence_output else []) + ([1, 3] if return_final_state else [])
    outputs, states = cell.apply_over_sequence(model, inputs, input_lengths, initial, trained)
    return outputs, states[1], states[3]


def rnn_bidirectional_layer(
    model: ModelHelper,
    inputs: Blob,
    input_lengths: Blob,
    input_size: int,
    num_units: int,
    dropout_keep_prob: float | None,
    forward_only: bool,
    return_sequence_output: bool,
    return_final_state: bool,
    scope: str | None = None,
) -> tuple[Any, ...]:
    """Joins the results of both directions. Those that the flags do not ask for are None."""
    net = model.net
    wanted = return_sequence_output, return_final_state
    args = input_lengths, input_size, num_units, dropout_keep_prob, forward_only, *wanted

    def reverse(x: Blob, name: str) -> Any:
        return net.ReversePackedSegs([x, input_lengths], within(scope, name))

    ahead = rnn_unidirectional_layer(model, inputs, *args, within(scope, "fw"))
    backwards = reverse(inputs, "reversed_inputs")
    outputs, *states = rnn_unidirectional_layer(model, backwards, *args, within(scope, "bw"))
    pairs = zip(ahead, [reverse(outputs, "outputs_bw"), *states])
    names = [within(scope, name) for name in ("outputs", "final_hidden_state", "final_cell_state")]
    return tuple(
        net.Concat(pair, [name, f"{name}_dim"], axis=2)[0] if asked else None
        for pair, name, asked in zip(pairs, names, (*wanted, return_final_state))
    )


def build_embedding_encoder(
    model: ModelHelper,
    encoder_params: Mapping[str, Any],
    num_decoder_layers: int,
    inputs: Blob,
    input_lengths: Blob,
    vocab_size: int,
    embeddings: Blob,
    embedding_size: int,
    use_attention: bool,
    num_gpus: int = 0,
    forward_only: bool = False,
    scope: str | None = None,
) -> tuple[Any, None, list[Any], list[Any], list[int]]:
    """Returns the outputs, None, and for each layer its last hidden state, last cell and width."""
    x = embed(model, embeddings, inputs, scope, "embedded_encoder_inputs")
    configs = encoder_params["encoder_layer_configs"]
    hiddens, cells, widths = [], [], [embedding_size]
    for i, config in enumerate(configs):
        both_ways = i == 0 and encoder_params.get("use_bidirectional_encoder", False)
        units = int(config["num_units"])
        x, hidden, cell = (rnn_bidirectional_layer if both_ways else rnn_unidirectional_layer)(
            model,
            x,
            input_lengths,
            widths[-1],
            units,
            config.get("dropout_keep_prob"),
            forward_only,
            return_sequence_output=use_attention or i + 1 < len(configs),
            return_final_state=len(configs) - i <= num_decoder_layers,
            scope=get_layer_scope(scope, "encoder", i),
        )
        hiddens.append(hidden)
        cells.append(cell)
        widths.append(2 * units if both_ways else units)
    return x, None, hiddens, cells, widths[1:]


def embed(model: ModelHelper, table: Blob, tokens: Blob, scope: str | None, name: str) -> Any:
    with core.NameScope(scope or ""):
        return model.net.Gather([table, tokens], name)
