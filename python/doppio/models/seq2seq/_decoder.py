"""From the source's states and the target's tokens so far to the scores of the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from doppio import _native, brew, rnn_cell
from doppio._cells.cell import States, project
from doppio._graph.blobs import Blob
from doppio.attention import AttentionType
from doppio.model_helper import ModelHelper
from doppio.models.seq2seq._encoder import STATES, embed, get_layer_scope, lstm_cell, within, zeros

_ATTENTION = {
    "regular": AttentionType.Regular,
    "recurrent": AttentionType.Recurrent,
    "dot": AttentionType.Dot,
}


class LSTMWithAttentionDecoder:
    """Layers of cells, with the attention "none", "regular", "recurrent" or "dot"."""

    def __init__(
        self,
        encoder_outputs: Blob,
        encoder_output_dim: int,
        encoder_lengths: Blob | None,
        vocab_size: int,
        attention_type: str,
        embedding_size: int,
        decoder_num_units: int,
        decoder_cells: Sequence[rnn_cell.RNNCell],
        residual_output_layers: Sequence[int] | None = None,
        name: str | None = None,
        weighted_encoder_outputs: Blob | None = None,
    ) -> None:
        layers = rnn_cell.MultiRNNCell(
            decoder_cells, residual_output_layers, name=within(name, "decoder")
        )
        self.name = name
        self.cell: Any = layers
        self.output_indices = list(layers.output_indices)
        self.decoder_output_dim = decoder_num_units
        self.use_attention = attention_type != "none"
        if not self.use_attention:
            return
        if attention_type not in _ATTENTION:
            raise _native.Error(f"the attention {attention_type!r} is none of {list(_ATTENTION)}")
        self.cell = rnn_cell.AttentionCell(
            encoder_output_dim,
            encoder_outputs,
            encoder_lengths,
            layers,
            decoder_num_units,
            _ATTENTION[attention_type],
            weighted_encoder_outputs,
            attention_memory_optimization=False,
            name=within(name, "attention_decoder"),
        )
        self.output_indices.append(len(layers.get_state_names()))
        self.decoder_output_dim += encoder_output_dim

    def get_output_dim(self) -> int:
        return self.decoder_output_dim

    def get_outputs_with_grads(self) -> list[int]:
        return [2 * i for i in self.output_indices]

    def get_state_names(self) -> Any:
        return self.cell.get_state_names()

    def get_attention_weights(self) -> Any:
        return self.cell.get_attention_weights()

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """As RNNCell's."""
        return self.cell.apply(*args, **kwargs)

    def apply_over_sequence(
        self, model: ModelHelper, inputs: Blob, seq_lengths: Blob, initial_states: States
    ) -> Any:
        trained = self.get_outputs_with_grads()
        return self.cell.apply_over_sequence(model, inputs, seq_lengths, initial_states, trained)


def build_initial_rnn_decoder_states(
    model: ModelHelper,
    encoder_units_per_layer: Sequence[int],
    decoder_units_per_layer: Sequence[int],
    final_encoder_hidden_states: States | None,
    final_encoder_cell_states: States | None,
    use_attention: bool,
) -> list[Any]:
    """The encoder's top layers start the decoder's, through an FC if their widths differ. A state
    that the encoder does not give is a parameter."""

    def learned(name: str, width: int) -> Any:
        model.params.append(zeros(model, name, width))
        return model.params[-1]

    skipped = max(len(encoder_units_per_layer) - len(decoder_units_per_layer), 0)
    states = []
    for i, width in enumerate(decoder_units_per_layer):
        for kind, finals in zip(STATES, (final_encoder_hidden_states, final_encoder_cell_states)):
            name = f"decoder_initial_{kind}_state_{i}"
            state = finals[skipped + i] if finals and skipped + i < len(finals) else None
            if state is None:
                state = learned(name, width)
            elif (source_width := encoder_units_per_layer[skipped + i]) != width:
                state = project(model, state, name, source_width, width)
            states.append(state)
    if use_attention:
        name = "initial_attention_weighted_encoder_context"
        states.append(learned(name, encoder_units_per_layer[-1]))
    return states


def build_embedding_decoder(
    model: ModelHelper,
    decoder_layer_configs: Sequence[Mapping[str, Any]],
    inputs: Blob,
    input_lengths: Blob,
    encoder_lengths: Blob,
    encoder_outputs: Blob,
    weighted_encoder_outputs: Blob | None,
    final_encoder_hidden_states: States,
    final_encoder_cell_states: States,
    encoder_units_per_layer: Sequence[int],
    vocab_size: int,
    embeddings: Blob,
    embedding_size: int,
    attention_type: str,
    forward_only: bool,
    num_gpus: int = 0,
    scope: str | None = None,
) -> tuple[Any, int]:
    """Returns the outputs as [steps * sequences, width], and that width."""
    x = embed(model, embeddings, inputs, scope, "embedded_decoder_inputs")
    widths = [config["num_units"] for config in decoder_layer_configs]
    cells = [
        lstm_cell(
            sizes,
            decoder_layer_configs[i].get("dropout_keep_prob"),
            forward_only,
            name=None,
            dropout_name=get_layer_scope(scope, "decoder_dropout", i),
        )
        for i, sizes in enumerate(zip([embedding_size, *widths], widths))
    ]
    finals = final_encoder_hidden_states, final_encoder_cell_states
    states = build_initial_rnn_decoder_states(
        model, encoder_units_per_layer, widths, *finals, attention_type != "none"
    )
    decoder = LSTMWithAttentionDecoder(
        encoder_outputs,
        encoder_units_per_layer[-1],
        encoder_lengths,
        vocab_size,
        attention_type,
        embedding_size,
        widths[-1],
        cells,
        name=scope,
        weighted_encoder_outputs=weighted_encoder_outputs,
    )
    outputs, _ = decoder.apply_over_sequence(model, x, input_lengths, states)
    names = ["decoder_outputs_flattened", "decoder_outputs_old_shape"]
    width = decoder.get_output_dim()
    return model.net.Reshape(outputs, names, shape=[-1, width])[0], width


def output_projection(
    model: ModelHelper,
    decoder_outputs: Blob,
    decoder_output_size: int,
    target_vocab_size: int,
    decoder_softmax_size: int | None,
) -> Any:
    """Returns the logits, after a layer of `decoder_softmax_size` if that is given."""
    x, width = decoder_outputs, decoder_output_size
    if decoder_softmax_size is not None:
        x = brew.fc(model, x, "decoder_outputs_scaled", width, decoder_softmax_size)
        width = decoder_softmax_size
    fill = model.param_init_net.XavierFill
    params = [
        fill([], "output_projection_w", shape=[target_vocab_size, width]),
        fill([], "output_projection_b", shape=[target_vocab_size]),
    ]
    model.params.extend(params)
    return model.net.FC([x, *params], "output_logits")
