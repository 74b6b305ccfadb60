"""Cells that attend to an encoder's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from doppio import _native, attention, brew
from doppio._cells.cell import ExtraInputs, RNNCell, States, project
from doppio._cells.layers import LSTMCell, MILSTMCell
from doppio._graph.blobs import Blob
from doppio.attention import AttentionType
from doppio.model_helper import ModelHelper


class AttentionCell(RNNCell):
    """Gives `decoder_cell` the previous context, and attends with its output.

    Its states are the decoder's, then the context, and for SoftCoverage the coverage. Its output
    joins the decoder's and the context.
    """

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: Blob,
        encoder_lengths: Blob | None,
        decoder_cell: RNNCell,
        decoder_state_dim: int,
        attention_type: int,
        weighted_encoder_outputs: Blob | None,
        attention_memory_optimization: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.encoder_output_dim = encoder_output_dim
        self.encoder_outputs = encoder_outputs
        self.encoder_lengths = encoder_lengths
        self.decoder_cell = decoder_cell
        self.decoder_state_dim = decoder_state_dim
        self.attention_type = AttentionType(attention_type)
        self.weighted_encoder_outputs = weighted_encoder_outputs
        self.encoder_outputs_transposed = None
        self.coverage_weights = None
        self._context_index = len(decoder_cell.get_state_names())

    def prepare_input(self, model: ModelHelper, input_blob: Blob) -> Any:
        if self.encoder_outputs_transposed is None:
            self.encoder_outputs_transposed = model.net.Transpose(
                self.encoder_outputs, self.scope("encoder_outputs_transposed"), axes=[1, 2, 0]
            )
        if self.weighted_encoder_outputs is None and self.attention_type != AttentionType.Dot:
            self.weighted_encoder_outputs = self._weigh(model, "weighted_encoder_outputs")
        return self.decoder_cell.prepare_input(model, input_blob)

    def build_initial_coverage(self, model: ModelHelper) -> Any:
        """For SoftCoverage: makes its weights, and returns a zero for each step of the source."""
        self.coverage_weights = self._weigh(model, "coverage_weights")
        steps = model.net.Shape(self.encoder_outputs, self.scope("encoder_steps"), axes=[0])
        name = self.scope("initial_coverage")
        return model.net.ConstantFill(steps, name, value=0.0, input_as_shape=1)

    def get_state_names(self) -> Sequence[str]:
        names = list(self.decoder_cell.get_state_names())
        names[self.get_output_state_index()] = self.scope("hidden_t_external")
        names.append(self.scope("attention_weighted_encoder_context_t"))
        if self.attention_type == AttentionType.SoftCoverage:
            names.append(self.scope("coverage_t"))
        return names

    def get_output_state_index(self) -> int:
        return self.decoder_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.decoder_state_dim + self.encoder_output_dim

    def get_attention_weights(self) -> Any:
        """Those of the step that was added last: [sequences, steps of the source, 1]."""
        return self.attention_weights_3d

    def _apply(
        self,
        model: ModelHelper,
        input_t: Any,
        seq_lengths: Any,
        states: States,
        timestep: Any,
        extra_inputs: ExtraInputs = None,
    ) -> States:
        if extra_inputs is not None:
            raise _native.Error("an AttentionCell takes no extra inputs")
        own, context = states[: self._context_index], states[self._context_index]
        extra = [(context, self.encoder_output_dim)]
        following = list(
            self.decoder_cell._apply(model, input_t, seq_lengths, own, timestep, extra)
        )
        self.hidden_t_intermediate = self.decoder_cell._prepare_output(model, following)
        context, self.attention_weights_3d, _, *coverage = self._attend(model, states)
        # Scripts fetch the decoder's states by this name.
        index = self.get_output_state_index()
        following[index] = model.net.Copy(following[index], self.scope("hidden_t_external"))
        return [*following, context, *coverage]

    def _attend(self, model: ModelHelper, states: States) -> Any:
        args: dict[str, Any] = {
            "model": model,
            "encoder_output_dim": self.encoder_output_dim,
            "encoder_outputs_transposed": self.encoder_outputs_transposed,
            "encoder_lengths": self.encoder_lengths,
            "decoder_hidden_state_t": self.hidden_t_intermediate,
            "decoder_hidden_state_dim": self.decoder_state_dim,
            "scope": self.name,
        }
        if self.attention_type == AttentionType.Dot:
            return attention.apply_dot_attention(**args)
        args["weighted_encoder_outputs"] = self.weighted_encoder_outputs
        if self.attention_type == AttentionType.Regular:
            return attention.apply_regular_attention(**args)
        if self.attention_type == AttentionType.Recurrent:
            args["attention_weighted_encoder_context_t_prev"] = states[-1]
            return attention.apply_recurrent_attention(**args)
        if self.coverage_weights is None:
            raise _native.Error("SoftCoverage needs a call of build_initial_coverage first")
        return attention.apply_soft_coverage_attention(
            coverage_t_prev=states[-1], coverage_weights=self.coverage_weights, **args
        )

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        return self._join(model, self.hidden_t_intermediate, states[self._context_index])

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: States) -> Any:
        context = 2 * self._context_index
        decoded = self.decoder_cell._prepare_output_sequence(model, state_outputs[:context])
        return self._join(model, decoded, state_outputs[context])

    def _join(self, model: ModelHelper, *blobs: Blob) -> Any:
        return brew.concat(model, blobs, self.scope("states_and_context_combination"), axis=2)

    def _weigh(self, model: ModelHelper, name: str) -> Any:
        width = self.encoder_output_dim
        return project(model, self.encoder_outputs, self.scope(name), width, width)


class LSTMWithAttentionCell(AttentionCell):
    """An AttentionCell around one LSTM."""

    _DECODER: type[LSTMCell] = LSTMCell

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: Blob,
        encoder_lengths: Blob | None,
        decoder_input_dim: int,
        decoder_state_dim: int,
        name: str | None,
        attention_type: int,
        weighted_encoder_outputs: Blob | None,
        forget_bias: float,
        lstm_memory_optimization: bool,
        attention_memory_optimization: bool,
        forward_only: bool = False,
    ) -> None:
        sizes = decoder_input_dim, decoder_state_dim
        super().__init__(
            encoder_output_dim,
            encoder_outputs,
            encoder_lengths,
            self._DECODER(*sizes, forget_bias, lstm_memory_optimization, name=f"{name}/decoder"),
            decoder_state_dim,
            attention_type,
            weighted_encoder_outputs,
            attention_memory_optimization,
            name=name,
            forward_only=forward_only,
        )


class MILSTMWithAttentionCell(LSTMWithAttentionCell):
    """The same around an MILSTM."""

    _DECODER = MILSTMCell
