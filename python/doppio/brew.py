"""Layers, as in caffe2.python.brew. Each takes a ModelHelper, its input and a name for its output.

Other keywords become the operator's arguments. An initialiser is a fill's type and arguments, such
as `("GaussianFill", {"std": 0.01})`.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, Blobs, as_list
from doppio._graph.scopes import CurrentNameScope
from doppio._training import decay_weights, iteration
from doppio.model_helper import ModelHelper, _Fill

__all__ = [
    "accuracy",
    "add_weight_decay",
    "arg_scope",
    "average_pool",
    "batch_mat_mul",
    "concat",
    "conv",
    "conv_nd",
    "conv_transpose",
    "depth_concat",
    "dropout",
    "fc",
    "group_conv",
    "instance_norm",
    "iter",
    "layer_norm",
    "lrn",
    "max_pool",
    "prelu",
    "relu",
    "sigmoid",
    "softmax",
    "spatial_bn",
    "spatial_gn",
    "sum",
    "tanh",
    "transpose",
]

_Layer = Callable[..., Any]
_XAVIER: _Fill = ("XavierFill", {})
# Caffe2's layers use these options to choose a library.
_HINTS = (
    "use_cudnn",
    "cudnn_exhaustive_search",
    "ws_nbytes_limit",
    "float16_compute",
    "enable_tensor_core",
)

# These take objects of caffe2.python.modeling.
_INITIALIZERS = (
    "WeightInitializer",
    "BiasInitializer",
    "ScaleInitializer",
    "RunningMeanInitializer",
    "RunningVarianceInitializer",
)
_defaults: ContextVar[dict[str, dict[str, Any]] | None] = ContextVar("defaults", default=None)


@contextmanager
def arg_scope(single_helper_or_list: _Layer | Sequence[_Layer], **kwargs: Any) -> Iterator[None]:
    """Gives these layers default arguments."""
    layers = [single_helper_or_list] if callable(single_helper_or_list) else single_helper_or_list
    outer = _defaults.get() or {}
    inner = {layer.__name__: outer.get(layer.__name__, {}) | kwargs for layer in layers}
    token = _defaults.set(outer | inner)
    try:
        yield
    finally:
        _defaults.reset(token)


@functools.cache
def _arguments_of(op_type: str) -> list[str]:
    listed = _native.describe_operator(op_type).partition("Arguments:")[2]
    return [*re.findall(r"^- `(\w+)`", listed, re.MULTILINE), "engine", "device_option"]


def _layer(op_type: str | None = None, *options: str) -> Callable[[_Layer], _Layer]:
    """Adds the defaults of arg_scope, and those of the model's that the layer takes: its own
    parameters, these options, and the arguments of the operator that gets its other keywords."""

    def decorate(build: _Layer) -> _Layer:
        parameters = list(inspect.signature(build).parameters)[1:]

        @functools.wraps(build)
        def layer(model: ModelHelper, *args: Any, **kwargs: Any) -> Any:
            takes = {*parameters, *options, *(_arguments_of(op_type) if op_type else ())}
            takes -= set(parameters[: len(args)])
            given = {key: value for key, value in model.arg_scope.items() if key in takes}
            given |= (_defaults.get() or {}).get(layer.__name__, {}) | kwargs
            for key in _INITIALIZERS:
                if given.pop(key, model.arg_scope.get(key)) is not None:
                    raise _native.Error(
                        f"{key} is not implemented; give {layer.__name__} its initial values "
                        "by keywords such as weight_init or init_scale"
                    )
            return build(model, *args, **{k: v for k, v in given.items() if k not in _HINTS})

        return layer

    return decorate


def _layer_without_parameters(name: str, op_type: str) -> _Layer:
    def build(
        model: ModelHelper, blob_in: Blobs, blob_out: Blobs | None = None, **kwargs: Any
    ) -> Any:
        return getattr(model.net, op_type)(blob_in, blob_out, **kwargs)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"Adds {op_type}."
    return _layer(op_type)(build)


relu = _layer_without_parameters("relu", "Relu")
tanh = _layer_without_parameters("tanh", "Tanh")
sigmoid = _layer_without_parameters("sigmoid", "Sigmoid")
softmax = _layer_without_parameters("softmax", "Softmax")
sum = _layer_without_parameters("sum", "Sum")
transpose = _layer_without_parameters("transpose", "Transpose")
batch_mat_mul = _layer_without_parameters("batch_mat_mul", "BatchMatMul")
accuracy = _layer_without_parameters("accuracy", "Accuracy")
max_pool = _layer_without_parameters("max_pool", "MaxPool")
average_pool = _layer_without_parameters("average_pool", "AveragePool")


def _name(blob: Any, suffix: str) -> Any:
    """A string stays a string, so that it gets the name scope that a reference already has."""
    return blob + suffix


def _constant(value: float) -> _Fill:
    return "ConstantFill", {"value": float(value)}


def _add_weighted_layer(
    model: ModelHelper,
    op_type: str,
    blob_in: Blob,
    blob_out: Blob | None,
    shape: list[int],
    dim_out: int,
    weight_init: _Fill | None = None,
    bias_init: _Fill | None = None,
    no_bias: bool = False,
    freeze_bias: bool = False,
    transform_inputs: Callable[[ModelHelper, Any, list[Any]], None] | None = None,
    **kwargs: Any,
) -> Any:
    blob_out = blob_out or model.net.NextName()
    params = [model.create_param(_name(blob_out, "_w"), shape, weight_init or _XAVIER, "WEIGHT")]
    if not no_bias:
        tags = ["BIAS", "COMPUTED_PARAM"] if freeze_bias else ["BIAS"]
        params.append(
            model.create_param(_name(blob_out, "_b"), [dim_out], bias_init or _constant(0), tags)
        )
    inputs = [blob_in, *params]
    if transform_inputs:
        transform_inputs(model, blob_out, inputs)
    return getattr(model.net, op_type)(inputs, blob_out, **kwargs)


@_layer("FC", "freeze_bias")
def fc(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    dim_out: int,
    weight_init: _Fill | None = None,
    bias_init: _Fill | None = None,
    **kwargs: Any,
) -> Any:
    """Its parameters are `blob_out` + "_w" and "_b". `freeze_bias` keeps the latter fixed."""
    return _add_weighted_layer(
        model, "FC", blob_in, blob_out, [dim_out, dim_in], dim_out, weight_init, bias_init, **kwargs
    )


def _convolution(name: str, op_type: str, *options: str) -> _Layer:
    def build(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob,
        dim_in: int,
        dim_out: int,
        kernel: int | Sequence[int],
        weight_init: _Fill | None = None,
        bias_init: _Fill | None = None,
        *,
        group: int = 1,
        order: str = "NCHW",
        **kwargs: Any,
    ) -> Any:
        """Its parameters are `blob_out` + "_w" and "_b". One size of kernel makes it 2-D."""
        if dim_in % group or dim_out % group:
            raise _native.Error(f"{dim_in} and {dim_out} channels do not split into {group} groups")
        sizes = list(kernel) if isinstance(kernel, Sequence) else [kernel, kernel]
        kwargs |= {"kernels" if isinstance(kernel, Sequence) else "kernel": kernel, "order": order}
        kwargs |= {"group": group} if group != 1 else {}
        first, second = (dim_out, dim_in) if op_type == "Conv" else (dim_in, dim_out)
        shape = (
            [first, second // group, *sizes]
            if order == "NCHW"
            else [first, *sizes, second // group]
        )
        return _add_weighted_layer(
            model, op_type, blob_in, blob_out, shape, dim_out, weight_init, bias_init, **kwargs
        )

    build.__name__ = build.__qualname__ = name
    return _layer(op_type, *options)(build)


conv = _convolution("conv", "Conv", "no_bias", "transform_inputs")
conv_nd = _convolution("conv_nd", "Conv", "no_bias", "transform_inputs")
group_conv = _convolution("group_conv", "Conv", "no_bias", "transform_inputs")
conv_transpose = _convolution("conv_transpose", "ConvTranspose")


def _scale_and_bias(
    model: ModelHelper, name: Blob, shape: list[int], scale: float = 1, bias: float = 0
) -> list[Any]:
    return [
        model.create_param(_name(name, "_s"), shape, _constant(scale), "WEIGHT"),
        model.create_param(_name(name, "_b"), shape, _constant(bias), "BIAS"),
    ]


@_layer("SpatialBN")
def spatial_bn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1,
    init_bias: float = 0,
    **kwargs: Any,
) -> Any:
    """Its parameters end in "_s" and "_b", and its running moments in "_rm" and "_riv"."""
    params = _scale_and_bias(model, blob_out, [dim_in], init_scale, init_bias)
    running = [
        model.create_param(_name(blob_out, suffix), [dim_in], _constant(value), "COMPUTED_PARAM")
        for suffix, value in (("_rm", 0), ("_riv", 1))
    ]
    if kwargs.get("is_test"):
        return model.net.SpatialBN([blob_in, *params, *running], blob_out, **kwargs)
    outputs = [blob_out, *running, _name(blob_out, "_sm"), _name(blob_out, "_siv")]
    return model.net.SpatialBN([blob_in, *params, *running], outputs, **kwargs)[0]


@_layer("InstanceNorm")
def instance_norm(
    model: ModelHelper, blob_in: Blob, blob_out: Blob, dim_in: int, **kwargs: Any
) -> Any:
    outputs = [blob_out, _name(blob_out, "_sm"), _name(blob_out, "_siv")]
    return model.net.InstanceNorm(
        [blob_in, *_scale_and_bias(model, blob_out, [dim_in])], outputs, **kwargs
    )[0]


@_layer("GroupNorm")
def spatial_gn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1,
    init_bias: float = 0,
    **kwargs: Any,
) -> Any:
    """GroupNorm."""
    params = _scale_and_bias(model, blob_out, [dim_in], init_scale, init_bias)
    outputs = [blob_out, _name(blob_out, "_mean"), _name(blob_out, "_std")]
    return model.net.GroupNorm([blob_in, *params], outputs, **kwargs)[0]


@_layer()
def layer_norm(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1,
    initial_bias: float = 0,
) -> Any:
    """Returns the result, the mean and the standard deviation."""
    shape = list(dim_in) if isinstance(dim_in, Sequence) else [dim_in]
    scale = model.create_param(_name(blob_out, "_scale"), shape, _constant(initial_scale), "WEIGHT")
    bias = model.create_param(_name(blob_out, "_bias"), shape, _constant(initial_bias), "BIAS")
    outputs = [blob_out, _name(blob_out, "_mean"), _name(blob_out, "_stdev")]
    return model.net.LayerNorm(
        [blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True
    )


@_layer("PRelu")
def prelu(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    num_channels: int = 1,
    slope_init: _Fill | None = None,
    **kwargs: Any,
) -> Any:
    slope = model.create_param(
        _name(blob_out, "_slope"), [num_channels], slope_init or _constant(0.25)
    )
    return model.net.PRelu([blob_in, slope], blob_out, **kwargs)


@_layer("LRN")
def lrn(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
    return model.net.LRN(blob_in, [blob_out, f"_{blob_out!s}_scale"], **kwargs)[0]


@_layer("Dropout")
def dropout(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
    return model.net.Dropout(blob_in, [blob_out, f"_{blob_out!s}_mask"], **kwargs)[0]


@_layer("Concat")
def concat(model: ModelHelper, blobs_in: Blobs, blob_out: Blob, **kwargs: Any) -> Any:
    if "axis" in kwargs:  # Caffe2 refuses both together.
        del kwargs["order"]
    return model.net.Concat(as_list(blobs_in), [blob_out, f"_{blob_out!s}_concat_dims"], **kwargs)[
        0
    ]


depth_concat = concat


def iter(model: ModelHelper, blob_out: Blob) -> Any:
    """Counts the runs of the net."""
    return iteration(model, blob_out)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """As the optimizer module's, but within a name scope only for the weights directly in it."""
    scope = CurrentNameScope()
    if weight_decay > 0:
        decay_weights(
            model, [w for w in model.weights if scope in ("", w.GetNameScope())], weight_decay
        )
