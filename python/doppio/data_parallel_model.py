"""Training on several devices, as in caffe2.python.data_parallel_model.

The model is built once for each device of this process, in a name scope such as "gpu_1". Such a
copy is a tower. Several processes, which Caffe2 calls shards, are the ranks of an MPI job.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import doppio
from doppio import _native, data_parallel, memonger, model_helper, workspace
from doppio._graph.blobs import Blob, BlobReference, GradientSlice, name_of
from doppio._graph.net import Net
from doppio._graph.scopes import CurrentNameScope
from doppio._towers import Towers
from doppio.proto import caffe2_pb2

__all__ = [
    "AddBlobSync",
    "CreateNet",
    "ExtractPredictorNet",
    "FinalizeAfterCheckpoint",
    "GetCheckpointParams",
    "GetLearningRateBlobNames",
    "OptimizeGradientMemory",
    "Parallelize",
    "Parallelize_CPU",
    "Parallelize_GPU",
    "Parallelize_iDeep",
    "RunInitNet",
    "RunNet",
]

_Builder = Callable[..., Any]

# Options of Caffe2's that tune its threads, its transport or its memory, and change no result.
_HINTS = {
    "barrier_net_timeout_sec",
    "dynamic_memory_management",
    "max_concurrent_distributed_ops",
    "num_threads_per_device",
    "use_nccl",
}


def _place(model: Any, devices: Sequence[int] | None, cpu: bool, ideep: bool) -> Towers:
    on_gpu = not (cpu or ideep)
    if devices is None:
        devices = range(workspace.NumCudaDevices() if on_gpu else doppio.get_num_threads())
    if not devices:
        raise _native.Error("there is no device to build the model for; try Parallelize_CPU")
    # Scripts read these three.
    model._devices = list(devices)
    model._device_prefix = "gpu" if on_gpu else "ideep" if ideep else "cpu"
    model._device_type = (
        caffe2_pb2.CUDA if on_gpu else caffe2_pb2.IDEEP if ideep else caffe2_pb2.CPU
    )
    return Towers(model._device_type, model._device_prefix, devices)


def _shard_count(rendezvous: Mapping[str, Any] | None) -> int:
    shards = int(rendezvous["num_shards"]) if rendezvous else 1
    if shards > 1 and shards != data_parallel.rank_count():
        raise _native.Error(
            f"num_shards is {shards}, but the MPI job has {data_parallel.rank_count()} rank(s); "
            f"start the program with mpirun -n {shards}"
        )
    return shards


def _tensor_makers(model: Any) -> list[caffe2_pb2.OperatorDef]:
    """The init net without the operators that make objects, such as readers and mutexes."""
    return [op for op in model.param_init_net.Proto().op if "Create" not in op.type]


def _state(model: Any) -> list[str]:
    """The parameters, and the other tensors that the init net makes."""
    made = [name for op in _tensor_makers(model) for name in op.output]
    return list(dict.fromkeys([*map(str, model.GetAllParams("")), *made]))


def Parallelize(
    model_helper_obj: model_helper.ModelHelper,
    input_builder_fun: _Builder,
    forward_pass_builder_fun: _Builder,
    param_update_builder_fun: _Builder | None = None,
    optimizer_builder_fun: _Builder | None = None,
    post_sync_builder_fun: _Builder | None = None,
    pre_grad_net_transformer_fun: _Builder | None = None,
    net_transformer_fun: _Builder | None = None,
    devices: Sequence[int] | None = None,
    rendezvous: Mapping[str, Any] | None = None,
    net_type: str = "dag",
    broadcast_computed_params: bool = True,
    optimize_gradient_memory: bool = False,
    *,
    blobs_to_keep: Iterable[Blob] | None = None,
    cpu_device: bool = False,
    ideep: bool = False,
    shared_model: bool = False,
    combine_spatial_bn: bool = False,
    **hints: Any,
) -> None:
    """Builds the towers, sums their gradients and adds the updates.

    Each builder gets the model. That of the forward pass also gets 1 / (towers of all shards) to
    scale its losses by, and returns a list of them. `param_update_builder_fun` is called in each
    tower. `optimizer_builder_fun` is called once and sees only the first tower's parameters, which
    are then copied to the others. With neither, the model has only its forward pass.

    With `shared_model` all towers read the first one's parameters. With `combine_spatial_bn` the
    batch statistics are those of all towers of this process.
    """
    if unknown := sorted(hints.keys() - _HINTS):
        raise TypeError(f"Parallelize has no option {unknown[0]}")
    if param_update_builder_fun and optimizer_builder_fun:
        raise _native.Error("give param_update_builder_fun or optimizer_builder_fun, not both")
    if CurrentNameScope():
        raise _native.Error("Parallelize must be called outside any name scope")
    model: Any = model_helper_obj
    trains = bool(param_update_builder_fun or optimizer_builder_fun)
    shards = _shard_count(rendezvous)
    towers = model._towers = _place(model, devices, cpu_device, ideep)
    model._rendezvous, model._optimizer = rendezvous, None
    model.net.Proto().type = net_type

    starts, losses = [], []
    for tower in towers.each():
        starts.append(len(model.net.Proto().op))
        with tower:
            input_builder_fun(model)
            losses.append(forward_pass_builder_fun(model, 1 / (len(towers.scopes) * shards)))
    model._losses_by_gpu = dict(zip(model._devices, losses))
    if combine_spatial_bn and len(starts) > 1:
        towers.combine_batch_norms(model.net, starts)
    if shared_model:
        towers.share_parameters(model)
    if pre_grad_net_transformer_fun:
        pre_grad_net_transformer_fun(model)
    if trains:
        _add_gradients(model, towers, losses, shards)
    if net_transformer_fun:
        net_transformer_fun(model, len(starts), model._device_prefix, model._device_type)
    if not trains:
        return

    if broadcast_computed_params or combine_spatial_bn:
        computed = model.GetComputedParams("")
        towers.copy_to_replicas(model.net, computed, set(computed))
    if len(starts) > 1 and not shared_model:
        towers.sum_gradients(model, to_replicas=not optimizer_builder_fun)
    if optimizer_builder_fun:
        with towers.replicas_hidden(model):
            model._optimizer = optimizer_builder_fun(model)
        towers.copy_to_replicas(model.net, model.param_to_grad, set(model.params))
    _in_each(towers, model, param_update_builder_fun)

    if shards > 1:
        _span_shards(model, towers)
    towers.copy_to_replicas(model.param_init_net, _state(model), set(_state(model)))
    _in_each(towers, model, post_sync_builder_fun)
    if optimize_gradient_memory:
        OptimizeGradientMemory(model, None, blobs_to_keep or (), False)


Parallelize_GPU = Parallelize
Parallelize_CPU = partial(Parallelize, cpu_device=True)
Parallelize_iDeep = partial(Parallelize, ideep=True)


def _in_each(towers: Towers, model: Any, builder: _Builder | None) -> None:
    if builder:
        for tower in towers.each():
            with tower:
                builder(model)


def _add_gradients(model: Any, towers: Towers, losses: Sequence[Any], shards: int) -> None:
    if not all(isinstance(own, (list, tuple)) for own in losses):
        raise TypeError("forward_pass_builder_fun must return a list of losses")
    # The ranks exchange the mean of their gradients. This start makes it their sum, as in Caffe2.
    seeds = {
        loss: model.net.ConstantFill(
            loss, loss + "_grad", value=float(shards), device_option=device
        )
        for own, device in zip(losses, towers.devices)
        for loss in map(BlobReference, own)
    }
    model.AddGradientOperators(seeds)


def _span_shards(model: Any, towers: Towers) -> None:
    if len(towers.scopes) > 1:
        for param, gradient in model.param_to_grad.items():
            if isinstance(gradient, GradientSlice):
                raise _native.Error(
                    f"'{param}' has a sparse gradient, so each shard can have only one device"
                )
    ops = _tensor_makers(model)  # Each rank keeps its own readers.
    tensors = Net(caffe2_pb2.NetDef(name="shared_state", op=ops))
    data_parallel.make_data_parallel(tensors, model.net)
    model.param_init_net.extend_ops(tensors.Proto().op[len(ops) :])


def CreateNet(model: Any, overwrite: bool = False) -> None:
    workspace.CreateNet(model.net, overwrite)


def RunInitNet(model: Any) -> None:
    """Also creates the training net."""
    workspace.RunNetOnce(model.param_init_net)
    CreateNet(model)


def RunNet(model: Any, num_iterations: int) -> None:
    workspace.RunNet(model.net, num_iterations)


def GetCheckpointParams(model: Any) -> set[BlobReference]:
    """What to save: the parameters and the optimiser's state, without the other towers' copies."""
    return {BlobReference(name) for name in _state(model) if not model._towers.in_replica(name)}


def FinalizeAfterCheckpoint(
    model: Any, blobs: Iterable[Blob] | None = None, cpu_mode: bool = False
) -> None:
    """Copies what was loaded into the first tower of rank 0 to every tower of every rank."""
    loaded = sorted(GetCheckpointParams(model)) if blobs is None else [*map(BlobReference, blobs)]
    net = Net("checkpoint_sync_net")
    if _shard_count(model._rendezvous) > 1:
        for blob in loaded:
            net.Broadcast(blob, blob)
    model._towers.copy_to_replicas(net, loaded, set(_state(model)))
    workspace.RunNetOnce(net)


def AddBlobSync(model: Any, blobs: Iterable[Blob], net: Net | None = None) -> None:
    """Lets the net copy these blobs, named without a scope, from the first tower to the others."""
    towers, net = model._towers, net or model.net
    for names in (towers.namesakes(towers.scopes[0] + name_of(blob)) for blob in blobs):
        if _shard_count(model._rendezvous) > 1:
            net.Broadcast(names[0], names[0], device_option=towers.devices[0])
        towers.copy_to_replicas(net, names, set(names))


def GetLearningRateBlobNames(model: Any) -> list[str]:
    return [op.output[0] for op in model.net.Proto().op if op.type == "LearningRate"]


def ExtractPredictorNet(
    model: Any, inputs: Sequence[Blob], outputs: Sequence[Blob], device: Any
) -> tuple[Net, list[str]]:
    """As model_helper's, from the first tower. The inputs and outputs lose its name scope."""
    scope = model._towers.scopes[0]
    sources, sinks = ({scope + name_of(b): b for b in blobs} for blobs in (inputs, outputs))
    return model_helper.ExtractPredictorNet(model.Proto(), sources, sinks, device, sources | sinks)


def OptimizeGradientMemory(
    model: Any, input_shapes: Any, excluded_blobs: Iterable[Blob], recycle_activations: bool
) -> None:
    """Applies `memonger.share_grad_blobs` to each tower. `excluded_blobs` have no name scope."""
    proto, excluded = model.net.Proto(), list(map(name_of, excluded_blobs))
    gradients = [model.grad_map[param] for param in model.params if param in model.grad_map]
    gradients += model.param_to_grad.values()
    for scope in model._towers.scopes:
        kept = [*excluded, *(scope + name for name in excluded)]
        proto.CopyFrom(memonger.share_grad_blobs(proto, [], gradients, scope, kept))
