"""Layers that belong to a training step."""

from __future__ import annotations

from typing import Any

from doppio._graph.blobs import Blob
from doppio._graph.scopes import CurrentNameScope
from doppio._training import decay_weights, iteration
from doppio.model_helper import ModelHelper


def iter(model: ModelHelper, blob_out: Blob, device_option: Any = None) -> Any:
    """Counts the runs of the net, on the CPU whatever the device."""
    return iteration(model, blob_out)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """As the optimizer module's, but within a name scope only for the weights directly in it."""
    scope = CurrentNameScope()
    if weight_decay > 0:
        decay_weights(
            model, [w for w in model.weights if scope in ("", w.GetNameScope())], weight_decay
        )
