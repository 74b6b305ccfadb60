"""What brew and the optimisers share."""

from __future__ import annotations

from typing import Any

from doppio._graph.blobs import Blob, BlobReference
from doppio.model_helper import ModelHelper
from doppio.proto import caffe2_pb2

ON_CPU = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)


def iteration(model: ModelHelper, name: Blob) -> Any:
    """A count that starts at 0, and that the net adds 1 to from here on."""
    count = model.param_init_net.ConstantFill(
        [], name, shape=[1], value=0, dtype=caffe2_pb2.TensorProto.INT64, device_option=ON_CPU
    )
    return model.net.Iter(count, count, device_option=ON_CPU)


def constant(model: ModelHelper, name: str, value: float) -> Any:
    """One float under exactly this name, made once."""
    blob = BlobReference(name)
    if not model.param_init_net.BlobIsDefined(blob):
        model.param_init_net.ConstantFill([], blob, shape=[1], value=float(value))
    return blob
