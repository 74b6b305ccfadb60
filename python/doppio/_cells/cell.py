"""What all cells share: one step, and the two ways to repeat it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Optional

from doppio import _native, brew, core, recurrent
from doppio._graph.blobs import Blob, BlobReference, scoped_list
from doppio._graph.scopes import CurrentNameScope
from doppio.model_helper import ModelHelper

States = Sequence[Any]
# More blobs for the product with the hidden state, each with its width.
ExtraInputs = Optional[Sequence[tuple[Blob, int]]]


def project(model: ModelHelper, x: Blob, name: Blob, dim_in: int, dim_out: int, **kw: Any) -> Any:
    """A layer over the features of [steps, sequences, features]."""
    return brew.fc(model, x, name, dim_in, dim_out, axis=2, **kw)


def resolved(blob: Blob | None) -> Any:
    """Fixes the name, so that the scopes which a cell enters do not change it."""
    return None if blob is None else scoped_list(blob)[0]


class _Step(NamedTuple):
    net: core.Net
    input: BlobReference
    timestep: BlobReference
    previous: list[BlobReference]
    following: list[BlobReference]


class RNNCell:
    """Computes the next states from an input and the previous ones, each [1, sequences, width].

    A subclass defines `apply_override` and `get_state_names_override`, and may move the work that
    needs no state into `prepare_input`, which sees all steps at once.
    """

    def __init__(
        self, name: str | None = None, forward_only: bool = False, initializer: Any = None
    ) -> None:
        self.name = name
        self.forward_only = forward_only
        self.initializer = initializer
        self.recompute_blobs: list[Blob] = []

    def scope(self, name: str) -> str:
        return name if self.name is None else f"{self.name}/{name}"

    def apply(
        self,
        model: ModelHelper,
        input_t: Blob,
        seq_lengths: Blob | None,
        states: States,
        timestep: Blob,
    ) -> tuple[Any, States]:
        """Adds one step. Returns its output and the next states."""
        prepared = self.prepare_input(model, input_t)
        states = self._apply(model, prepared, seq_lengths, states, timestep)
        return self._prepare_output(model, states), states

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: Blob,
        seq_lengths: Blob | None = None,
        initial_states: States | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[Any, States]:
        """Returns the outputs of all steps, and for each state all its values and then its last."""
        initial_states = self._initial_states(model, initial_states)
        prepared = self.prepare_input(model, inputs)
        step = self._build_step(model, seq_lengths)
        if outputs_with_grads is None:
            outputs_with_grads = [2 * self.get_output_state_index()]
        results = recurrent.recurrent_net(
            model.net,
            step.net,
            [(step.input, prepared)],
            list(zip(step.previous, initial_states)),
            dict(zip(step.previous, step.following)),
            step.timestep,
            self.name,
            outputs_with_grads,
            forward_only=self.forward_only,
        )
        return self._prepare_output_sequence(model, results), results

    def prepare_input(self, model: ModelHelper, input_blob: Blob) -> Any:
        return input_blob

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        """Runs in the cell's name scope. It may also take `extra_inputs`."""
        raise NotImplementedError(f"{type(self).__name__} defines no step")

    def get_state_names(self) -> Sequence[str]:
        return [self.scope(name) for name in self.get_state_names_override()]

    def get_state_names_override(self) -> Sequence[str]:
        raise NotImplementedError(f"{type(self).__name__} names no states")

    def get_output_state_index(self) -> int:
        return 0

    def get_output_dim(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} gives no output width")

    # People's own cells override the next three too, so they have Caffe2's names.

    def _apply(
        self,
        model: ModelHelper,
        input_t: Any,
        seq_lengths: Any,
        states: States,
        timestep: Any,
        extra_inputs: ExtraInputs = None,
    ) -> States:
        args = [resolved(input_t), resolved(seq_lengths), scoped_list(states), resolved(timestep)]
        if "extra_inputs" in inspect.signature(self.apply_override).parameters:
            args.append(extra_inputs and [(resolved(x), width) for x, width in extra_inputs])
        with core.NameScope(self.name or ""):
            return self.apply_override(model, *args)

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        return states[self.get_output_state_index()]

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: States) -> Any:
        return state_outputs[2 * self.get_output_state_index()]

    def _initial_states(self, model: ModelHelper, given: States | None) -> States:
        if given is None:
            if self.initializer is None:
                raise _native.Error(f"{type(self).__name__} needs initial_states or an initializer")
            with core.NameScope(self.name or ""):
                given = self.initializer.create_states(model)
        if len(given) != len(names := self.get_state_names()):
            raise _native.Error(f"{len(given)} initial states were given for {', '.join(names)}")
        return given

    def _build_step(self, model: ModelHelper, seq_lengths: Blob | None) -> _Step:
        step = ModelHelper(self.name, init_params=model.init_params, param_model=model)
        names = ["input_t", "timestep", *(f"{name}_prev" for name in self.get_state_names())]
        input_t, timestep, *previous = step.net.AddExternalInputs(*scoped_list(names))
        following = list(self._apply(step, input_t, seq_lengths, previous, timestep))
        listed = step.net.external_outputs
        step.net.AddExternalOutputs(*(state for state in following if state not in listed))
        return _Step(step.net, input_t, timestep, previous, following)


class UnrolledCell(RNNCell):
    """Repeats a cell's operators for exactly T steps, in place of a RecurrentNetwork."""

    def __init__(self, cell: RNNCell, T: int) -> None:
        super().__init__(cell.name)
        self.cell = cell
        self.T = T

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: Blob,
        seq_lengths: Blob | None = None,
        initial_states: States | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[Any, States]:
        """The initial states must be [1, sequences, width]. Every output has a gradient."""
        states = scoped_list(self.cell._initial_states(model, initial_states))
        prepared = resolved(self.cell.prepare_input(model, inputs))
        step = self.cell._build_step(model, seq_lengths)
        pieces = [prepared + f"_timestep_{t}" for t in range(self.T)]
        model.net.Split(prepared, pieces, axis=0)
        written = {name for op in step.net.Proto().op for name in op.output}
        outer = CurrentNameScope()
        history = []
        for t, piece in enumerate(pieces):
            with core.NameScope(f"timestep_{t}"):
                names: dict[Any, Any] = {x: resolved(x.removeprefix(outer)) for x in written}
                names[step.timestep] = model.param_init_net.ConstantFill(
                    [], "timestep", shape=[1], value=t, dtype=core.DataType.INT32
                )
            names |= {step.input: piece, **dict(zip(step.previous, states))}
            model.net.extend_ops(step.net.Clone(f"{step.net}_{t}", names).Proto().op)
            states = [names.get(state, state) for state in step.following]
            history.append(states)
        results = []
        for name, values in zip(step.following, zip(*history)):
            joined, _ = model.net.Concat(values, [name + "_concat", name + "_concat_info"], axis=0)
            results += [joined, values[-1]]
        return self.cell._prepare_output_sequence(model, results), tuple(results)
