"""Internal: the copies of a model that data_parallel_model builds, one for each device.

Such a copy is a tower. Its blobs are in a name scope such as "gpu_1/". The first tower is the
master, and the others are replicas.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, GradientSlice, name_of
from doppio._graph.net import Net
from doppio._graph.operators import CreateOperator
from doppio._graph.rewriting import rename_blobs
from doppio._graph.scopes import DeviceOption, DeviceScope, NameScope
from doppio.model_helper import ModelHelper
from doppio.proto.caffe2_pb2 import OperatorDef


class Towers:
    def __init__(self, device_type: int, prefix: str, devices: Sequence[int]) -> None:
        self.scopes = [f"{prefix}_{device}/" for device in devices]
        self.devices = [DeviceOption(device_type, device) for device in devices]

    def each(self) -> Iterator[Any]:
        """For each tower, a context with its name scope and its device."""
        return map(self._inside, self.scopes, self.devices)

    @staticmethod
    @contextmanager
    def _inside(scope: str, device: Any) -> Iterator[None]:
        with NameScope(scope.rstrip("/")), DeviceScope(device):
            yield

    def in_master(self, blob: Blob) -> bool:
        return name_of(blob).startswith(self.scopes[0])

    def in_replica(self, blob: Blob) -> bool:
        return name_of(blob).startswith(tuple(self.scopes[1:]))

    def namesakes(self, blob: Blob) -> list[BlobReference]:
        """The blobs of all towers that stand for this blob of one."""
        return [BlobReference(scope + name_of(blob).partition("/")[2]) for scope in self.scopes]

    def copy_to_replicas(self, net: Net, blobs: Iterable[Blob], existing: set[Any]) -> None:
        """Copies those of the master's `blobs` whose namesakes are among the `existing` ones."""
        for master, *replicas in map(self.namesakes, filter(self.in_master, blobs)):
            for replica, device in zip(replicas, self.devices[1:]):
                if replica in existing:
                    net.Copy(master, replica, device_option=device)

    def hide_replicas(self, model: ModelHelper) -> None:
        for blobs in (model.params, model.weights, model.biases):
            blobs[:] = [blob for blob in blobs if not self.in_replica(blob)]
        model.param_to_grad = {
            p: g for p, g in model.param_to_grad.items() if not self.in_replica(p)
        }

    @contextmanager
    def replicas_hidden(self, model: ModelHelper) -> Iterator[None]:
        before = [*model.params], [*model.weights], [*model.biases], {**model.param_to_grad}
        self.hide_replicas(model)
        yield
        model.params[:], model.weights[:], model.biases[:], gradients = before
        model.param_to_grad = gradients | model.param_to_grad

    def share_parameters(self, model: ModelHelper) -> None:
        """Lets the replicas read the master's parameters, and drops their own."""
        names = {str(p): str(self.namesakes(p)[0]) for p in model.params if self.in_replica(p)}
        init = model.param_init_net.Proto()
        for position in reversed(range(len(init.op))):
            if any(name in names for name in init.op[position].output):
                del init.op[position]
        for net in (init, model.net.Proto()):
            rename_blobs(net, names)
            net.external_input[:] = list(dict.fromkeys(net.external_input))
        self.hide_replicas(model)

    def sum_gradients(self, model: ModelHelper, to_replicas: bool) -> None:
        """Gives the master's parameters, and if asked all others, the sum of all towers'."""
        done: dict[Any, list[Any]] = {}  # Two parameters may have one gradient.
        for params in map(self.namesakes, filter(self.in_master, model.params)):
            parts = tuple(model.param_to_grad[p] for p in params if p in model.param_to_grad)
            if not parts:
                continue
            if parts not in done:
                done[parts] = self._sum(model.net, params if to_replicas else params[:1], parts)
            totals = {p: total for p, total in zip(params, done[parts]) if p in model.params}
            model.param_to_grad.update(totals)
            model.grad_map.update(totals)

    def _sum(self, net: Net, params: Sequence[BlobReference], parts: Sequence[Any]) -> list[Any]:
        """One gradient for each of `params`, since an update may write to its gradient."""
        master = {"device_option": self.devices[0]}
        if isinstance(parts[0], GradientSlice):
            indices, rows = (
                net.Concat(blobs, params[0] + suffix, axis=0, **master)
                for blobs, suffix in zip(zip(*parts), ("_all_indices", "_all_rows"))
            )
            return [GradientSlice(indices, blob) for blob in self._spread(net, rows, len(params))]
        if len(parts) > 1:
            net.Sum(parts, parts[0], **master)
        return self._spread(net, parts[0], len(params))

    def _spread(self, net: Net, blob: BlobReference, count: int) -> list[BlobReference]:
        replicas = zip(self.namesakes(blob)[1:count], self.devices[1:])
        return [blob, *(net.Copy(blob, name, device_option=device) for name, device in replicas)]

    def combine_batch_norms(self, net: Net, starts: Sequence[int]) -> None:
        """Lets the master normalise the batches of all towers as one.

        The towers are the end of the net, and their operators begin at `starts`.
        """
        proto = net.Proto()
        ops = [OperatorDef.FromString(op.SerializeToString()) for op in proto.op]
        towers = [_cut_after_norms(ops[a:b]) for a, b in zip(starts, [*starts[1:], len(ops)])]
        if len({len(runs) for runs in towers}) > 1:
            raise _native.Error("combine_spatial_bn needs as many SpatialBNs on every device")
        del proto.op[starts[0] :]
        *with_norms, last = zip(*towers)
        for runs in with_norms:
            proto.op.extend(op for run in runs for op in run[:-1])
            proto.op.extend(self._joint_norm([run[-1] for run in runs]))
        proto.op.extend(op for run in last for op in run)

    def _joint_norm(self, norms: Sequence[OperatorDef]) -> list[OperatorDef]:
        norm = norms[0]
        x, sizes, y = (f"{norm.output[3]}_all_{part}" for part in ("x", "sizes", "y"))
        along_batch: dict[str, Any] = {"axis": 0, "device_option": self.devices[0]}
        join = CreateOperator("Concat", [op.input[0] for op in norms], [x, sizes], **along_batch)
        cut = CreateOperator("Split", [y, sizes], [op.output[0] for op in norms], **along_batch)
        norm.input[0], norm.output[0] = x, y
        return [join, norm, cut]


def _cut_after_norms(ops: Iterable[OperatorDef]) -> list[list[OperatorDef]]:
    runs: list[list[OperatorDef]] = [[]]
    for op in ops:
        runs[-1].append(op)
        if op.type == "SpatialBN" and len(op.output) == 5:  # It trains.
            runs.append([])
    return runs
