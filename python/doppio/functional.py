"""Any operator, called eagerly on arrays.

    y = functional.Softmax(x, axis=-1)
    y, pullback = functional.vjp("Softmax", x, axis=-1)
    (dx,) = pullback(dy)

Large row-major inputs are read in place, and large results are not copied either. Results are
PyTorch tensors if the first input is one, and NumPy arrays otherwise. Several come as a tuple;
`num_outputs=N` asks for more than the operator's required ones. The other keywords are those
of `core.CreateOperator`, such as `engine`.

Given a CUDA array, the operator runs on its GPU and its library's current stream. A GpuArray then
takes the place of a NumPy array.

PyTorch cannot see these calls, so a tensor that it traces or differentiates is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from doppio import _native
from doppio._arrays import to_torch
from doppio._graph.blobs import BlobReference, require_operator
from doppio._graph.operators import CreateOperator
from doppio.proto import caffe2_pb2

__all__ = ["vjp"]

_DLPACK_CUDA = 2


def _require_arrays_on(asked: caffe2_pb2.DeviceOption, inputs: list[Any]) -> None:
    """The arrays decide where a call runs, so a `device_option` has to agree with them."""
    places = [x.__dlpack_device__() for x in inputs if hasattr(x, "__dlpack_device__")]
    gpu = next((index for kind, index in places if kind == _DLPACK_CUDA), None)
    if (asked.device_type, asked.device_id if asked.device_type else None) != (
        caffe2_pb2.CPU if gpu is None else caffe2_pb2.CUDA,
        gpu,
    ):
        raise _native.Error(
            f"device_option has device_type {asked.device_type} and device_id "
            f"{asked.device_id}, but an eager call runs where its arrays are: on "
            + ("the CPU" if gpu is None else f"GPU {gpu}")
        )


class _Call:
    """An operator with its arguments and its number of inputs, ready to run.

    `_native.CallCache` makes these, keeps those that are `reusable`, and runs their `forward`.
    """

    def __init__(self, op_type: str, inputs: list[Any], args: dict[str, Any]) -> None:
        # A seeded operator starts anew at each call, so that it gives the same numbers. A device
        # is checked against the arrays of each call.
        self.reusable = args.get("random_seed") is None and args.get("device_option") is None
        args = dict(args)
        outputs = args.pop("num_outputs", None) or _native.required_outputs(op_type)
        self.inputs = [f"input {i}" for i in range(len(inputs))]
        self.outputs = [f"output {i}" for i in range(outputs)]
        # Calls are cached, so neither a name scope nor a device scope may affect them.
        device = args.pop("device_option", None) or caffe2_pb2.DeviceOption()
        op = CreateOperator(
            op_type,
            [BlobReference(name) for name in self.inputs],
            [BlobReference(name) for name in self.outputs],
            device_option=device,
            **args,
        )
        self._net = caffe2_pb2.NetDef(op=[op]).SerializeToString()
        self.forward = _native.Function(self._net, self.inputs, self.outputs)
        if device.HasField("device_type"):
            _require_arrays_on(device, inputs)
        self._backwards: dict[tuple[bool, ...], tuple[_native.Function, list[bool]]] = {}

    def backward(self, seeded: tuple[bool, ...]) -> tuple[_native.Function, list[bool]]:
        """The function of inputs, outputs and seeds, and which inputs it has a gradient for."""
        if seeded not in self._backwards:
            seeds = {y: f"gradient of {y}" for y, given in zip(self.outputs, seeded) if given}
            net, names = _native.gradient_operators(self._net, list(seeds.items()))
            takes = [*self.inputs, *self.outputs, *seeds.values()]
            gives = [names[x] for x in self.inputs if x in names]
            has_gradient = [x in names for x in self.inputs]
            self._backwards[seeded] = _native.Function(net, takes, gives), has_gradient
        return self._backwards[seeded]

    @cached_property
    def needed_later(self) -> list[bool]:
        """Which of the inputs and outputs have values that some gradient reads."""
        read: set[str] = set()
        for y in self.outputs:
            with suppress(_native.Error):  # If it has no gradient, the pullback says so.
                net, _ = _native.gradient_operators(self._net, [(y, "seed")])
                read.update(_native.values_read(net))
        return [name in read for name in (*self.inputs, *self.outputs)]


# Their gradients need outputs that are otherwise optional.
_OUTPUTS_FOR_GRADIENT = {"Attention": 2, "Concat": 2, "Dropout": 2, "LayerNorm": 3}

_calls = _native.CallCache(_Call)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if type(results) is tuple else (results,)


def _copy(array: Any) -> Any:
    return _calls.find("Copy", (array,), {}).forward.call((array,), False)


def vjp(op_type: str, /, *inputs: Any, **args: Any) -> tuple[Any, Callable[..., tuple[Any, ...]]]:
    """Returns the operator's result and its pullback.

    The pullback takes a gradient for each output, or None, and returns one for each input, or
    None. It keeps its own copy of the values that it needs.
    """
    shown = None
    if op_type in _OUTPUTS_FOR_GRADIENT and not args.get("num_outputs"):
        shown, args["num_outputs"] = 1, _OUTPUTS_FOR_GRADIENT[op_type]
    _native.require_untraced(op_type, inputs)
    as_tensors = bool(inputs) and _native.is_tensor(inputs[0])
    call = _calls.find(op_type, inputs, args)
    outputs = _as_tuple(call.forward.call(inputs, False))
    kept = [
        _copy(array) if needed else array
        for array, needed in zip((*inputs, *outputs), call.needed_later)
    ]

    def pullback(*seeds: Any) -> tuple[Any, ...]:
        if len(seeds) > len(outputs):
            raise TypeError(f"{op_type} has {len(outputs)} outputs, but got {len(seeds)} gradients")
        _native.require_untraced(op_type, seeds)
        function, has_gradient = call.backward(tuple([seed is not None for seed in seeds]))
        given = [seed for seed in seeds if seed is not None]
        gradients = iter(_as_tuple(function.call((*kept, *given), as_tensors)))
        return tuple([next(gradients) if has else None for has in has_gradient])

    results = tuple(map(to_torch, outputs[:shown])) if as_tensors else outputs[:shown]
    return results[0] if len(results) == 1 else results, pullback


def __getattr__(op_type: str) -> Callable[..., Any]:
    require_operator(op_type)
    operator = _calls.operator(op_type, _native.describe_operator(op_type))
    globals()[op_type] = operator  # Cached, so later look-ups skip __getattr__.
    return operator


def __dir__() -> list[str]:
    return [*__all__, *_native.list_operators()]
