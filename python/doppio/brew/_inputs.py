"""Layers that read a database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from doppio._graph.blobs import Blob, Blobs
from doppio.brew._defaults import layer
from doppio.brew._parameters import suffixed
from doppio.model_helper import ModelHelper


@layer()
def db_input(model: ModelHelper, blobs_out: Blobs, batch_size: int, db: str, db_type: str) -> Any:
    """Reads a batch of records that are TensorProtos, with one output for each of their tensors."""
    return ModelHelper.TensorProtosDBInput(model, None, blobs_out, batch_size, db, db_type)


@layer()
def image_input(
    model: ModelHelper,
    blob_in: Blobs,
    blob_out: Sequence[Blob],
    order: str = "NCHW",
    use_gpu_transform: bool = False,
    **kwargs: Any,
) -> Any:
    """Reads images in this order, and their labels. They are always transformed on the CPU."""
    if order != "NCHW":
        return model.net.ImageInput(blob_in, blob_out, **kwargs)
    name, *others = blob_out
    images, *labels = model.net.ImageInput(blob_in, [suffixed(name, "_nhwc"), *others], **kwargs)
    return model.net.NHWC2NCHW(images, name), *labels
