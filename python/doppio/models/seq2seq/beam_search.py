"""Beam search as one RecurrentNetwork, whose batch is the hypotheses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from doppio._cells.cell import resolved
from doppio._graph.blobs import Blob, BlobReference, scoped_list
from doppio.core import DataType, NameScope
from doppio.model_helper import ModelHelper
from doppio.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper
from doppio.models.seq2seq.seq2seq_util import GO_ID

__all__ = ["BeamSearchForwardOnly"]

# What the search keeps for each hypothesis. All are float32, as Caffe2's states must be.
_RECORDS = ("scores", "tokens", "hypo", "attention")


class BeamSearchForwardOnly:
    """Add a decoder's step to `get_step_model()`, from `get_previous_tokens()`. Then `apply`."""

    class LinkConfig(NamedTuple):
        """A blob of the step net that stands for `window` rows of a state, from step + `offset`."""

        blob: Any
        offset: int
        window: int

    class StateConfig(NamedTuple):
        """A state of the decoder, and where the step reads and writes it."""

        initial_value: Any
        state_prev_link: Any
        state_link: Any

    def __init__(
        self,
        beam_size: int,
        model: ModelHelper,
        eos_token_id: int,
        go_token_id: int = GO_ID,
        post_eos_penalty: float | None = None,
    ) -> None:
        """`post_eos_penalty` is added to the score of a hypothesis that goes on after its end."""
        self.beam_size = beam_size
        self.model = model
        self.eos_token_id = eos_token_id
        self.go_token_id = go_token_id
        self.post_eos_penalty = post_eos_penalty
        self.step_model = Seq2SeqModelHelper(name="step_model", param_model=model)
        step = self.step_model.net
        names = [f"{record}_t_prev" for record in _RECORDS]
        self.timestep, *self._previous = step.AddExternalInputs("timestep", *names)
        tokens = step.Cast(self._previous[1], "tokens_t_prev_int32", to=DataType.INT32)
        self._tokens = self._reshape(tokens, 1, -1)

    def get_step_model(self) -> Seq2SeqModelHelper:
        return self.step_model

    def get_previous_tokens(self) -> Any:
        """int32 [1, beam_size]"""
        return self._tokens

    def get_timestep(self) -> Any:
        return self.timestep

    def apply(
        self,
        inputs: Blob,
        length: Blob,
        log_probs: Blob,
        attentions: Blob,
        state_configs: Sequence[StateConfig],
        data_dependencies: Sequence[Blob],
        word_rewards: Blob | None = None,
        possible_translation_tokens: Blob | None = None,
        go_token_id: Blob | None = None,
    ) -> tuple[Any, Any, Any, Any]:
        """Searches for `length` steps after the source `inputs`.

        The step gives `log_probs` [beam_size, tokens] and `attentions` [beam_size, source steps].
        Returns the hypotheses' tokens, predecessors, scores and attention, each with a row for the
        start and one for each step: [length + 1, beam_size, ...].
        """
        step, net = self.step_model.net, self.model.net
        given = [resolved(blob) for blob in (log_probs, word_rewards, possible_translation_tokens)]
        with NameScope("beam_search"):
            scores, tokens, parents = self._select(*given)
        records = [
            scores,
            step.Cast(tokens, "tokens_t", to=DataType.FLOAT),
            step.Cast(parents, "hypo_t", to=DataType.FLOAT),
            step.Gather([attentions, parents], "attention_t"),
        ]
        source = net.FlattenToVec(inputs, "encoder_inputs_flattened")
        initial = [
            self._constant("initial_scores", 0.0),
            go_token_id or self._constant("initial_tokens", float(self.go_token_id)),
            self._constant("initial_hypo", 0.0),
            net.ConstantFill(source, "init_attention", value=0.0),
        ]
        states = []
        for start, previous, following in state_configs:
            rows = self._reshape(following.blob, self.beam_size, -1)
            inherited = step.Gather([rows, parents], rows + "_inherited")
            states.append((start, previous, following._replace(blob=inherited)))
        for start, previous, record in zip(initial, self._previous, records):
            following = self._reshape(record, 1, self.beam_size, -1)
            states.append(
                (start, self.LinkConfig(previous, 0, 1), self.LinkConfig(following, 1, 1))
            )
        scores, tokens, parents, attention = self._repeat(length, states, data_dependencies)
        return (
            net.Cast(tokens, "output_token_beam_list", to=DataType.INT32),
            net.Cast(parents, "output_prev_index_beam_list", to=DataType.INT32),
            net.Alias(scores, "output_score_beam_list"),
            net.Alias(attention, "output_attention_weights_beam_list"),
        )

    def _select(
        self, log_probs: Blob, rewards: Blob | None, vocabulary: Blob | None
    ) -> tuple[Any, Any, Any]:
        """The best continuations' scores, tokens and hypotheses, each [1, beam_size]."""
        step, size = self.step_model.net, self.beam_size
        started = step.GT([self.timestep, self._constant("first_step", 0)], "started")
        started = step.Cast(started, "started_index", to=DataType.INT32)

        def first_and_later(name: str, *values: Any) -> Any:
            return step.Gather([self._constant(name + "_by_step", *values), started], name)

        totals = self._reshape(self._previous[0], size, 1)
        if self.post_eos_penalty is not None:
            ended = step.EQ([self._tokens, self._constant("eos_token", self.eos_token_id)], "ended")
            ended = self._reshape(step.Cast(ended, "ended_float", to=DataType.FLOAT), size, 1)
            penalty = first_and_later("eos_penalty", 0.0, float(self.post_eos_penalty))
            totals = step.Add([totals, step.Mul([ended, penalty], "penalties")], "penalized_scores")
        scores, tokens = step.TopK(log_probs, ["best_log_probs", "best_columns"], k=size)
        scores = step.Add([scores, totals], "continuation_scores")
        if vocabulary is not None:
            tokens = step.Gather([vocabulary, tokens], "best_tokens")
        if rewards is not None:
            scores = step.Add(
                [scores, step.Gather([rewards, tokens], "rewards")], "rewarded_scores"
            )
        # At the start all hypotheses are the same, so only the first one's continuations count.
        allowed = first_and_later("continuations", size, size * size)
        scores = self._reshape(scores, 1, -1)
        scores = step.SequenceMask([scores, allowed], "allowed_scores", mode="sequence")
        scores, best = step.TopK(scores, ["scores_t", "best_continuations"], k=size)
        owners = self._constant("owners", *(i // size for i in range(size * size)))
        tokens = step.Gather([self._reshape(tokens, -1), best], "chosen_tokens")
        return scores, tokens, step.Gather([owners, best], "chosen_hypotheses")

    def _repeat(self, length: Blob, states: list[Any], dependencies: Sequence[Blob]) -> Any:
        """Returns the history of the last four states."""
        net, step = self.model.net, self.step_model.net
        # Only its shape matters: the steps, and the batch.
        clock = net.ConstantFill(
            length, "beam_search_steps", input_as_shape=1, extra_shape=[self.beam_size, 1]
        )
        buffers = [f"{previous.blob}_states" for _, previous, _ in states]
        links = [link for _, *pair in states for link in pair]
        linked = {self.timestep, *(link.blob for link in links)}
        read = dict.fromkeys([*step.external_inputs, *scoped_list(dependencies)])
        outputs = [BlobReference(f"{record}_t_all") for record in _RECORDS]
        return net.RecurrentNetwork(
            [clock, *(start for start, _, _ in states), *(x for x in read if x not in linked)],
            [*outputs, "step_workspaces"],
            step_net=step.Proto(),
            timestep=self.timestep,
            recurrent_states=buffers,
            initial_recurrent_state_ids=range(1, len(states) + 1),
            link_internal=[link.blob for link in links],
            link_external=[buffer for buffer in buffers for _ in range(2)],
            link_offset=[link.offset for link in links],
            link_window=[link.window for link in links],
            alias_src=buffers[-len(outputs) :],
            alias_dst=outputs,
            alias_offset=[0] * len(outputs),
        )[:-1]

    def _constant(self, name: str, *values: float) -> Any:
        init = self.model.param_init_net
        fill = init.GivenTensorFill if isinstance(values[0], float) else init.GivenTensorIntFill
        return fill([], name, shape=[len(values)], values=values)

    def _reshape(self, blob: Blob, *shape: int) -> Any:
        step, x = self.step_model.net, scoped_list(blob)[0]
        return step.Reshape(x, [x + "_reshaped", x + "_old_shape"], shape=shape)[0]
