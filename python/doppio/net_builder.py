"""Control flow as `with` blocks, as in caffe2.python.net_builder.

`ops.Relu(...)` adds an operator to the innermost block. The blocks `If`, `loop` and `stop_guard`
become steps of a plan. `IfNet` and `WhileNet` become operators, and so have gradients.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TypeVar, Union

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, name_of
from doppio._graph.net import Net
from doppio._graph.plans import ExecutionStep, StepBuilder, execution_step
from doppio.control_ops_util import add_if_op, add_while_op

__all__ = ["NetBuilder", "ops"]

_Child = Union[Net, ExecutionStep, "NetBuilder"]
_Added = TypeVar("_Added", bound=_Child)
_Self = TypeVar("_Self", bound="NetBuilder")

_open_builders: ContextVar[tuple[NetBuilder, ...]] = ContextVar("builders", default=())


def _require(condition: object, message: str) -> None:
    if not condition:
        raise _native.Error(message)


class NetBuilder(StepBuilder):
    """A list of nets and of further builders. If it can be stopped, it repeats until it is.

    `initial_scope` names outer blobs for `IfNet` and `WhileNet`. With `_use_control_ops` it takes
    only those two blocks, and ends as one net.
    """

    _only_once = False

    def __init__(
        self,
        name: str | None = None,
        initial_scope: Iterable[Blob] | None = None,
        _use_control_ops: bool = False,
    ) -> None:
        parent = self.current(required=False)
        self.name: str = "/".join(filter(None, [parent and parent.name, name]))
        self._outer_blobs: set[str] = parent._visible_blobs() if parent else set()
        self._outer_blobs.update(map(name_of, initial_scope or ()))
        self._use_control_ops = _use_control_ops
        self._children: list[Any] = []
        self._net: Net | None = None
        self._stop_blob: BlobReference | None = None
        self._frozen = False

    def __str__(self) -> str:
        return self.name or "builder"

    @staticmethod
    def current(required: bool = True) -> Any:
        """This thread's innermost builder."""
        builders = _open_builders.get()
        _require(builders or not required, "this needs a `with NetBuilder():` around it")
        return builders[-1] if builders else None

    def __enter__(self: _Self) -> _Self:
        _open_builders.set((*_open_builders.get(), self))
        self._begin()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._end()
        finally:
            _open_builders.set(_open_builders.get()[:-1])
            self._frozen = True

    def _begin(self) -> None:
        pass

    def _end(self) -> None:
        if self._use_control_ops and self._children:
            self._children = [self._merged()]

    def add(self, child: _Added) -> _Added:
        _require(not self._frozen, f"the block '{self}' has ended")
        is_one_net = isinstance(child, Net) or getattr(child, "_use_control_ops", False)
        _require(is_one_net or not self._use_control_ops, "a net cannot hold the steps of a plan")
        self._children.append(child)
        self._net = child if isinstance(child, Net) else None
        return child

    def current_net(self, name: str | None = None) -> Net:
        """The net that takes the next operator. A name starts a new one."""
        if self._net is None or self._frozen or name is not None:
            return self.add(self._new_net(name or "net"))
        return self._net

    def get(self) -> list[Any]:
        """Its nets and builders. No more can be added."""
        self._frozen = True
        return self._children

    def stop_blob(self) -> BlobReference:
        _require(not self._use_control_ops, "only the steps of a plan can be stopped")
        if self._stop_blob is None:
            reset = self._new_net("reset")  # An outer loop may enter this block again.
            self._stop_blob = reset.Const(False, BlobReference(f"{reset}/stop"))
            self._children.insert(0, reset)
        return self._stop_blob

    def stop_if(self, blob: Blob) -> None:
        self.current_net().Or([self.stop_blob(), blob], [self.stop_blob()])
        self._net = None  # A plan reads the blob between two nets.

    def to_step(self, name: str | None = None) -> ExecutionStep:
        stop = self._stop_blob
        once = (self._only_once and stop is not None) or None
        return execution_step(name or str(self), self.get(), should_stop_blob=stop, only_once=once)

    def _new_net(self, name: str) -> Net:
        return Net(f"{self.name}/{name}" if self.name else name)

    def _nets(self) -> list[Net]:
        """Its own, and those of the blocks that have become operators."""
        nets = []
        for child in self._children:
            if isinstance(child, Net):
                nets.append(child)
            elif getattr(child, "_use_control_ops", False):
                nets += child._nets()
        return nets

    def _visible_blobs(self) -> set[str]:
        return self._outer_blobs.union(*(net.UsedBlobNames() for net in self._nets()))

    def _merged(self) -> Net:
        first, *others = self._nets() or [self._new_net("empty")]
        for net in others:
            first.AppendNet(net)
        outputs = first.Proto().external_output
        outputs[:] = [name for name in outputs if name in self._outer_blobs]
        return first


class _StopGuard(NetBuilder):
    _only_once = True

    def __init__(self, has_stopped_blob: Blob | None, name: str | None) -> None:
        super().__init__(name)
        self._stopped: Any = has_stopped_blob

    def _begin(self) -> None:
        self._stopped = ops.Const(True, self._stopped)

    def _end(self) -> None:
        ops.Const(False, self._stopped)

    def has_stopped(self) -> Any:
        """A blob that is true if the block was left early."""
        return self._stopped


