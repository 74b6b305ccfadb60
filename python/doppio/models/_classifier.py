"""What the image classifiers share."""

from __future__ import annotations

from typing import Any

from doppio import brew
from doppio.model_helper import ModelHelper
from doppio.modeling.initializers import Fill

MSRA: Fill = ("MSRAFill", {})


def add_head(
    model: ModelHelper, features: Any, width: int, num_labels: int, label: Any, no_loss: bool
) -> Any:
    """The logits with `no_loss`; else the probabilities, and with a label also the loss."""
    logits = brew.fc(model, features, f"last_out_L{num_labels}", width, num_labels)
    if no_loss:
        return logits
    if label is None:
        return brew.softmax(model, logits, "softmax")
    return model.net.SoftmaxWithLoss([logits, label], ["softmax", "loss"])
