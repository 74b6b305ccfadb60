"""One step of a decoder's attention over an encoder's outputs, as in caffe2.python.attention.

With S steps of the source, B sequences and an encoder that is D wide:

    encoder_outputs_transposed   [B, D, S]
    weighted_encoder_outputs     [S, B, D], a layer's result for the encoder's outputs
    decoder_hidden_state_t       [1, B, decoder_hidden_state_dim]

Each function returns the context [1, B, D], the weights [B, S, 1], and the large blobs it has made.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from doppio._cells.cell import project
from doppio._graph.blobs import Blob
from doppio.model_helper import ModelHelper

__all__ = [
    "AttentionType",
    "apply_dot_attention",
    "apply_recurrent_attention",
    "apply_regular_attention",
    "apply_soft_coverage_attention",
]

_Result = tuple[Any, Any, list[Any]]


class AttentionType(IntEnum):
    Regular = 0
    Recurrent = 1
    Dot = 2
    SoftCoverage = 3


class _Attention:
    def __init__(
        self, model: ModelHelper, width: int, values: Blob, scope: str | None, lengths: Blob | None
    ) -> None:
        self.model, self.width, self.values, self.lengths = model, width, values, lengths
        self.prefix = f"{scope}/"

    def add(self, op_type: str, inputs: Any, name: str, **kwargs: Any) -> Any:
        return getattr(self.model.net, op_type)(inputs, self.prefix + name, **kwargs)

    def reshape(self, x: Blob, name: str, shape: list[int]) -> Any:
        outputs = [self.prefix + name, f"{self.prefix}{name}_old_shape"]
        return self.model.net.Reshape(x, outputs, shape=shape)[0]

    def query(self, x: Blob, dim_in: int, name: str = "weighted_decoder_hidden_state") -> Any:
        return project(self.model, x, self.prefix + name, dim_in, self.width)

    def additive(self, keys: Blob, query: Blob) -> _Result:
        """Scores each step of the source with a layer over tanh(keys + query)."""
        hidden = self.add("Add", [keys, query], "decoder_hidden_encoder_outputs_sum")
        self.model.net.Tanh(hidden, hidden)
        name = self.prefix + "attention_logits"
        # Softmax cancels the bias, so there is nothing to learn.
        logits = project(self.model, hidden, name, self.width, 1, freeze_bias=True)
        logits = self.add("Transpose", logits, "attention_logits_transposed", axes=[1, 0, 2])
        return *self.attend(logits), [hidden]

    def attend(self, logits: Blob) -> tuple[Any, Any]:
        if self.lengths is not None:
            inputs = [logits, self.lengths]
            logits = self.add("SequenceMask", inputs, "masked_attention_logits", mode="sequence")
        weights = self.add("Softmax", logits, "attention_weights_3d", axis=1)
        context = self.add("BatchMatMul", [self.values, weights], "context_columns")
        shape = [1, -1, self.width]
        return self.reshape(context, "attention_weighted_encoder_context", shape), weights


def apply_regular_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: Blob,
    weighted_encoder_outputs: Blob,
    decoder_hidden_state_t: Blob,
    decoder_hidden_state_dim: int,
    scope: str | None,
    encoder_lengths: Blob | None = None,
) -> _Result:
    """Bahdanau's additive attention."""
    step = _Attention(model, encoder_output_dim, encoder_outputs_transposed, scope, encoder_lengths)
    query = step.query(decoder_hidden_state_t, decoder_hidden_state_dim)
    return step.additive(weighted_encoder_outputs, query)


def apply_recurrent_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: Blob,
    weighted_encoder_outputs: Blob,
    decoder_hidden_state_t: Blob,
    decoder_hidden_state_dim: int,
    attention_weighted_encoder_context_t_prev: Blob,
    scope: str | None,
    encoder_lengths: Blob | None = None,
) -> _Result:
    """Additive attention whose query also sees the previous context."""
    step = _Attention(model, encoder_output_dim, encoder_outputs_transposed, scope, encoder_lengths)
    context = attention_weighted_encoder_context_t_prev
    terms = [
        step.query(context, encoder_output_dim, "weighted_prev_attention_context"),
        step.query(decoder_hidden_state_t, decoder_hidden_state_dim),
    ]
    return step.additive(weighted_encoder_outputs, step.add("Sum", terms, "query"))


def apply_dot_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: Blob,
    decoder_hidden_state_t: Blob,
    decoder_hidden_state_dim: int,
    scope: str | None,
    encoder_lengths: Blob | None = None,
) -> _Result:
    """Scores by dot products. It has weights only if the two widths differ."""
    step = _Attention(model, encoder_output_dim, encoder_outputs_transposed, scope, encoder_lengths)
    query = decoder_hidden_state_t
    if decoder_hidden_state_dim != encoder_output_dim:
        query = step.query(query, decoder_hidden_state_dim)
    operands = [encoder_outputs_transposed, step.reshape(query, "query", [-1, step.width, 1])]
    return *step.attend(step.add("BatchMatMul", operands, "attention_logits", trans_a=1)), []


def apply_soft_coverage_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: Blob,
    weighted_encoder_outputs: Blob,
    decoder_hidden_state_t: Blob,
    decoder_hidden_state_dim: int,
    scope: str | None,
    encoder_lengths: Blob | None,
    coverage_t_prev: Blob,
    coverage_weights: Blob,
) -> tuple[Any, Any, list[Any], Any]:
    """Additive attention that also sees the coverage [1, B, S], which is the sum of the earlier
    weights, times `coverage_weights` [S, B, D]. Its fourth result is the next coverage."""
    step = _Attention(model, encoder_output_dim, encoder_outputs_transposed, scope, encoder_lengths)
    query = step.query(decoder_hidden_state_t, decoder_hidden_state_dim)
    covered = step.add("Transpose", coverage_t_prev, "coverage_t_prev_transposed", axes=[2, 1, 0])
    covered = step.add("Mul", [coverage_weights, covered], "scaled_coverage_weights")
    keys = step.add("Sum", [weighted_encoder_outputs, covered], "keys")
    context, weights, large = step.additive(keys, query)
    gain = step.add("Transpose", weights, "coverage_gain", axes=[2, 0, 1])
    return context, weights, large, step.add("Sum", [coverage_t_prev, gain], "coverage_t")
