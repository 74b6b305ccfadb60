"""Adds If and While to a net, as in caffe2.python.control_ops_util.

The *lexical scope* lists the blobs around the operator. Its nets may read and write those, and any
other blob that they write is their own.
"""

from __future__ import annotations

from collections.abc import Iterable

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, name_of
from doppio._graph.dataflow import free_inputs
from doppio._graph.net import Net
from doppio.proto import caffe2_pb2

__all__ = ["add_if_op", "add_while_op", "get_external_blob_names"]


def get_external_blob_names(net: Net, lexical_scope: Iterable[Blob]) -> tuple[set[str], set[str]]:
    """The blobs of the scope that the net reads, and those that it writes."""
    scope = set(map(name_of, lexical_scope))
    read = set(free_inputs(net.Proto().op))
    if unknown := sorted(read - scope):
        raise _native.Error(f"net '{net}' reads '{unknown[0]}', which is not among the outer blobs")
    return read, {name for op in net.Proto().op for name in op.output} & scope


def _references(names: Iterable[str]) -> list[BlobReference]:
    return [BlobReference(name) for name in sorted(names)]


class _Blocks:
    """The nets of one operator, and the blobs that they use."""

    def __init__(self, parent: Net, lexical_scope: Iterable[Blob]) -> None:
        self._parent = parent
        self.scope = set(map(name_of, lexical_scope))
        self._nets: dict[str, caffe2_pb2.NetDef] = {}
        self.read: set[str] = set()
        self.written: set[str] = set()

    def add(self, argument: str, net: Net | None, **do_arguments: bool) -> None:
        """Wraps the net in a Do, which hides its own blobs."""
        if net is None:
            return
        read, written = get_external_blob_names(net, self.scope)
        stack = self._parent.NextScopedBlob(f"{self._parent}/{argument}_scope")
        self._parent.CreateScope([], [stack])
        inputs, outputs = _references(read), _references(written)
        positions = {blob: i for i, blob in reversed(list(enumerate(inputs + outputs)))}
        wrapper = Net(argument)
        wrapper.Do(
            [*inputs, stack],
            [*outputs, stack],
            net=net.Proto(),
            inner_blobs=list(positions),
            outer_blobs_idx=list(positions.values()),
            **do_arguments,
        )
        wrapper.AddExternalOutput(*outputs, stack)
        self._nets[argument] = wrapper.Proto()
        self.read |= {*read, str(stack)}
        self.written |= {*written, str(stack)}

    def finish(self, op_type: str, condition: Blob) -> None:
        outputs = _references(self.written)
        getattr(self._parent, op_type)([condition, *_references(self.read)], outputs, **self._nets)
        listed = set(self._parent.external_outputs)
        self._parent.AddExternalOutput(
            *(blob for blob in outputs if blob in self.scope and blob not in listed)
        )


def add_if_op(
    if_net: Net,
    cond_blob: Blob,
    lexical_scope: Iterable[Blob],
    then_net: Net,
    else_net: Net | None = None,
) -> None:
    blocks = _Blocks(if_net, lexical_scope)
    blocks.add("then_net", then_net)
    blocks.add("else_net", else_net)
    blocks.finish("If", cond_blob)


def add_while_op(
    while_net: Net,
    cond_blob: Blob,
    lexical_scope: Iterable[Blob],
    loop_body_net: Net,
    condition_body_net: Net | None = None,
) -> None:
    """The condition's net runs before each iteration. Without one, the body must set the blob."""
    blocks = _Blocks(while_net, lexical_scope)
    blocks.add("loop_net", loop_body_net, copy_external_blobs=True)
    blocks.read |= blocks.written  # They keep their values if the body never runs.
    if condition_body_net is not None:
        condition = BlobReference(cond_blob)
        ops = condition_body_net.Proto().op
        if not any(str(condition) in op.output for op in ops):
            raise _native.Error(f"net '{condition_body_net}' does not write '{condition}'")
        if str(condition) not in free_inputs(ops):
            while_net.Const(False, condition)  # An input must exist before its operator.
        blocks.scope.add(str(condition))
        blocks.add("cond_net", condition_body_net)
    blocks.finish("While", cond_blob)
