"""Layers that multiply by weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob
from doppio.brew._defaults import Layer, layer
from doppio.brew._parameters import InitializerClass, constant, parameter, suffixed
from doppio.model_helper import ModelHelper
from doppio.modeling.initializers import Fill

_INITIALIZERS = ("WeightInitializer", "BiasInitializer")


def _add_weighted_layer(
    model: ModelHelper,
    op_type: str,
    blob_in: Blob,
    blob_out: Blob | None,
    shape: list[int],
    dim_out: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    no_bias: bool = False,
    freeze_bias: bool = False,
    transform_inputs: Callable[[ModelHelper, Any, list[Any]], None] | None = None,
    **kwargs: Any,
) -> Any:
    blob_out = blob_out or model.net.NextName()
    name, fill = suffixed(blob_out, "_w"), weight_init or ("XavierFill", {})
    inputs = [blob_in, parameter(model, name, shape, fill, "WEIGHT", WeightInitializer)]
    if not no_bias:
        name, fill = suffixed(blob_out, "_b"), bias_init or constant(0)
        tags = ["BIAS", "COMPUTED_PARAM"] if freeze_bias else ["BIAS"]
        inputs.append(parameter(model, name, [dim_out], fill, tags, BiasInitializer))
    if transform_inputs:
        transform_inputs(model, blob_out, inputs)
    return getattr(model.net, op_type)(inputs, blob_out, **kwargs)


@layer("FC", "freeze_bias", *_INITIALIZERS)
def fc(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    dim_out: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """Its parameters are `blob_out` + "_w" and "_b". `freeze_bias` keeps the latter fixed."""
    return _add_weighted_layer(
        model, "FC", blob_in, blob_out, [dim_out, dim_in], dim_out, weight_init, bias_init, **kwargs
    )


packed_fc = fc  # FC packs its weights anyway.


@layer("ElementwiseLinear")
def elementwise_linear(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A factor and a bias for each feature, which start as 1 and 0."""
    fills = weight_init or constant(1), bias_init
    return _add_weighted_layer(
        model, "ElementwiseLinear", blob_in, blob_out, [dim], dim, *fills, **kwargs
    )


def _convolution(name: str, op_type: str, *options: str) -> Layer:
    def build(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob,
        dim_in: int,
        dim_out: int,
        kernel: int | Sequence[int],
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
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
    return layer(op_type, *options, *_INITIALIZERS)(build)


conv = _convolution("conv", "Conv", "no_bias", "transform_inputs")
conv_nd = _convolution("conv_nd", "Conv", "no_bias", "transform_inputs")
group_conv = _convolution("group_conv", "Conv", "no_bias", "transform_inputs")
conv_transpose = _convolution("conv_transpose", "ConvTranspose")


@layer("PRelu")
def prelu(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    num_channels: int = 1,
    slope_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    fill = slope_init or constant(0.25)
    slope = parameter(model, suffixed(blob_out, "_slope"), [num_channels], fill)
    return model.net.PRelu([blob_in, slope], blob_out, **kwargs)
