"""Internal: defines workspace.Predictor."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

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
        raise TypeError(f"precision must be 'float32' or 'bfloat16', not {precision!r}")
    if isinstance(keep_float32, (str, bytes)):
        raise TypeError(f"keep_float32 must be a list of names, such as [{keep_float32!r}]")
    return _native.PrecisionOptions(precision, [name_of(name) for name in keep_float32])


class Predictor:
    """Inference with fixed weights, independent of any workspace.

    With precision="bfloat16", fully connected layers and convolutions round their operands to it.
    `keep_float32` exempts operators, by name, by first output or by type; `*` matches any text.
    """

    def __init__(
        self,
        init_net: AnyNet,
        predict_net: AnyNet,
        *,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> None:
        self._native = _native.Predictor(
            serialized(init_net),
            serialized(predict_net),
            _precision_options(precision, keep_float32),
        )

    @classmethod
    def from_weights(
        cls,
        path: str | os.PathLike[str],
        predict_net: AnyNet,
        *,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> Predictor:
        """With the weights of a file, as LoadWeights reads it."""
        predictor = cls.__new__(cls)
        predictor._native = _native.Predictor.from_weights(
            os.fsencode(path), serialized(predict_net), _precision_options(precision, keep_float32)
        )
        return predictor

    @classmethod
    def from_onnx(
        cls,
        model: OnnxSource,
        device_option: caffe2_pb2.DeviceOption | None = None,
        *,
        precision: str = "float32",
        keep_float32: Iterable[Any] = (),
    ) -> Predictor:
        """From the path of an ONNX model, the content of its file, or an onnx.ModelProto."""
        predictor = cls.__new__(cls)
        gpu = -1 if device_option is None else gpu_of(device_option)
        predictor._native = _native.Predictor.from_onnx(
            *path_or_content(model), gpu, _precision_options(precision, keep_float32)
        )
        return predictor

    @property
    def inputs(self) -> list[ValueInfo]:
        """In the order in which `run` takes them. Only an ONNX model declares types and shapes."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[ValueInfo]:
        return self._native.outputs()

    def run(self, inputs: Sequence[Any] | Mapping[Any, Any]) -> list[NDArray[Any]]:
        """Takes a list of arrays, or a map from names to them, and returns the net's outputs.

        A quantised input or output is an Int8Tensor.
        """
        if isinstance(inputs, Mapping):
            _native.require_untraced("Predictor.run", tuple(inputs.values()))
            return self._native.run_by_name({name_of(k): v for k, v in inputs.items()})
        if not isinstance(inputs, (list, tuple)):
            raise TypeError(f"run takes a list or a dict of arrays, not {type(inputs).__name__}")
        _native.require_untraced("Predictor.run", tuple(inputs))
        return self._native.run(list(inputs))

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
