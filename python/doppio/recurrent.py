"""Runs a net once for each step of a sequence, as in caffe2.python.recurrent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, name_of, scoped_list
from doppio._graph.net import Net
from doppio.proto import caffe2_pb2

__all__ = ["recurrent_net", "set_rnn_executor_config"]


def recurrent_net(
    net: Net,
    cell_net: Net,
    inputs: Sequence[tuple[Blob, Blob]],
    initial_cell_inputs: Sequence[tuple[Blob, Blob]],
    links: Mapping[Any, Blob],
    timestep: Blob | None = None,
    scope: str | None = None,
    outputs_with_grads: Iterable[int] = (0,),
    recompute_blobs_on_backward: Iterable[Blob] | None = None,
    forward_only: bool = False,
) -> tuple[BlobReference, ...]:
    """Adds a RecurrentNetwork to `net`. Returns for each state all its values, and then its last.

    `inputs` has one pair: the blob where `cell_net` reads a step, and the sequence. Each pair of
    `initial_cell_inputs` is the blob where it reads a state, and that state's first value. `links`
    maps the former to the blob where it writes the next value.
    """
    if len(inputs) != 1:
        raise _native.Error(f"recurrent_net takes one sequence, not {len(inputs)}")
    scope = net.NextName("recurrent") if scope is None else scope
    timestep = name_of(timestep or "timestep")
    step_input = name_of(inputs[0][0])
    previous = [name_of(blob) for blob, _ in initial_cell_inputs]
    following = [name_of(links[name]) for name in previous]
    buffers = [f"{scope}/{name}_states" for name in previous]

    given = scoped_list([outer for _, outer in (*inputs, *initial_cell_inputs)])
    linked = {step_input, timestep, *previous}
    shared = [blob for blob in dict.fromkeys(cell_net.external_inputs) if blob not in linked]
    outputs = [BlobReference(name + end) for name in following for end in ("_all", "_last")]
    training = {}
    if not forward_only:
        reached = cell_net.Clone(f"{cell_net}_backward").AddGradientOperators(following)
        training["param"] = [i for i, blob in enumerate(shared, len(given)) if blob in reached]
        training["outputs_with_grads"] = list(outputs_with_grads)

    cell_net.Proto().type = "simple"
    each_twice = [buffer for buffer in buffers for _ in range(2)]
    results = net.RecurrentNetwork(
        given + shared,
        [*outputs, f"{scope}/step_workspaces"],
        step_net=cell_net.Proto(),
        timestep=timestep,
        recurrent_states=buffers,
        initial_recurrent_state_ids=range(1, len(given)),
        link_internal=[*(name for pair in zip(previous, following) for name in pair), step_input],
        link_external=[*each_twice, given[0]],
        link_offset=[0, 1] * len(buffers) + [0],
        alias_src=each_twice,
        alias_dst=outputs,
        alias_offset=[1, -1] * len(buffers),
        **training,
    )
    return tuple(results[:-1])


def set_rnn_executor_config(
    rnn_op: caffe2_pb2.OperatorDef,
    num_threads: int | None = None,
    max_cuda_streams: int | None = None,
) -> None:
    """Changes nothing: a step net uses the threads of the net around it."""
    if not rnn_op.type.startswith("RecurrentNetwork"):
        raise _native.Error(f"{rnn_op.type} is not a RecurrentNetwork")
