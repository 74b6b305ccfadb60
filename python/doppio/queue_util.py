"""Shortcuts for queues of blobs, as in caffe2.python.queue_util."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from doppio._graph.blobs import Blob
from doppio._graph.net import Net
from doppio._graph.plans import ExecutionStep, execution_step

__all__ = ["close_queue", "dequeue", "enqueue"]


def _new_name(net: Net, stem: str) -> Any:
    """With the net's name, so that the two ends of a queue share no blob."""
    return net.NextScopedBlob(f"{net}/{stem}")


def enqueue(net: Net, queue: Blob, data_blobs: Sequence[Blob], status: Blob | None = None) -> Any:
    """Returns the status: a blob that is true if the queue is closed and full."""
    blobs: list[Blob] = []
    for blob in data_blobs:
        blobs.append(net.Copy(blob) if blob in blobs else blob)  # No output may come twice.
    return net.SafeEnqueueBlobs([queue, *blobs], [*blobs, status or _new_name(net, "status")])[-1]


def dequeue(
    net: Net,
    queue: Blob,
    num_blobs: int,
    status: Blob | None = None,
    field_names: Sequence[str] | None = None,
    num_records: int = 1,
) -> tuple[list[Any], Any]:
    """Returns the record's blobs, and one that is true if the queue is closed and empty."""
    names = [_new_name(net, name) for name in field_names or ["data"] * num_blobs]
    outputs = [*names, status or _new_name(net, "status")]
    *blobs, closed = net.SafeDequeueBlobs(queue, outputs, num_records=num_records)
    return blobs, closed


def close_queue(step: ExecutionStep, *queues: Blob) -> ExecutionStep:
    """A step that runs `step`, and then closes the queues."""
    net = Net("close_queues")
    for queue in queues:
        net.CloseBlobsQueue([queue], 0)
    return execution_step(f"{step}_and_close", [step, net])
