"""Internal: defines workspace.Predictor."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import name_of
from doppio._graph.net import AnyNet, serialized
from doppio._graph.scopes import gpu_of
from doppio._onnx_source import OnnxSource, path_or_content
from doppio._profile import Profile, Sampler
from doppio._value_info import ValueInfo
from doppio.proto import caffe2_pb2


def _precision_options(precision: str, keep_float32: Iterable[Any]) -> _native.PrecisionOptions:
    if not isinstance(precision, str):
        raise TypeError(f"precision must be 'float32', 'bfloat16' or 'float16', not {precision!r}")
    if isinstance(keep_float32, (str, bytes)):
        raise TypeError(f"keep_float32 must be a list of names, such as [{keep_float32!r}]")
    return _native.PrecisionOptions(precision, [name_of(name) for name in keep_float32])


def _gpu_number(device: Any) -> int | None:
    """-1 for the CPU, and None to leave the choice to the net."""
    if device is None:
        return None
    if isinstance(device, caffe2_pb2.DeviceOption):
        return gpu_of(device)
    match = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,4}))?", str(device))
    if match is None:
        raise _native.Error(f"the device is {device!r}, but must be 'cpu', 'cuda' or 'cuda:N'")
    return int(match[2] or 0) if match[1] else -1


class Predictor:
    """Inference with fixed weights, independent of any workspace.

    `device` is "cpu", "cuda", "cuda:N", a torch.device or a DeviceOption. It overrides the nets'.
    With precision="bfloat16", fully connected layers and convolutions round their operands to it.
    On a GPU the precision may also be "float16".
    `keep_float32` exempts operators, by name, by first output or by type; `*` matches any text.
    """

    def __init__(
        self,
        init_net: AnyNet,
        predict_net: AnyNet,
        *,
        device: Any = None,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> None:
        self._native = _native.Predictor(
            serialized(init_net),
            serialized(predict_net),
            _precision_options(precision, keep_float32),
            _gpu_number(device),
        )

    @classmethod
    def from_weights(
        cls,
        path: str | os.PathLike[str],
        predict_net: AnyNet,
        *,
        device: Any = None,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> Predictor:
        """With the weights of a file, as LoadWeights reads it."""
        predictor = cls.__new__(cls)
        predictor._native = _native.Predictor.from_weights(
            os.fsencode(path),
            serialized(predict_net),
            _precision_options(precision, keep_float32),
            _gpu_number(device),
        )
        return predictor

    @classmethod
    def from_onnx(
        cls,
        model: OnnxSource,
        device_option: caffe2_pb2.DeviceOption | None = None,
        *,
        device: Any = None,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> Predictor:
        """From the path of an ONNX model, the content of its file, or an onnx.ModelProto."""
        if device is not None and device_option is not None:
            raise TypeError("give either device or device_option, not both")
        predictor = cls.__new__(cls)
        gpu = _gpu_number(device_option if device is None else device)
        predictor._native = _native.Predictor.from_onnx(
            *path_or_content(model), _precision_options(precision, keep_float32), gpu
        )
        return predictor

    @property
    def inputs(self) -> list[ValueInfo]:
        """In the order in which `run` takes them. Only an ONNX model declares types and shapes."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[ValueInfo]:
        return self._native.outputs()

    def run(
        self, inputs: Sequence[Any] | Mapping[Any, Any], *, keep_on_gpu: bool | None = None
    ) -> list[Any]:
        """Takes a list of arrays, or a map from names to them, and returns the net's outputs.

        A quantised input or output is an Int8Tensor. The outputs are NumPy arrays, unless an input
        is on the Predictor's GPU: then they stay there. `keep_on_gpu` overrides that.
        """
        if isinstance(inputs, Mapping):
            _native.require_untraced("Predictor.run", tuple(inputs.values()))
            return self._native.run_by_name({name_of(k): v for k, v in inputs.items()}, keep_on_gpu)
        if not isinstance(inputs, (list, tuple)):
            raise TypeError(f"run takes a list or a dict of arrays, not {type(inputs).__name__}")
        _native.require_untraced("Predictor.run", tuple(inputs))
        return self._native.run(list(inputs), keep_on_gpu)

    def use_cuda_graphs(self, use: bool) -> None:
        """With False, a net on a GPU is never captured as a CUDA graph."""
        self._native.use_cuda_graphs(use)

    def profile(
        self,
        inputs: Mapping[Any, Any],
        *,
        warmup: int | None = None,
        runs: int | None = None,
        calibrate: bool | None = None,
    ) -> Profile:
        """Times the optimised net, by default for a second. See ProfileNet for `calibrate`."""
        return Profile(
            self._native.profile(
                {name_of(k): v for k, v in inputs.items()}, warmup, runs, calibrate
            )
        )

    def compare_precision(
        self,
        inputs: Mapping[Any, Any],
        precision: str = "bfloat16",
        *,
        keep_float32: Iterable[Any] = (),
        max_error: float | None = None,
        warmup: int | None = None,
        runs: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Profile:
        """Profiles the net in `precision`, with each layer's time won and error caused.

        The profile's `keep_float32` then lists the layers to leave alone: enough of them to get
        down to `max_error`, if that is given. It compiles the net once for each layer, and calls
        `progress(done, layers)` before that. This Predictor must be in float32, and stays so.
        """
        named = {name_of(k): v for k, v in inputs.items()}
        lower = _precision_options(precision, keep_float32)
        return Profile(
            self._native.compare_precision(named, lower, max_error, warmup, runs, progress)
        )

    def observe(self, sampler: Sampler | None) -> None:
        """Lets `sampler` time the later calls. None ends that."""
        self._native.observe(None if sampler is None else sampler._native)