class _Loop(NetBuilder):
    def __init__(self, iters: int | BlobReference | None, name: str | None) -> None:
        super().__init__(name)
        self._count: Any = iters
        if iters is not None:
            self._count = iters if isinstance(iters, BlobReference) else ops.Const(iters)
            self._iter, self._one = ops.Const(0), ops.Const(1)

    def iter(self) -> Any:
        """An int64 blob with the number of the iteration, from 0."""
        _require(self._count is not None, "only a loop with a count numbers its iterations")
        return self._iter

    def _begin(self) -> None:
        if self._count is not None:
            self.stop_if(ops.GE([self._iter, self._count]))

    def _end(self) -> None:
        _require(self._stop_blob is not None, "a loop needs a count, a stop or a stop_if")
        if self._count is not None:
            ops.Add([self._iter, self._one], [self._iter])


class _If(NetBuilder):
    """One of a chain of branches. They share the blob `taken`, which is true once one has run."""

    _only_once = True

    def __init__(self, cond: Blob | None, name: str | None, taken: Any = None) -> None:
        super().__init__(name)
        self._is_else = cond is None
        self._taken = ops.Const(False) if taken is None else taken
        self._skipped = self._taken if cond is None else ops.Or([self._taken, ops.Not(cond)])

    def _begin(self) -> None:
        self.stop_if(self._skipped)
        ops.Const(True, self._taken)

    def Elif(self, cond: Blob | None, name: str | None = None) -> Any:
        _require(not self._is_else, "no branch can follow an Else")
        return NetBuilder.current().add(_If(cond, name, self._taken))

    def Else(self, name: str | None = None) -> Any:
        return self.Elif(None, name)


class _IfNet(NetBuilder):
    def __init__(self, cond: Blob, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self._cond = cond

    def _end(self) -> None:
        self._then = self._merged()
        self.become_operator(None)

    def become_operator(self, else_net: Net | None) -> None:
        self._children = [self._new_net("if")]
        add_if_op(self._children[0], self._cond, self._outer_blobs, self._then, else_net)


class _ElseNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        siblings = NetBuilder.current()._children
        _require(siblings and isinstance(siblings[-1], _IfNet), "Else must follow an IfNet")
        self._if: _IfNet = siblings[-1]

    def _end(self) -> None:
        self._if.become_operator(self._merged())


class _WhileNet(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self.condition: list[Net] = []

    def _end(self) -> None:
        _require(self.condition, "a WhileNet must begin with a Condition")
        condition, body = self.condition[0], self._merged()
        flag = BlobReference(condition.Proto().op[-1].output[0])
        self._children = [self._new_net("while")]
        add_while_op(self._children[0], flag, self._outer_blobs, body, condition)


class _Condition(NetBuilder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name, _use_control_ops=True)
        self._loop = loop = NetBuilder.current()
        is_first = isinstance(loop, _WhileNet) and not loop._children and not loop.condition
        _require(is_first, "a Condition must be the first thing in a WhileNet")

    def _end(self) -> None:
        net = self._merged()
        last = net.Proto().op[-1:]
        _require(last and len(last[0].output) == 1, "a Condition must end with one output")
        self._loop.condition.append(net)


class _Operations:
    """The type of `ops`. Its other attributes are those of the current net."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or NetBuilder.current(required=False) is None:
            raise AttributeError(f"ops.{name} needs a `with NetBuilder():` around it")
        return getattr(self.net(), name)

    def net(self, net: Net | None = None, name: str | None = None) -> Any:
        """The current net. With an argument, that net or a new one becomes it."""
        builder = NetBuilder.current()
        return builder.current_net(name) if net is None else builder.add(net)

    def stop(self) -> None:
        """Leaves the innermost block."""
        self.stop_if(self.Const(True))

    def stop_if(self, blob: Blob) -> None:
        NetBuilder.current().stop_if(blob)

    def loop(self, iters: int | BlobReference | None = None, name: str | None = None) -> Any:
        return NetBuilder.current().add(_Loop(iters, name))

    def stop_guard(self, has_stopped_blob: Blob | None = None, name: str | None = None) -> Any:
        """A block that runs once, and that `stop` can leave early."""
        return NetBuilder.current().add(_StopGuard(has_stopped_blob, name))

    def If(self, cond: Blob, name: str | None = None) -> Any:
        """A step that runs if the blob is true. It has the methods `Elif` and `Else`."""
        return NetBuilder.current().add(_If(cond, name))

    def IfNet(self, cond: Blob, name: str | None = None) -> Any:
        return NetBuilder.current().add(_IfNet(cond, name))

    def Else(self, name: str | None = None) -> NetBuilder:
        """The other branch of the IfNet before it."""
        return _ElseNet(name)

    def WhileNet(self, name: str | None = None) -> Any:
        return NetBuilder.current().add(_WhileNet(name))

    def Condition(self, name: str | None = None) -> NetBuilder:
        """The loop goes on while the output of this block's last operator is true."""
        return _Condition(name)


ops = _Operations()
