"""Layers that normalise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from doppio._graph.blobs import Blob
from doppio.brew._defaults import layer
from doppio.brew._parameters import InitializerClass, constant, parameter, suffixed
from doppio.model_helper import ModelHelper


def _scale_and_bias(
    model: ModelHelper,
    name: Blob,
    channels: int,
    scale: float = 1,
    bias: float = 0,
    scale_class: InitializerClass = None,
    bias_class: InitializerClass = None,
) -> list[Any]:
    return [
        parameter(model, suffixed(name, "_s"), [channels], constant(scale), "WEIGHT", scale_class),
        parameter(model, suffixed(name, "_b"), [channels], constant(bias), "BIAS", bias_class),
    ]


@layer("SpatialBN")
def spatial_bn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1,
    init_bias: float = 0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    RunningMeanInitializer: InitializerClass = None,
    RunningVarianceInitializer: InitializerClass = None,
    **kwargs: Any,
) -> Any:
    """Its parameters end in "_s" and "_b", and its running moments in "_rm" and "_riv"."""
    blob_out = blob_out or model.net.NextName()
    params = _scale_and_bias(
        model, blob_out, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer
    )
    moments = ("_rm", 0, RunningMeanInitializer), ("_riv", 1, RunningVarianceInitializer)
    running = [
        parameter(model, suffixed(blob_out, end), [dim_in], constant(value), "COMPUTED_PARAM", cls)
        for end, value, cls in moments
    ]
    if kwargs.get("is_test"):
        return model.net.SpatialBN([blob_in, *params, *running], blob_out, **kwargs)
    outputs = [blob_out, *running, suffixed(blob_out, "_sm"), suffixed(blob_out, "_siv")]
    return model.net.SpatialBN([blob_in, *params, *running], outputs, **kwargs)[0]


@layer("InstanceNorm")
def instance_norm(
    model: ModelHelper, blob_in: Blob, blob_out: Blob, dim_in: int, **kwargs: Any
) -> Any:
    blob_out = blob_out or model.net.NextName()
    params = _scale_and_bias(model, blob_out, dim_in)
    outputs = [blob_out, suffixed(blob_out, "_sm"), suffixed(blob_out, "_siv")]
    return model.net.InstanceNorm([blob_in, *params], outputs, **kwargs)[0]


@layer("GroupNorm")
def spatial_gn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    init_scale: float = 1,
    init_bias: float = 0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    **kwargs: Any,
) -> Any:
    """GroupNorm."""
    blob_out = blob_out or model.net.NextName()
    params = _scale_and_bias(
        model, blob_out, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer
    )
    outputs = [blob_out, suffixed(blob_out, "_mean"), suffixed(blob_out, "_std")]
    return model.net.GroupNorm([blob_in, *params], outputs, **kwargs)[0]


@layer()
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
    scale = parameter(model, suffixed(blob_out, "_scale"), shape, constant(initial_scale), "WEIGHT")
    bias = parameter(model, suffixed(blob_out, "_bias"), shape, constant(initial_bias), "BIAS")
    outputs = [blob_out, suffixed(blob_out, "_mean"), suffixed(blob_out, "_stdev")]
    return model.net.LayerNorm(
        [blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True
    )


@layer("LRN")
def lrn(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
    return model.net.LRN(blob_in, [blob_out, f"_{blob_out!s}_scale"], **kwargs)[0]
