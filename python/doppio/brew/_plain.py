"""Layers without parameters."""

from __future__ import annotations

from typing import Any

from doppio._graph.blobs import Blob, Blobs, as_list
from doppio.brew._defaults import Layer, layer
from doppio.model_helper import ModelHelper


def _one_operator(name: str, op_type: str) -> Layer:
    def build(
        model: ModelHelper, blob_in: Blobs, blob_out: Blobs | None = None, **kwargs: Any
    ) -> Any:
        return getattr(model.net, op_type)(blob_in, blob_out, **kwargs)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"Adds {op_type}."
    return layer(op_type)(build)


relu = _one_operator("relu", "Relu")
tanh = _one_operator("tanh", "Tanh")
sigmoid = _one_operator("sigmoid", "Sigmoid")
softmax = _one_operator("softmax", "Softmax")
sum = _one_operator("sum", "Sum")
sub = _one_operator("sub", "Sub")
reduce_sum = _one_operator("reduce_sum", "ReduceSum")
arg_min = _one_operator("arg_min", "ArgMin")
transpose = _one_operator("transpose", "Transpose")
mat_mul = _one_operator("mat_mul", "MatMul")
batch_mat_mul = _one_operator("batch_mat_mul", "BatchMatMul")
accuracy = _one_operator("accuracy", "Accuracy")
max_pool = _one_operator("max_pool", "MaxPool")
average_pool = _one_operator("average_pool", "AveragePool")
fused_8bit_rowwise_quantized_to_float = _one_operator(
    "fused_8bit_rowwise_quantized_to_float", "Fused8BitRowwiseQuantizedToFloat"
)


@layer("Dropout")
def dropout(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
    return model.net.Dropout(blob_in, [blob_out, f"_{blob_out!s}_mask"], **kwargs)[0]


@layer("Concat")
def concat(model: ModelHelper, blobs_in: Blobs, blob_out: Blob, **kwargs: Any) -> Any:
    if "axis" in kwargs:  # Caffe2 refuses both together.
        kwargs.pop("order", None)
    outputs = [blob_out, f"_{blob_out!s}_concat_dims"]
    return model.net.Concat(as_list(blobs_in), outputs, **kwargs)[0]


depth_concat = concat
