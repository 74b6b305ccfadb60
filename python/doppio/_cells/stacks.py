"""Cells that are made of other cells: dropout after one, and several as layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from doppio import _native, brew, core
from doppio._cells.cell import ExtraInputs, RNNCell, States, resolved
from doppio._graph.blobs import Blob, scoped_list
from doppio.model_helper import ModelHelper


class DropoutCell(RNNCell):
    """Drops from a cell's output, and never from its states. With `forward_only` it does not."""

    def __init__(
        self,
        internal_cell: RNNCell,
        dropout_ratio: float | None = None,
        use_cudnn: bool = False,
        *,
        is_test: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.internal_cell = internal_cell
        self.dropout_ratio = dropout_ratio
        self.is_test = is_test
        self._masks = itertools.count()

    def prepare_input(self, model: ModelHelper, input_blob: Blob) -> Any:
        return self.internal_cell.prepare_input(model, input_blob)

    def get_state_names(self) -> Sequence[str]:
        return self.internal_cell.get_state_names()

    def get_output_state_index(self) -> int:
        return self.internal_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.internal_cell.get_output_dim()

    def _apply(self, *args: Any, **kwargs: Any) -> States:
        return self.internal_cell._apply(*args, **kwargs)

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        return self._drop(model, self.internal_cell._prepare_output(model, states))

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: States) -> Any:
        return self._drop(model, self.internal_cell._prepare_output_sequence(model, state_outputs))

    def _drop(self, model: ModelHelper, x: Any) -> Any:
        if not self.dropout_ratio or self.forward_only:
            return x
        name = self.scope(f"{x}_with_dropout_mask{next(self._masks)}")
        return brew.dropout(model, x, name, ratio=float(self.dropout_ratio), is_test=self.is_test)


class MultiRNNCellInitializer:
    """Gives each layer the states of its own initializer."""

    def __init__(self, cells: Sequence[RNNCell]) -> None:
        self.cells = cells

    def create_states(self, model: ModelHelper) -> States:
        states: list[Any] = []
        for i, cell in enumerate(self.cells):
            with core.NameScope(f"layer_{i}"):
                states += cell._initial_states(model, None)
        return states


class MultiRNNCell(RNNCell):
    """Layers of cells, whose states it joins. A residual layer adds its input to its output."""

    def __init__(
        self,
        cells: Sequence[RNNCell],
        residual_output_layers: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cells = cells
        self.residual_output_layers = residual_output_layers or []
        self.initializer = MultiRNNCellInitializer(cells)
        self._starts = [0, *itertools.accumulate(len(cell.get_state_names()) for cell in cells)]
        # The output is the sum of the last layer's and of those that residuals carry up to it.
        first = len(cells) - 1
        while first > 0 and first in self.residual_output_layers:
            first -= 1
        self.output_connected_layers = list(range(first, len(cells)))
        self.output_indices = [
            self._starts[i] + cells[i].get_output_state_index()
            for i in self.output_connected_layers
        ]

    def prepare_input(self, model: ModelHelper, input_blob: Blob) -> Any:
        input_blob = resolved(input_blob)
        with core.NameScope(self.name or ""):
            return self.cells[0].prepare_input(model, input_blob)

    def get_state_names(self) -> Sequence[str]:
        return [
            self.scope(f"layer_{i}/{name}")
            for i, cell in enumerate(self.cells)
            for name in cell.get_state_names()
        ]

    def get_output_state_index(self) -> int:
        return self._starts[-2] + self.cells[-1].get_output_state_index()

    def get_output_dim(self) -> int:
        return self.cells[-1].get_output_dim()

    def _apply(
        self,
        model: ModelHelper,
        input_t: Any,
        seq_lengths: Any,
        states: States,
        timestep: Any,
        extra_inputs: ExtraInputs = None,
    ) -> States:
        if len(states) != self._starts[-1]:
            raise _native.Error(f"the layers have {self._starts[-1]} states, not {len(states)}")
        x, lengths, timestep = map(resolved, (input_t, seq_lengths, timestep))
        extra = extra_inputs and [(resolved(blob), width) for blob, width in extra_inputs]
        following: list[Any] = []
        for i, (cell, own) in enumerate(self._by_layer(scoped_list(states))):
            with core.NameScope(self.scope(f"layer_{i}")):
                prepared = cell.prepare_input(model, x) if i else x
                own = cell._apply(model, prepared, lengths, own, timestep, None if i else extra)
                following += own
                if i + 1 < len(self.cells):
                    y = cell._prepare_output(model, own)
                    residual = i > 0 and i in self.residual_output_layers
                    x = model.net.Sum([y, x], "residual_output") if residual else y
        return following

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        layers = list(self._by_layer(states))[self.output_connected_layers[0] :]
        outputs = [cell._prepare_output(model, own) for cell, own in layers]
        return self._total(model, outputs, "residual_output")

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: States) -> Any:
        layers = list(self._by_layer(state_outputs, 2))[self.output_connected_layers[0] :]
        outputs = [cell._prepare_output_sequence(model, own) for cell, own in layers]
        return self._total(model, outputs, "residual_output_sequence")

    def _by_layer(self, blobs: States, per_state: int = 1) -> Iterator[tuple[RNNCell, States]]:
        for cell, start, end in zip(self.cells, self._starts, self._starts[1:]):
            yield cell, blobs[per_state * start : per_state * end]

    def _total(self, model: ModelHelper, outputs: list[Any], name: str) -> Any:
        return outputs[0] if len(outputs) == 1 else model.net.Sum(outputs, self.scope(name))
