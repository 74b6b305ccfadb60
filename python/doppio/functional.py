"""Any operator, called eagerly on arrays.

    y = functional.Softmax(x, axis=-1)
    y, pullback = functional.vjp("Softmax", x, axis=-1)
    (dx,) = pullback(dy)

Row-major inputs are read in place, and results are not copied either. They are PyTorch
tensors if the first input is one, and NumPy arrays otherwise. Several results come as a tuple;
`num_outputs=N` asks for more than the operator's required ones. The other keywords are those
of `core.CreateOperator`, such as `engine`.

Given a CUDA array, the operator runs on its GPU and its library's current stream. A GpuArray then
takes the place of a NumPy array.

PyTorch cannot see these calls, so a tensor that it traces or differentiates is refused.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from numpy import ndarray

from doppio import _native
from doppio._arrays import require_untraced, to_torch
from doppio._graph.blobs import BlobReference, require_operator
from doppio._graph.operators import CreateOperator
from doppio.proto import caffe2_pb2

__all__ = ["vjp"]

_DLPACK_CUDA = 2


class _Call:
    """An operator with its arguments and its number of inputs, ready to run."""

    def __init__(self, op_type: str, input_count: int, args: dict[str, Any]) -> None:
        args = dict(args)
        outputs = args.pop("num_outputs", None) or _native.required_outputs(op_type)
        self.inputs = [f"input {i}" for i in range(input_count)]
        self.outputs = [f"output {i}" for i in range(outputs)]
        # Calls are cached, so neither a name scope nor a device scope may affect them.
        self._device = args.pop("device_option", None) or caffe2_pb2.DeviceOption()
        op = CreateOperator(
            op_type,
            [BlobReference(name) for name in self.inputs],
            [BlobReference(name) for name in self.outputs],
            device_option=self._device,
            **args,
        )
        self._net = caffe2_pb2.NetDef(op=[op]).SerializeToString()
        self._function = _native.Function(self._net, self.inputs, self.outputs)
        has_device = self._device.HasField("device_type")
        self.forward = self._forward_on_device if has_device else self._function.call
        self._backwards: dict[tuple[bool, ...], tuple[_native.Function, list[bool]]] = {}

    def _forward_on_device(self, inputs: tuple[Any, ...]) -> list[Any]:
        """The arrays decide where a call runs, so a `device_option` has to agree with them."""
        places = [x.__dlpack_device__() for x in inputs if hasattr(x, "__dlpack_device__")]
        gpu = next((index for kind, index in places if kind == _DLPACK_CUDA), None)
        asked = self._device
        if (asked.device_type, asked.device_id if asked.device_type else None) != (
            caffe2_pb2.CPU if gpu is None else caffe2_pb2.CUDA,
            gpu,
        ):
            raise _native.Error(
                f"device_option has device_type {asked.device_type} and device_id "
                f"{asked.device_id}, but an eager call runs where its arrays are: on "
                + ("the CPU" if gpu is None else f"GPU {gpu}")
            )
        return self._function.call(inputs)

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

_MAX_CALLS = 256
_calls: dict[Any, _Call] = {}


def _key(value: Any) -> Any:
    """Tells 1 from 1.0 and 0.0 from -0.0, which equality does not. Raises for an array."""
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(map(_key, value))
    if isinstance(value, float):
        return float, value.hex()
    raise TypeError


def _prepared(op_type: str, input_count: int, args: dict[str, Any]) -> _Call:
    try:
        key = (
            (op_type, input_count, *args, *map(_key, args.values()))
            if args
            else (op_type, input_count)
        )
    except TypeError:
        return _Call(op_type, input_count, args)
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= _MAX_CALLS:
            _calls.clear()
        # A seeded operator starts anew at each call, so that it gives the same numbers.
        call = _Call(op_type, input_count, args)
        if "random_seed" not in args:
            _calls[key] = call
    return call


def _as_input_kind(inputs: tuple[Any, ...], results: list[Any]) -> list[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and inputs and isinstance(inputs[0], torch.Tensor):
        return [to_torch(result) for result in results]
    return results


def _one_or_tuple(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def vjp(op_type: str, /, *inputs: Any, **args: Any) -> tuple[Any, Callable[..., tuple[Any, ...]]]:
    """Returns the operator's result and its pullback.

    The pullback takes a gradient for each output, or None, and returns one for each input, or
    None. It keeps its own copy of the values that it needs.
    """
    shown = None
    if op_type in _OUTPUTS_FOR_GRADIENT and not args.get("num_outputs"):
        shown, args["num_outputs"] = 1, _OUTPUTS_FOR_GRADIENT[op_type]
    require_untraced(op_type, inputs)
    call = _prepared(op_type, len(inputs), args)
    outputs = call.forward(inputs)
    copy = _prepared("Copy", 1, {}).forward
    kept = [
        copy((array,))[0] if needed else array
        for array, needed in zip((*inputs, *outputs), call.needed_later)
    ]

    def pullback(*seeds: Any) -> tuple[Any, ...]:
        if len(seeds) > len(outputs):
            raise TypeError(f"{op_type} has {len(outputs)} outputs, but got {len(seeds)} gradients")
        require_untraced(op_type, seeds)
        function, has_gradient = call.backward(tuple([seed is not None for seed in seeds]))
        given = [seed for seed in seeds if seed is not None]
        gradients = iter(_as_input_kind(inputs, function.call((*kept, *given))))
        return tuple([next(gradients) if has else None for has in has_gradient])

    return _one_or_tuple(_as_input_kind(inputs, outputs[:shown])), pullback


def __getattr__(op_type: str) -> Callable[..., Any]:
    require_operator(op_type)
    without_args: dict[int, Callable[[tuple[Any, ...]], list[Any]]] = {}

    def operator(*inputs: Any, **args: Any) -> Any:
        # The usual case is spelt out, since each Python call is a tenth of a small operator's time.
        if args or (forward := without_args.get(len(inputs))) is None:
            forward = _prepared(op_type, len(inputs), args).forward
            if not args:
                without_args[len(inputs)] = forward
        for value in inputs:
            if type(value) is not ndarray:
                require_untraced(op_type, inputs)
                return _one_or_tuple(_as_input_kind(inputs, forward(inputs)))
        results = forward(inputs)
        return results[0] if len(results) == 1 else tuple(results)

    operator.__name__ = operator.__qualname__ = op_type
    operator.__doc__ = _native.describe_operator(op_type)
    globals()[op_type] = operator  # Cached, so later look-ups skip __getattr__.
    return operator


def __dir__() -> list[str]:
    return [*__all__, *_native.list_operators()]
